"""One self-contained HTML page of text, tables and plots."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from matplotlib.figure import Figure

from fastmlp.files import PathLike, atomic_write
from fastmlp.report.style import PHONE_WIDTH, as_svg


@dataclass
class Responsive:
    """A plot that may be too wide for a phone, and what draws a smaller one to show there."""

    wide: Figure
    narrow: Callable[[], Figure]


@dataclass
class Section:
    """A heading, paragraphs, then plots with their captions and a table whose first row is its head."""

    title: str
    text: Sequence[str] = ()
    plots: Sequence[tuple[Figure | Responsive, str]] = ()
    table: Sequence[Sequence[Any]] = ()
    notes: Sequence[str] = ()  # a list under the table
    marked: int | None = None  # the number of a row of the table that stands out
    gallery: bool = False  # many small plots side by side

    def text_columns(self) -> list[bool]:
        """Which of the table's columns hold long text, which may wrap. Numbers must not."""
        return [
            any(len(str(cell)) > 18 for cell in cells)
            for _, *cells in zip(*self.table, strict=True)
        ]


def write_page(
    path: PathLike,
    title: str,
    headlines: Sequence[tuple[str, str]],
    sections: Sequence[Section],
    footer: str = "",
) -> None:
    """Write the page, under a row of (figure, meaning) headlines. All text is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fastmlp.report", "."), autoescape=True, trim_blocks=True
    )
    environment.filters["data_url"] = _data_url
    environment.filters["for_phones"] = _for_phones
    template = environment.get_template("page.html")
    page = template.render(title=title, headlines=headlines, sections=sections, footer=footer)
    with atomic_write(path) as file:
        file.write(page.encode())


def _for_phones(plot: Figure | Responsive) -> Figure | None:
    is_wide = isinstance(plot, Responsive) and plot.wide.get_figwidth() > PHONE_WIDTH
    return plot.narrow() if is_wide else None  # type: ignore[union-attr]


def _data_url(plot: Figure | Responsive) -> str:
    figure = plot.wide if isinstance(plot, Responsive) else plot
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure).encode()).decode()
