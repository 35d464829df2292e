"""What each column becomes, and that no row or value is lost on the way."""

import datetime
import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import fastmlp
from helpers import python

QUICK = "--epochs", 3, "--ensemble", 1, "-o", "m"
pytestmark = pytest.mark.usefixtures("cli")


def write(text, name="a.csv"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def column(values, separator=",", **options):
    """A file with these values in its column `c`."""
    rows = [f'"{value}"{separator}{"ab"[i % 2]}\n' for i, value in enumerate(values)]
    return fastmlp.read_data(write(f"c{separator}label\n" + "".join(rows)), **options)


def labelled(labels, **options):
    rows = "".join(f'{i}.5,"{label}"\n' for i, label in enumerate(labels))
    return fastmlp.read_data(write("x,label\n" + rows), **options)


def fitted(X, y, **options):
    return fastmlp.Classifier(epochs=30, ensemble=1, random_state=0, **options).fit(X, y)


@pytest.mark.parametrize(
    ("cells", "separator", "numbers"),
    [
        (
            ["1,234.5", "(2.50)", "$3", "4%", "1 000", "\N{MINUS SIGN}6"],
            ",",
            [1234.5, -2.5, 3, 0.04, 1000, -6],
        ),
        (["1.234,5", "2.500", "3 €", "-", "None"], ";", [1234.5, 2500, 3, np.nan, np.nan]),
        (
            ["EUR 12.5", "3 usd", "CHF 1'234.50", "-US$2", "EUR -1e3"],
            ",",
            [12.5, 3, 1234.5, -2, -1000],
        ),
        (
            ["R$ 12,50", "R$\N{NO-BREAK SPACE}1.234,5", "(R$ 3)", ""],
            ";",
            [12.5, 1234.5, -3, np.nan],
        ),
        (["1,125", "0,125"], "\t", [1.125, 0.125]),
        (["1.500", "2.500.000"], ";", [1500, 2_500_000]),
        (["1,00,000", "1e3", "TRUE"], ",", [100_000, 1000, 1]),
    ],
)
def test_numbers(cells, separator, numbers):
    assert_array_equal(column(cells, separator).X["c"], numbers)


@pytest.mark.parametrize("cells", [["USD100", "USD200"], ["BIO 101", "BIO 202"], ["R 1", "R 2"]])
def test_codes_are_not_amounts_of_money(cells):
    assert column(cells * 3).X["c"].to_list() == cells * 3


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2024-03-14T15:09:26.5+05:30", "2024-03-14 15:09:26.5"),
        ("2024-03-14 15:09:26 UTC", "2024-03-14 15:09:26"),
        ("Thu, 14 Mar 2024 15:09:26 GMT", "2024-03-14 15:09:26"),
        ("March 14th, 2024", "2024-03-14"),
        ("14-Mar-24", "2024-03-14"),
        ("3/14/2024 3:09 PM", "2024-03-14 15:09"),
        ("04.03.2024", "2024-03-04"),
        ("2024-03", "2024-03-01"),
        ("Mar 2024", "2024-03-01"),
        ("12:09 am", "1970-01-01 00:09"),
    ],
)
def test_dates(cell, moment):
    assert column([cell, "NA", cell]).X["c"].to_list()[:2] == [pd.Timestamp(moment), None]


@pytest.mark.parametrize(
    "form", ["%d/%m/%y", "%m/%d/%y", "%d/%m/%Y", "%m-%d-%Y", "%y-%m-%d", "%Y%m%d"]
)
def test_the_order_of_a_date_is_proved_or_asked_for(form):
    days = pd.date_range("2023-11-01", periods=200)
    assert column(days.strftime(form), date_format=form).X["c"].to_list() == list(days)
    if form == "%y-%m-%d":
        with pytest.raises(ValueError, match=r"line 2, column 'c': '23-11-01' .*--date-format"):
            column(days.strftime(form))
    elif form != "%Y%m%d":
        assert column(days.strftime(form)).X["c"].to_list() == list(days)


