"""Generated tables in every dialect: read whole and in blocks, and by the model that they train."""

import csv
import datetime
import gzip
import io
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastmlp
from fastmlp import memory
from fastmlp.io import reading

ROWS = 400
WORDS = ["Köln", "NA", "None", 'a "b"', "c, d; e", "two\nlines", "€5", "-", "Total"]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y %H:%M", "%d %b %Y", "%d.%m.%y"]


class Generated(NamedTuple):
    path: Path
    kinds: list[str]
    columns: list[list]
    y: np.ndarray
    lines: list[int]


def generate_column(random, decimal):
    """A column's type, values and cells. What settles the type often comes only in the last row."""
    form = random.choice(
        ["float", "whole", "late float", "money", "words", "zeros", "late code", "date"]
    )
    whole = random.integers(1, 40, ROWS).tolist()
    if form == "words":
        values = random.choice(WORDS, ROWS).tolist()
        return "category", values, values
    if form in ("zeros", "late code"):
        values = [*(str(n % 9 + 1) for n in whole[1:]), "07" if form == "zeros" else "A1"]
        return "category", values, values
    if form == "date":
        days = random.integers(0, 900, ROWS).tolist()
        values = [datetime.datetime(2021, 1, 1) + datetime.timedelta(day) for day in days]
        spelling = random.choice(DATE_FORMATS)
        kind, cells = "date", [value.strftime(spelling) for value in values]
    else:
        values = {
            "float": (random.normal(size=ROWS) * 9).round(2).tolist(),
            "whole": whole,
            "late float": [*whole[1:], 2.25],
            "money": [*(n * 1000 + 500 for n in whole[1:]), 1234.5],
        }[form]
        cells = [f"{value:,}" if form == "money" else str(value) for value in values]
        kind, cells = (
            "number",
            [c.translate(str.maketrans(".,", decimal + ".,"[decimal == "."])) for c in cells],
        )
    null = random.choice(["", "NA", "?", "n/a"])
    for row in random.integers(1, ROWS - 1, random.choice([0, 1, 30])):
        values[row], cells[row] = None, null
    return kind, values, cells


def generate(seed):
    random = np.random.default_rng(seed)
    separator, has_header = random.choice(list(",;\t|")), random.random() < 0.8
    decimal = "," if separator != "," and random.random() < 0.5 else "."
    kinds, columns, cells = zip(
        *(generate_column(random, decimal) for _ in range(random.integers(2, 7))), strict=True
    )
    x = (random.random(ROWS) * 9 + 0.25).round(2)
    y = np.where(x > 4, "high", "low")
    rows = list(zip(*cells, [str(v).replace(".", decimal) for v in x], y, strict=True))
    out, lines = io.StringIO(), []
    quoting = random.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(out, delimiter=separator, quoting=int(quoting), lineterminator="\n")
    if has_header:
        out.write("Exported data\n\n" * (random.random() < 0.3))
        writer.writerow([*(f"c{i}" for i in range(len(cells))), "x", "label"])
    empty_lines = random.integers(1, ROWS, random.choice([0, 5]))
    for number, row in enumerate(rows):
        out.write(
            random.choice(["", separator * len(cells)]) + "\n" if number in empty_lines else ""
        )
        lines.append(out.getvalue().count("\n") + 1)
        writer.writerow(row)
    if random.random() < 0.3:
        writer.writerow(
            ["Total", *[""] * (len(cells) - 1), f"{x.sum():.2f}".replace(".", decimal), ""]
        )
    text = out.getvalue().replace("\n", random.choice(["\n", "\r\n", "\r"]))
    content = text.encode(random.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path = Path("table.csv")
    path.write_bytes(gzip.compress(content) if random.random() < 0.2 else content)
    return Generated(path, [*kinds, "number"], [*columns, x.tolist()], y, lines)


@pytest.fixture
def in_small_blocks(monkeypatch):
    monkeypatch.setattr(reading, "LARGE_BYTES", 1)
    monkeypatch.setattr(memory, "BLOCK_BYTES", 2**8)


@pytest.mark.parametrize("seed", range(150))
def test_reading_in_blocks_equals_reading_whole_and_what_was_written(cli, in_small_blocks, seed):
    table = generate(seed)
    whole, streamed = fastmlp.read_data(table.path, -1), fastmlp.open_data(table.path, -1)
    assert streamed.is_large and not whole.is_large
    assert (streamed.schema, sorted(streamed.notes)) == (whole.schema, sorted(whole.notes))
    assert [whole.schema[at].kind for at in range(whole.schema.width)] == table.kinds
    for data in whole, streamed:
        assert (data.y.tolist(), data.lines.tolist()) == (table.y.tolist(), table.lines)
        for read, written in zip(data.X, table.columns, strict=True):
            assert [v.replace("\r", "") if isinstance(v, str) else v for v in read] == written
    assert sum(block.rows for block in streamed.blocks()) == ROWS


@pytest.mark.filterwarnings("ignore::fastmlp.PoorFitWarning")
@pytest.mark.parametrize("seed", range(150, 190))
def test_a_model_reads_its_training_file_as_training_did(cli, in_small_blocks, seed):
    table = generate(seed)
    data = fastmlp.read_data(table.path, -1)
    settings = {"hidden": (4,), "epochs": 1, "ensemble": 1, "steps": 0}
    fastmlp.train_on(data, settings=settings, holdout=0).model.save("m")
    model = fastmlp.load("m")
    trained_on = model.encoder.transform(data.schema.transform(data.table))
    for read in fastmlp.read_data, fastmlp.open_data:
        assert_array_equal(model.inputs(read(table.path, model=model).X), trained_on)
    lines = cli("predict", "m", table.path, "--probabilities").splitlines()[1:]
    assert_allclose(
        [float(line.split(",")[1]) for line in lines], model.predict_values(data.X)[:, 0], atol=1e-6
    )
