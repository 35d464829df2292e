"""Numbers as people type them: decimal commas, thousands, currencies and percentages."""

import polars as pl

from fastmlp.encoding.table import MISSING
from fastmlp.errors import CellError

_SPACES = "[ '’\u00a0\u202f]"  # noqa: RUF001
_FORMS = {
    ".": r"^[-+]?((\d+|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?|\.\d+)([eE][-+]?\d+)?$",
    ",": r"^[-+]?((\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d*)?|,\d+)([eE][-+]?\d+)?$",
}


def _bare(text: pl.Series) -> pl.Series:
    """Without a currency, a percent sign or spaces between digits, and with a plain minus."""
    return (
        text.str.normalize("NFKC")
        .str.replace(r"^\((.*)\)$", "-$1")
        .str.replace("−", "-", literal=True)  # noqa: RUF001
        .str.replace_all(r"\s*[$€£¥%]\s*", "")
        .str.replace_all(rf"{_SPACES}(\d{{3}})", "$1")
    )


def read_numbers(
    frame: pl.DataFrame, names: list[str], mark: str | None, guess: str | None
) -> pl.DataFrame:
    """Turn those of the named text columns that hold numbers into numbers.

    `mark` is the decimal mark if it is known. Otherwise the values decide, and if they cannot,
    `guess` does. A column with stray text stays text, but with its numbers in the plain form.
    """
    found, votes = {}, dict.fromkeys(_FORMS, 0)
    for name in names:
        sample = frame[name].drop_nulls().head(500).str.strip_chars()
        if (
            sample.is_empty()
            or sample.str.to_lowercase().is_in(MISSING).all()
            or _bare(sample).str.contains("|".join(_FORMS.values())).any()
        ):
            text = frame[name].str.strip_chars()
            text = text.set(text.str.to_lowercase().is_in(MISSING).fill_null(False), None)
            bare = _bare(text)
            fits = {sign: bare.str.contains(form).fill_null(False) for sign, form in _FORMS.items()}
            if (fits["."] | fits[","]).sum() >= 0.5 * text.count():
                found[name] = text, bare, fits
                votes["."] += int((fits["."] & ~fits[","]).sum())
                votes[","] += int((fits[","] & ~fits["."]).sum())
    mark = mark or (max(votes, key=votes.__getitem__) if any(votes.values()) else guess)
    columns = []
    for name, (text, bare, fits) in found.items():
        if mark is None and (commas := bare.str.contains(",", literal=True) & fits[","]).any():
            row = int(commas.arg_true()[0])
            raise CellError(
                f"{text[row]!r} could have a decimal comma or a thousands comma; give --decimal",
                row,
                name,
            )
        if mark == ",":
            bare = bare.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True)
        plain = bare.str.replace_all(",", "", literal=True).zip_with(fits[mark or "."], text)
        numbers = plain.cast(pl.Float64, strict=False)
        if (percents := text.str.contains("%", literal=True).fill_null(False)).any():
            numbers = (numbers / 100).zip_with(percents, numbers)
            plain = numbers.cast(pl.String).fill_null(plain)
        columns.append(numbers if numbers.count() == plain.count() else plain)
    return frame.with_columns(columns)