@pytest.mark.parametrize(
    "values",
    [
        ["Tt", "TT", "TT", "TT", "TT", "TT", "TT", "tt"],
        ["None", "NA", "-", "?", "Fair", ""],
        ["007", "07", "7"],
        ["10%", "20%", "free"],
        ["1.2.30", "4.15.60", "7.88.90"],
        ["2018-19", "2019-20"],
        ["mW", "MW"],
        [*map(str, range(100, 190)), "V45", "V45", "E950"],
    ],
)
def test_categories_stay_as_typed(values):
    assert set(column(values * 6).schema[0].values) == set(values)


def test_a_code_that_comes_late_makes_a_category():
    assert column([10115, 80331] * 20_000 + ["01067"]).schema[0].values == [
        "10115",
        "80331",
        "01067",
    ]


@pytest.mark.parametrize(
    ("labels", "classes", "note"),
    [
        (["cat", "dog"] * 9 + ["Cat", "dog "], ["cat", "dog"], "Cat as cat"),
        (["cat", "dog", "CAT", "DOG"], ["cat", "dog"], "as"),
        (["Polish", "polish", "wax"] * 3, ["Polish", "polish", "wax"], "only in letter case"),
        (["NA", "SA", "?"], ["NA", "SA"], "'NA' as a class"),
        (["yes", "no", "NA"], ["no", "yes"], "no label: line 4"),
        (["1", "1.0", "+2", "NA"], [1, 2], "no label: line 5"),
        (["3.1", "3.10", "1E2", "100"], ["100", "1E2", "3.1", "3.10"], ""),
    ],
)
def test_classes(labels, classes, note):
    data = labelled(labels, task="classify")
    assert sorted(set(data.y.tolist())) == classes
    assert note in " ".join(data.notes)


def test_the_label_has_the_files_decimal_mark():
    path = write("m2;rent\n" + "".join(f"{i},5;1.{i + 100}\n" for i in range(50)))
    assert fastmlp.read_data(path, "rent").y[0] == 1100


def test_words_among_amounts_are_not_classes():
    with pytest.raises(ValueError, match="line 2, column 'label': 'ask' is not a number"):
        labelled(["ask" if i % 4 == 0 else i * 1.5 for i in range(80)])


def test_remarks_between_the_rows_decide_no_types():
    data = fastmlp.read_data(write("x,label\n1,a\n2,b\nSecond site,\n3,a\n4,b\n"))
    assert (data.X["x"].to_list(), data.lines.tolist()) == ([1, 2, 3, 4], [2, 3, 5, 6])


def test_the_user_overrules_the_types(cli):
    rows = [
        f"{i},{i % 3},{'lost' if i == 7 else i / 2},202401{i % 28 + 1:02},{i % 2},{'ab'[i % 2]}\n"
        for i in range(60)
    ]
    write('"a, b",shop,size,day,w,label\n' + "".join(rows))
    assert "line 9, column 'size': 'lost' is not a number. Give --numeric" in cli.error(
        "train", "a.csv", *QUICK
    )
    options = (
        "--drop",
        '"a, b"',
        "--categorical",
        "shop",
        "--numeric",
        "size",
        "--date-format",
        "day=%Y%m%d",
    )
    columns = cli.json("train", "a.csv", *options, *QUICK)["columns"]
    assert [c["type"] for c in columns] == ["left out", "category", "number", "date", "number"]
    assert len(cli("predict", "m", "a.csv").split()) == 61
    assert "only one class, 'b'" in cli.error("train", "a.csv", *options, "--weight", "w", *QUICK)
    assert "line 9, column 'size'" in cli.error("train", "a.csv", "--weight", "size", *QUICK)


