"""Excel workbooks and Parquet files."""

from pathlib import Path

import polars as pl

from fastmlp.engine import memory
from fastmlp.errors import some
from fastmlp.formats.grid import find_layout, tidy
from fastmlp.formats.numerals import read_numbers
from fastmlp.formats.raw import Expected, Options, Raw


def read_excel(path: Path, options: Options, expected: Expected) -> Raw:
    """The workbook's only sheet that holds a table, or the one named."""
    import fastexcel

    memory.check_fits(f"Reading {path}", 50 * path.stat().st_size)
    try:
        book = fastexcel.read_excel(path)
        if options.sheet and options.sheet not in book.sheet_names:
            raise ValueError(f"it has no sheet {options.sheet!r}, only {some(book.sheet_names)}")
        # As text, every cell goes the same way as a CSV file's, whatever the others in its column are.
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in ([options.sheet] if options.sheet else book.sheet_names)
        }
        hidden = {name for name in sheets if book.load_sheet(name, n_rows=1).visible != "visible"}
    except fastexcel.FastExcelError as error:
        raise ValueError(f"it is not a readable workbook ({str(error).splitlines()[0]})") from None
    filled = [name for name, sheet in sheets.items() if sheet.height]
    tables = [
        name for name in filled if min(sheets[name].shape) > 1 and name not in hidden
    ] or filled
    if len(tables) != 1:
        raise ValueError(
            f"choose one of the sheets {some(tables)} with --sheet"
            if tables
            else "it holds no data"
        )
    exact = book.load_sheet(tables[0], header_row=None, skip_rows=0, dtypes="float").to_polars()
    frame = pl.DataFrame(list(map(_unrounded, sheets[tables[0]], exact)))
    layout = find_layout(frame.head(300).fill_null("").rows(), options, expected)
    frame.columns = layout.names
    raw = tidy(frame[layout.start :], layout, layout.start + 1)
    text = [name for name in raw.X.columns if name not in layout.verbatim(expected)]
    stored = [column.cast(pl.Float64, strict=False) for column in raw.X.select(text)]
    numbers = {
        column.name: column for column in stored if column.count() == raw.X[column.name].count()
    }
    raw.X = read_numbers(
        raw.X.with_columns(**numbers), [n for n in text if n not in numbers], options.decimal, "."
    )
    return raw


def _unrounded(text: pl.Series, exact: pl.Series) -> pl.Series:
    """A number's text has only nine decimals; put the others back."""
    is_rounded = (text.cast(pl.Float64, strict=False) != exact).fill_null(False)
    return exact.cast(pl.String).zip_with(is_rounded, text).alias(text.name)


def parquet_files(path: Path) -> list[Path]:
    """The file itself, or the Parquet files in a folder."""
    return sorted(path.rglob("*.parquet")) if path.is_dir() else [path]


def scan_parquet(path: Path) -> pl.LazyFrame:
    """A Parquet file or a folder of them, with a column for each `key=value` level of folders."""
    scan = pl.scan_parquet(parquet_files(path), glob=False, hive_partitioning=path.is_dir())
    schema = scan.collect_schema()
    if nested := [name for name, kind in schema.items() if kind.is_nested()]:
        raise ValueError(f"the columns {some(nested)} hold lists or records, not single values")
    return scan.with_columns(pl.col(pl.Decimal).cast(pl.Float64))


def count_cells(scan: pl.LazyFrame) -> int:
    """Rows times columns, from the files' own records."""
    return scan.select(pl.len()).collect().item() * len(scan.collect_schema())


def read_parquet(path: Path, options: Options, expected: Expected) -> Raw:
    """A Parquet file, or a folder of them."""
    scan = scan_parquet(path)
    memory.check_fits(f"Reading {path}", 12 * count_cells(scan))
    return Raw(scan.collect(), has_names=True)
