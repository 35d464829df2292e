"""What all the plots share. They never touch pyplot, so they need no display and leak nothing."""

import io
import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

TRAINING, HELD_OUT, MISTAKE, FAINT = "#2563a8", "#d9730d", "#b3261e", "#8a8f98"
PHONE_WIDTH = 4.6  # inches, at which a plot's text is still legible on a phone


class Plot(Figure):
    """A Matplotlib figure that also shows itself in a notebook."""

    def _repr_svg_(self) -> str:
        return as_svg(self)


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


def plain(text: Any, most: int = 24) -> str:
    """A user's text, shortened in the middle, and safe from being read as mathematics."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    if len(shown) > most:
        shown = f"{shown[: most // 2]}…{shown[-(most - 1 - most // 2) :]}"
    return shown.replace("$", r"\$")


def distinct(names: Sequence[Any], most: int = 24) -> list[str]:
    """`plain` of each name, but keeping the part that tells it from the others."""
    names, shown = list(map(str, names)), [plain(name, most) for name in names]
    for short in {text for text, count in Counter(shown).items() if count > 1}:
        alike = [at for at, text in enumerate(shown) if text == short]
        for at in alike:
            # Where it first differs from the name that it is most like.
            common = max(_common_length(names[at], names[other]) for other in alike if other != at)
            start = max(0, min(common - most // 2, len(names[at]) - most + 1))
            part = names[at][start : start + most - 2]
            shown[at] = (
                "…" * (start > 0) + plain(part, most) + "…" * (start + len(part) < len(names[at]))
            )
    counts = Counter(shown)
    return [f"{text} ({at + 1})" if counts[text] > 1 else text for at, text in enumerate(shown)]


def _common_length(a: str, b: str) -> int:
    return next(
        (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )


def as_svg(figure: Figure) -> str:
    """The figure with its text left as text, which a browser can then set in any script."""
    import matplotlib

    buffer = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(buffer, format="svg", metadata={"Date": None, "Creator": None})
    return buffer.getvalue()