def test_categorical_from_python():
    codes = np.random.default_rng(0).integers(0, 60, 1500)
    X, y = np.c_[codes, codes * 0 + np.arange(1500) % 2], codes % 2
    model = fitted(X, y, categorical=[0])
    assert model.score(X, y) == model.score(X * 1.0, y) == 1
    assert (
        fitted(pd.DataFrame(X, columns=["k", "x"]), y, categorical="k").model_.schema[0].kind
        == "category"
    )


@pytest.mark.parametrize(
    ("last", "skipped"),
    [
        ("Total,100,10", ["Skipped line 6 (a total)."]),
        ("合計,100,10", ["Skipped line 6 (a total)."]),
        ("Total,100,10\nAverage,25,2.5", ["Skipped lines 6, 7 (a total)."]),
        ("\nSource: survey,,", ["Skipped line 6 (empty).", "Skipped line 7 (a note)."]),
        ("Total,7,3", []),
        ("Average,80,4", []),
        ("* Ltd,,", []),
    ],
)
def test_a_footer_is_skipped_only_on_evidence(last, skipped):
    path = write(f"name,a,b\nw,10,1\nx,20,2\ny,30,3\nz,40,4\n{last}\n")
    data = fastmlp.read_data(path, labelled=False)
    assert (data.notes, data.rows) == (skipped, 4 if skipped else 5)


def test_an_open_quote_swallows_no_rows():
    with pytest.raises(ValueError, match=r"line 3 .* quote left open"):
        fastmlp.read_data(write('c,label\nu,a\n"v,b\nw,a\nx,b\n'))
    data = fastmlp.read_data(write('c,label\n5" nail,a\n"two\nlines",b\n6" nail,a\n'))
    assert (data.X["c"].to_list(), data.lines.tolist()) == (
        ['5" nail', "two\nlines", '6" nail'],
        [2, 3, 5],
    )


def test_utf8_that_comes_late():
    assert column(["Oslo"] * 30_000 + ["≥65 €"]).X["c"][-1] == "≥65 €"


@pytest.mark.parametrize("name", ["-", "/dev/stdin"] if sys.platform != "win32" else ["-"])
def test_a_pipe_is_read_whole(cli, name):
    rows = [f"{i % 7}.5,{'Zürich' if i % 2 else 'Oslo'},{'ab'[i % 2]}\n" for i in range(30_000)]
    cli("train", write("".join(rows[:99])), "--target", -1, *QUICK)
    command = [sys.executable, "-m", "fastmlp", "predict", "m", name]
    done = subprocess.run(command, input="".join(rows).encode(), capture_output=True, check=True)
    assert done.stdout.count(b"\n") == 30_001


def test_labels_from_a_pipe(monkeypatch):
    labels = ["big cat", "small dog"] * 5  # whose spaces take a second reading to settle
    np.save("X.npy", np.eye(10))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\n".join(labels).encode())))
    assert fastmlp.read_data("X.npy", labels="-").y.tolist() == labels


def test_ids_come_back_unchanged(cli):
    cli("train", labelled("abab").path, *QUICK)
    pl.DataFrame({"id": [2**53 + 1, None], "x": [1.0, 2.0]}).write_parquet("p.parquet")
    for path, ids in (
        ("p.parquet", [str(2**53 + 1), ""]),
        (write("id,x\nNA,1\n1.50,2\n"), ["NA", "1.50"]),
    ):
        assert [
            line.split(",")[0] for line in cli("predict", "m", path, "--id", "id").split()[1:]
        ] == ids


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.xlsx"])
def test_pandas_index_is_no_feature(name):
    frame = pd.DataFrame({"x": [1.5, 2.5, 0.5, 3.5], "label": list("aabb")}, index=[3, 5, 5, 9])
    getattr(frame, {"t": "to_parquet", "v": "to_csv", "x": "to_excel"}[name[-1]])(name)
    assert fastmlp.read_data(name, -1).X.columns == ["x"]


