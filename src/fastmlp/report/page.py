"""One self-contained HTML page of text, tables and plots."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import jinja2
from matplotlib.figure import Figure

from fastmlp.files import PathLike, atomic_write
from fastmlp.report.style import PHONE_WIDTH, Responsive, as_svg


@dataclass
class Section:
    """A heading, paragraphs, then plots with their captions and a table whose first row is its head."""

    title: str
    text: Sequence[str] = ()
    plots: Sequence[tuple[Figure | Responsive, str]] = ()
    table: Sequence[Sequence[object]] = ()
    notes: Sequence[str] = ()  # a list under the table
    marked: int | None = None  # the number of a row of the table that stands out
    gallery: bool = False  # many small plots side by side

    def text_columns(self) -> list[bool]:
        """Which of the table's columns hold long text, which may wrap. Numbers must not."""
        columns = zip(*self.table, strict=True)
        return [any(len(str(cell)) > 18 for cell in cells) for _, *cells in columns]


def write_page(
    path: PathLike,
    title: str,
    headlines: Sequence[tuple[str, str]],
    sections: Sequence[Section],
    footer: str = "",
) -> None:
    """Write the page, under a row of (figure, meaning) headlines. All text is escaped."""
    loader = jinja2.PackageLoader("fastmlp.report", ".")
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True)
    environment.filters["data_url"] = _data_url
    environment.filters["for_phones"] = _for_phones
    template = environment.get_template("page.html")
    page = template.render(title=title, headlines=headlines, sections=sections, footer=footer)
    with atomic_write(path) as file:
        file.write(page.encode())


def _for_phones(plot: Figure | Responsive) -> Figure | None:
    if isinstance(plot, Responsive) and plot.wide.get_figwidth() > PHONE_WIDTH:
        return plot.narrow()
    return None


def _data_url(plot: Figure | Responsive) -> str:
    figure = plot.wide if isinstance(plot, Responsive) else plot
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure).encode()).decode()
