"""Excel workbooks."""

from dataclasses import replace
from pathlib import Path

import fastexcel
import numpy as np
import polars as pl

from fastmlp.errors import preview
from fastmlp.io.grid import Grid
from fastmlp.io.source import Options, Source
from fastmlp.memory import check_fits


def read_excel(path: Path, options: Options) -> Source:
    """The workbook's only sheet that holds a table, or the one named."""
    check_fits(f"Reading {path}", 50 * path.stat().st_size)
    try:
        book = fastexcel.read_excel(path)
        if options.sheet and options.sheet not in book.sheet_names:
            raise ValueError(f"it has no sheet {options.sheet!r}, only {preview(book.sheet_names)}")
        # As text, every cell goes the same way as a CSV file's, whatever the others in its column are.
        sheets = [
            book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            for name in ([options.sheet] if options.sheet else book.sheet_names)
        ]
    except fastexcel.FastExcelError as error:
        raise ValueError(f"it is not a readable workbook ({str(error).splitlines()[0]})") from None
    filled = [sheet for sheet in sheets if sheet.height]
    tables = [s for s in filled if min(s.height, s.width) > 1 and s.visible == "visible"] or filled
    if len(tables) != 1:
        choice = f"choose one of the sheets {preview(sheet.name for sheet in tables)} with --sheet"
        raise ValueError(choice if tables else "it holds no data")
    exact = book.load_sheet(tables[0].name, header_row=None, skip_rows=0, dtypes="float")
    frame = pl.DataFrame(
        list(map(_as_text, tables[0].to_polars(), exact.to_polars(), strict=False))
    )
    # A number that Excel stores has a decimal point here, whatever the cells of text have.
    rows, lines = frame.head(300).fill_null("").rows(), np.arange(frame.height) + 1
    grid = Grid(rows, lines[:300].tolist(), replace(options, decimal="."))
    frame.columns = grid.header.names
    frame, lines = frame[grid.header.start :], lines[grid.header.start :]
    return grid.source(lambda verbatim, _: [grid.clean(frame, lines, verbatim, lambda: [frame])])


def _as_text(text: pl.Series, exact: pl.Series) -> pl.Series:
    """A number's text has only nine decimals, and a time of day comes with Excel's day 0."""
    text = text.str.replace(r"^1899-12-3[01] (\d\d:)", "$1")
    is_rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(is_rounded, text).alias(text.name)