def test_what_parquet_declares():
    zone = datetime.timezone(datetime.timedelta(hours=-3.5))
    frame = pd.DataFrame(
        {
            "at": pd.date_range("2024-01-01 09:00", periods=4, freq="D", tz=zone),
            "grade": pd.Categorical([1, 2, 1, 2]),
            "zip": ["10115", "80331"] * 2,
            "v": list(np.eye(4, 2)),
            "label": ["NA", "?", "NA", None],
        }
    )
    frame.to_parquet("a.parquet")
    data = fastmlp.read_data("a.parquet")
    kinds = {data.schema.name(at): data.schema[at].kind for at in range(data.schema.width)}
    assert kinds == {
        "at": "date",
        "grade": "category",
        "zip": "category",
        "v[0]": "number",
        "v[1]": "number",
    }
    assert (data.X["at"][0].hour, data.y.tolist()) == (9, ["NA", "?", "NA"])


def test_parquet_folders(cli):
    for name in "k=1/a.parquet", "k=2/a.parquet", "_temporary/k=1/b.parquet", "k=1/.a.parquet":
        Path("f", name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame({"x": [0.5, 1.5], "label": ["a", "b"]}).write_parquet(Path("f", name))
    assert fastmlp.read_data("f").X["k"].to_list() == [1, 1, 2, 2]
    Path("f/_delta_log").mkdir()
    assert "f: it is a Delta Lake table" in cli.error("train", "f", *QUICK)


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({}, "'x' is Int64 in f.a.parquet and absent in f.b.parquet"),
        ({"x": [1], "w": [2]}, "'w' is absent in f.a.parquet and Int64 in f.b.parquet"),
        ({"x": ["one"]}, "'x' is Int64 in f.a.parquet and String in f.b.parquet"),
    ],
)
def test_parquet_parts_that_differ_are_named(second, message):
    Path("f").mkdir()
    pl.DataFrame({"x": [1], "label": ["a"]}).write_parquet("f/a.parquet")
    pl.DataFrame({**second, "label": ["b"]}).write_parquet("f/b.parquet")
    with pytest.raises(ValueError, match=f"f: its parts must have the same columns, but {message}"):
        fastmlp.read_data("f")


def test_arff():
    head = "@relation r\n@attribute 'it\\'s' numeric\n@attribute n {1,2}\n"
    head += "@attribute class {NA,Na,'a, b'}\n@data\n"
    data = fastmlp.read_data(
        write(head + "07,1,NA % seen\n{1 2, 2 Na}\n% none\n?,?,'a, b'\n1,1,?\n", "a.arff")
    )
    assert data.X.to_dict(as_series=False) == {"it's": [7, 0, None], "n": ["1", "2", None]}
    assert (data.y.tolist(), data.lines.tolist()) == (["NA", "Na", "a, b"], [6, 7, 9])


def test_mat_structs_and_cell_arrays():
    X, names = np.arange(12.0).reshape(4, 3), np.array(["ash", "elm"] * 2, object)[:, None]
    savemat("a.mat", {"s": {"train": {"images": X, "labels": names}}})
    cells = "".join(
        f"# name: <cell-element>\n# type: string\n# elements: 1\n# length: 3\n{name}\n\n\n"
        for name in names[:, 0]
    )
    matrix = "# type: matrix\n# rows: 4\n# columns: 3\n"
    write(
        f"# Created by Octave\n# name: X\n{matrix} 0 1 2\n 3 4 5\n 6 7 8\n 9 10 11\n\n\n"
        f"# name: s\n# type: scalar struct\n# ndims: 2\n 1 1\n# length: 1\n# name: X\n{matrix}"
        + " 9 9 9\n" * 4
        + f"\n\n# name: y\n# type: cell\n# rows: 4\n# columns: 1\n{cells}",
        "b.mat",
    )
    for data in map(fastmlp.read_data, ["a.mat", "b.mat"]):
        assert_array_equal(data.X, X)
        assert data.y.tolist() == ["ash", "elm", "ash", "elm"]


