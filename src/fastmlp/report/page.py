"""One self-contained HTML page of text, tables and plots."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
from matplotlib.figure import Figure

from fastmlp.files import PathLike, atomic_write
from fastmlp.report.style import as_svg


@dataclass
class Section:
    """A heading, paragraphs, then plots with their captions and a table whose first row is its head."""

    title: str
    text: Sequence[str] = ()
    plots: Sequence[tuple[Figure, str]] = ()
    table: Sequence[Sequence[Any]] = ()
    gallery: bool = False  # many small plots side by side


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
    template = environment.get_template("page.html")
    page = template.render(title=title, headlines=headlines, sections=sections, footer=footer)
    with atomic_write(path) as file:
        file.write(page.encode())


def _data_url(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(as_svg(figure).encode()).decode()
