"""What all the plots share. They never touch pyplot, so they need no display and leak nothing."""

import io
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from os.path import commonprefix

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

TRAINING, HELD_OUT, MISTAKE, FAINT = "#2563a8", "#d9730d", "#b3261e", "#8a8f98"
PHONE_WIDTH = 4.6  # inches, at which a plot's text is still legible on a phone


class Plot(Figure):
    """A Matplotlib figure that also shows itself in a notebook."""

    def _repr_svg_(self) -> str:
        return as_svg(self)


@dataclass
class Responsive:
    """A plot that may be too wide for a phone, and what draws a smaller one to show there."""

    wide: Figure
    narrow: Callable[[], Figure]


def new_plot(width: float, height: float) -> Plot:
    """An empty figure of this many inches."""
    return Plot(figsize=(width, height), layout="constrained")


def chart(width: float = PHONE_WIDTH, height: float = 3.2) -> tuple[Plot, Axes]:
    """A figure with one pair of light axes."""
    figure = new_plot(width, height)
    axes = figure.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e6e8eb")
    axes.set_axisbelow(True)
    return figure, axes


def shorten(text: object, length: int = 24) -> str:
    """A user's text, shortened in the middle, and escaped so that Matplotlib sees no mathtext."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    if len(shown) > length:
        shown = f"{shown[: length // 2]}…{shown[-(length - 1 - length // 2) :]}"
    return shown.replace("$", r"\$")


def distinct(names: Sequence[object], length: int = 24) -> list[str]:
    """`shorten` each name, but keep the part that tells it from the others."""
    full, shown = list(map(str, names)), [shorten(name, length) for name in names]
    for short in {text for text, count in Counter(shown).items() if count > 1}:
        alike = [i for i, text in enumerate(shown) if text == short]
        for i in alike:
            # Where it first differs from the name that it is most like.
            common = max(len(commonprefix([full[i], full[j]])) for j in alike if j != i)  # noqa: RUF071
            start = max(0, min(common - length // 2, len(full[i]) - length + 1))
            stop = start + length - 2
            part = shorten(full[i][start:stop], length)
            shown[i] = "…" * (start > 0) + part + "…" * (stop < len(full[i]))
    counts = Counter(shown)
    return [f"{text} ({i + 1})" if counts[text] > 1 else text for i, text in enumerate(shown)]


def as_svg(figure: Figure) -> str:
    """The figure with its text left as text, which a browser can then set in any script."""
    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