def test_libsvm_whose_first_row_is_empty():
    dump_svmlight_file(np.eye(4, k=-1), [0, 1, 0, 1], "a.txt")
    assert_array_equal(fastmlp.read_data("a.txt").X.toarray(), np.eye(4, 3, k=-1))


def test_columns_aligned_by_spaces_and_a_tab():
    path = write("".join(f'{i}.5   {i % 3}   20{i}.\t"make {i}"\n' for i in range(9)), "cars.data")
    assert fastmlp.read_data(path, 0).X.row(1) == (1, 201, "make 1")


def test_image_folders(cli):
    for i, suffix in enumerate(["png", "jfif", "tga", "pcx", "tiff", "webp"]):
        for folder in "kinds", "split/train", "split/test":
            Path(f"{folder}/{i % 2}").mkdir(parents=True, exist_ok=True)
            Image.new("L", (8, 8), 40 * i).save(f"{folder}/{i % 2}/a.{suffix}")
        Path(f"deep/{i % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8), 100 * i, np.uint16)).save(f"deep/{i % 2}/{i}.png")
    write("", "kinds/0/notes.txt")
    data = fastmlp.read_data("kinds")
    assert (data.rows, "Skipped 1 file(s)" in data.notes[0]) == (6, True)
    assert sorted(fastmlp.read_data("deep").X[:, 0]) == [0, 100, 200, 300, 400, 500]
    assert "'test', 'train' are splits" in cli.error("train", "split", *QUICK)
    write("", "kinds/0/b.png")
    assert "b.png is not a readable image" in cli.error("train", "kinds", *QUICK)


def test_a_rotated_tiff_is_read_upright():
    pixels = np.arange(48, dtype=np.uint8).reshape(6, 8)
    Image.fromarray(np.rot90(pixels)).save("a.tiff", tiffinfo={274: 6})
    assert_array_equal(fastmlp.read_data("a.tiff", labelled=False).X.reshape(6, 8), pixels)


@pytest.mark.parametrize("name", ["y.npy", "y.csv", "x-labels-idx1"])
def test_a_damaged_file_of_labels_is_named(cli, name):
    Path("x-images-idx3").write_bytes(b"\0\0\x08\x03" + b"\0\0\0\x02" * 3 + bytes(8))
    Path(name).write_bytes(b"\0")
    options = [] if "idx" in name else ["--labels", name]
    assert cli.error("train", "x-images-idx3", *options, *QUICK).startswith(f"error: {name}: ")


def test_inputs_from_python():
    random = np.random.default_rng(0)
    X = random.normal(size=(600, 3))
    y = X.argmax(axis=1)
    model = fitted(np.where(X > 1.5, np.nan, X), y)
    assert_array_equal(
        model.predict_proba(np.ma.masked_greater(X, 1.5)),
        model.predict_proba(np.where(X > 1.5, np.nan, X)),
    )
    one_hot = fitted(X, np.eye(3, dtype=bool)[y])
    assert_array_equal(
        one_hot.predict(X), np.eye(3, dtype=bool)[fitted(X, y).predict(X)], strict=True
    )
    assert fitted(X, y.astype(object)).score(X, y.astype(object)) > 0.9
    for frame in pd.DataFrame({"v": list(X)}), pl.DataFrame({"v": X.tolist()}):
        assert_allclose(fitted(frame, y).predict_proba(frame), fitted(X, y).predict_proba(X))
    times = pd.DataFrame({"t": [datetime.time(i % 24, 30) for i in range(600)]})
    assert fitted(times, np.arange(600) % 24 > 11).score(times, np.arange(600) % 24 > 11) == 1


def test_reading_imports_no_numba(tmp_path):
    write("x,day,label\n1,2024-01-01,a\n2,2024-01-02,b\n")
    python(
        "import fastmlp, sys; fastmlp.read_data('a.csv'); assert 'numba' not in sys.modules",
        tmp_path,
    )


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("Exported by,Bob\nDate,2024-01-01\n\na,b,y\n1,2,p\n3,4,q\n5,6,p\n", ["a", "b", "y"], 3),
        (",,a,y\nu,1,1.5,p\nu,2,2.5,q\nv,1,3.5,p\n", ["a", "y"], 3),
        ("Report,2024,,\na,b,c,d\n1,2,3,4\n5,6,7,8\n", ["a", "b", "c", "d"], 2),
        ('a b\n"1" 1.5 2\n"2" 2.5 3\n"3" 3.5 4\n', ["a", "b"], 3),
        ("0,1,2\n1.5,2,3\n2.5,3,4\n", ["0", "1", "2"], 2),
        (",a\n0,1.5\n1,2.5\n", ["a"], 2),
        (",Unnamed: 0,a\n0,0,1.5\n1,1,2.5\n", ["a"], 2),
        ("\ufeffa,b,y\n1,2,p\n3,4,q\n" * 2, ["a", "b", "y"], 4),
        ("fever,flu\n" + "fever,flu\nno,no\nfever,no\n" * 9, ["fever", "flu"], 27),
        ("a,b,c\n" + "u,1,2\n" * 4 + "Total,4,8\nMax,1,2\n", ["a", "b", "c"], 4),
    ],
)
def test_the_table_is_found(text, names, rows):
    data = fastmlp.read_data(write(text), labelled=False, header="fever" in text or None)
    assert (data.X.columns, data.rows) == (names, rows)


def test_a_sparse_first_row_is_no_header():
    assert (
        fastmlp.read_data(write("green,xl,,,p\n" + "red,s,0,0,p\nblue,m,1,0,q\n" * 5), -1).rows
        == 11
    )


def test_ditto_marks_swallow_no_rows():
    with pytest.raises(ValueError, match="line 3 has a stray quote"):
        fastmlp.read_data(write("c,n,label\n" + 'k,1,p\n",2,q\n' * 6))


def test_labels_that_only_their_spelling_tells_apart():
    for labels in ["1.1", "1.10", "1.2"], [2**53, 2**53 + 1]:
        assert set(labelled(labels * 3).y.tolist()) == set(labels)
    assert labelled([f"{i % 20 * 1.37:06.2f}" for i in range(200)]).task == "regress"


@pytest.mark.parametrize("labels", [["big cat", "small dog"] * 5, [0, 1] * 5])
@pytest.mark.parametrize("options", [{}, {"index": False}, {"index": False, "header": False}])
def test_a_file_of_labels_from_pandas(labels, options):
    np.save("X.npy", np.eye(10))
    pd.Series(labels, name="label" if options == {} else None).to_csv("y.csv", **options)
    assert fastmlp.read_data("X.npy", labels="y.csv").y.tolist() == labels


def test_monthly_dates_with_the_year_first_are_not_days_of_2001():
    cells = [f"{15 + i // 12}/{i % 12 + 1:02}/01" for i in range(60)]
    with pytest.raises(ValueError, match="could be more than one date"):
        column(cells)
    assert column(cells, date_format="%y/%m/%d").X["c"][0].year == 2015


def test_times_and_dates_in_other_formats():
    times = [datetime.time(hour, 5) for hour in range(6)]
    pl.DataFrame({"c": times, "label": list("ababab")}).write_excel("a.xlsx")
    assert fastmlp.read_data("a.xlsx").X.equals(column(times).X)
    assert column(["2024-01-01", "0000-00-00"]).X["c"][1] is None
    head = '@relation r\n@attribute d date "yyyy-dd-MM"\n@attribute class {a,b}\n@data\n'
    assert fastmlp.read_data(write(head + "2020-01-03,a\n", "a.arff")).X["d"][0].month == 3
