"""Every format, and files as people really save them, through train, evaluate and predict."""

import csv
import gzip
import io
import struct
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

import fastmlp
from helpers import passengers

QUICK = "--epochs", 3, "--ensemble", 1, "-o", "m"
RANDOM = np.random.default_rng(0)
X = RANDOM.integers(-40, 40, (60, 4)) / 4
y = (X[:, 0] > 0) * 1 + (X[:, 1] > 0)
CLEAN = "day,town,price,count,sold\n" + "".join(
    f"2024-03-{day:02},{town},{price},{count},{sold}\n"
    for day, town, price, count, sold in [
        (3, "Köln", 1234.5, 3, "yes"),
        (14, "Le Havre", -0.25, "", "no"),
        (25, "Köln", 7.125, 12000, "no"),
    ]
    * 4
)


def write_v73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"], file["y"] = X.T, y[None]
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def write_octave(path):
    text = "# Created by Octave 7.3.0\n"
    for name, matrix in ("X", X), ("y", y[:, None]):
        text += f"# name: {name}\n# type: matrix\n# rows: 60\n# columns: {matrix.shape[1]}\n"
        text += "".join(" " + " ".join(map(str, row)) + "\n" for row in matrix) + "\n\n"
    path.write_text(text)


def write_arff(path):
    head = "% a comment\n@RELATION r\n" + "".join(f"@attribute 'x {i}' real\n" for i in range(4))
    path.write_text(
        head + "@attribute class {0,1,2}\n@data\n" + FRAME.write_csv(include_header=False)
    )


FRAME = pl.DataFrame(X).with_columns(label=y)
WRITERS = {
    "a.csv": FRAME.write_csv,
    "a.tsv": lambda path: FRAME.write_csv(path, separator="\t"),
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(FRAME.write_csv().encode())),
    "a.txt": lambda path: path.write_text(
        "a b c d label\n"
        + "".join(f"{a:8} {b:8} {c:8} {d:8} {e}\n" for a, b, c, d, e in FRAME.rows())
    ),
    "a.xlsx": lambda path: FRAME.write_excel(path, position="B3"),
    "a.parquet": FRAME.write_parquet,
    "a.arff": write_arff,
    "libsvm": lambda path: dump_svmlight_file(X, y, str(path), zero_based=False),
    "a.npz": lambda path: np.savez(path, X=X, y=y),
    "v4.mat": lambda path: savemat(path, {"X": X, "y": y}, format="4"),
    "turned.mat": lambda path: savemat(path, {"inputs": X.T, "answers": y}, do_compression=True),
    "v73.mat": write_v73,
    "octave.mat": write_octave,
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_format(cli, name):
    WRITERS[name](Path(name))
    data = fastmlp.read_data(name)
    assert_array_equal(data.X.toarray() if name == "libsvm" else np.asarray(data.X), X)
    assert_array_equal(data.y, y)
    cli("train", name, *QUICK)
    predicted = np.array(cli("predict", "m", name).split()[1:], int)
    assert cli.json("evaluate", "m", name)["accuracy"] == pytest.approx(np.mean(predicted == y))


@pytest.mark.parametrize(
    "name", [name for name in WRITERS if name.endswith(("gz", "xlsx", "parquet", "npz", "mat"))]
)
def test_a_file_cut_short_is_a_message(cli, name):
    WRITERS[name](Path(name))
    Path(name).write_bytes(Path(name).read_bytes()[: Path(name).stat().st_size // 2])
    assert name in cli.error("train", name, *QUICK)


def test_labels_from_another_file(cli):
    images = RANDOM.integers(0, 256, (60, 9, 7), np.uint8)
    Path("x-images-idx3").write_bytes(struct.pack(">4i", 0x803, 60, 9, 7) + images.tobytes())
    Path("x-labels-idx1").write_bytes(struct.pack(">2i", 0x801, 60) + y.astype("u1").tobytes())
    np.save("x.npy", images), np.save("y.npy", y)
    Path("y.csv").write_text("digit\n" + "\n".join(map(str, y)))
    for data in (
        fastmlp.read_data("x-images-idx3"),
        *(fastmlp.read_data("x.npy", labels=f) for f in ("y.npy", "y.csv")),
    ):
        assert_array_equal(data.image_shape.upright(data.X), images)
        assert_array_equal(data.y, y)
    np.save("short.npy", y[:50])
    assert "50 labels, and the data has 60 rows" in cli.error(
        "train", "x.npy", "--labels", "short.npy", *QUICK
    )


def test_a_folder_of_pictures(cli):
    for i in range(24):
        Path(f"pictures/{'dark' if i % 2 else 'light'}").mkdir(parents=True, exist_ok=True)
        pixels = RANDOM.integers(0, 90, (70 + i, 80), np.uint8) + np.uint8(0 if i % 2 else 160)
        Image.fromarray(pixels).save(
            f"pictures/{'dark' if i % 2 else 'light'}/{i:02}.{'png' if i % 3 else 'JPG'}"
        )
    Path("pictures/dark/.DS_Store").touch()
    assert cli.json("train", "pictures", "-o", "m")["held_out"]["accuracy"] == 1
    assert cli("predict", "m", "pictures").splitlines()[:2] == [
        "file,prediction",
        "dark/01.png,dark",
    ]


def respell(cell, separator=",", **writing):
    out = io.StringIO()
    csv.writer(out, delimiter=separator, **writing).writerows(
        [map(cell, row) for row in csv.reader(io.StringIO(CLEAN))]
    )
    return out.getvalue().encode()


GERMAN = {"1234.5": "1.234,50 €", "-0.25": "-0,25", "7.125": "7,125", "12000": "12.000"}
DATES = {"2024-03-03": "3/3/2024", "2024-03-14": "14/3/2024", "2024-03-25": "25 Mar 2024"}
SAVED = {
    "semicolons and decimal commas": respell(lambda c: GERMAN.get(c, c), ";"),
    "thousands": respell(
        lambda c: {"1234.5": "$1,234.50", "12000": "12,000", "-0.25": "(0.25)"}.get(c, c)
    ),
    "dates": respell(lambda c: DATES.get(c, c)),
    "all quoted": respell(str, quoting=csv.QUOTE_ALL),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "gaps": respell(lambda c: c or "N/A"),
    "titles": f"Sales report\nExported today,,,,\n\n{CLEAN}".encode(),
    "empty rows": CLEAN.replace("yes\n", "yes\n\n,,,,\n").encode(),
    "empty columns": CLEAN.replace("\n", ",,\n").encode(),
    "repeated header": (CLEAN + CLEAN.splitlines()[0]).encode(),
    "label case": CLEAN.replace("yes", "YES ", 1).encode(),
    "units": CLEAN.replace("sold\n", "sold\n,,EUR,pieces,\n").encode(),
    "total and source": (CLEAN + "Total,,4965.5,48012,\n\nSource: the till\n").encode(),
    "decomposed letters": CLEAN.replace("ö", "o\u0308").encode(),
    "old Mac": CLEAN.replace("\n", "\r").encode(),
    "sep line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
}


@pytest.mark.parametrize("how", SAVED)
def test_files_as_people_save_them(cli, how):
    Path("clean.csv").write_bytes(CLEAN.encode()), Path("saved.csv").write_bytes(SAVED[how])
    results = []
    for trained in "clean.csv", "saved.csv":
        cli("train", trained, "--target", "sold", "--holdout", 0, *QUICK)
        results += [
            cli("predict", "m", asked, "--probabilities") for asked in ("clean.csv", "saved.csv")
        ]
    assert len(set(results)) == 1


@pytest.mark.parametrize(
    ("town", "encoding"), [("Москва", "cp1251"), ("東京", "shift_jis"), ("北京", "gb18030")]
)
def test_other_encodings_are_refused_until_named(tmp_path, town, encoding):
    path = tmp_path / "towns.csv"
    path.write_bytes(("x,label\n" + f"1,{town}\n2,Bonn\n" * 5).encode(encoding))
    with pytest.raises(ValueError, match="give --encoding"):
        fastmlp.read_data(path)
    assert set(fastmlp.read_data(path, encoding=encoding).y) == {town, "Bonn"}


def test_joined_files_of_two_encodings_are_refused(tmp_path):
    path = tmp_path / "towns.csv"
    path.write_bytes("x,label\n1,Köln\n".encode() + "2,Köln\n3,Bonn\n".encode("cp1252"))
    with pytest.raises(ValueError, match="not all text in UTF-8"):
        fastmlp.read_data(path)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN, "", "candidates are 'day', 'town', 'price', 'count', 'sold'"),
        (CLEAN, "--target cost", "no column 'cost'"),
        ("1,2\n3,4\n", "", "--target 0"),
        (
            "a,stars\n" + "1,3\n2,4\n3,5\n" * 5,
            "--target stars",
            "--task classify or --task regress",
        ),
        (
            "a,y\n" + "01/02/2024,0\n03/04/2024,1\n" * 3,
            "",
            "line 2, column 'a': '01/02/2024' could be more than one date; give --date-format",
        ),
        (
            "a\ty\n" + "1,234\t0\n5,678\t1\n" * 3,
            "",
            "line 2, column 'a': '1,234' could have a decimal mark",
        ),
        (
            "a,y\n" + "".join(f"{i},{i % 2}\n" for i in range(40)) + "\nn/a?,1\n",
            "--holdout 0",
            "line 43, column 'a': 'n/a?'",
        ),
        ("a,y\n1,0\n2,1\n3,1\ninf,0\n", "--holdout 0", "line 5, column 'a': inf"),
        ("a,y\n" + "1,0\n2,1\n" * 5 + "1,2,3\n", "", "line 12 has 3 cells"),
        (
            "a;y\n" + "16.355;0\n2.106;1\n" * 3,
            "",
            "'16.355' could have a decimal mark or a thousands",
        ),
        (
            "a,y\n" + "13/02/2024,0\n02/14/2024,1\n" * 3,
            "--holdout 0",
            "is not a date like %d/%m/%Y",
        ),
        ("a,y\n", "", "no rows"),
        ("", "", "no data"),
        ("1 999999999999:1\n", "", "LIBSVM"),
    ],
)
def test_what_cannot_be_understood_is_named(cli, text, options, message):
    Path("a.csv").write_bytes(text.encode())
    error = cli.error("train", "a.csv", *options.split(), *QUICK)
    assert "a.csv: " in error
    assert message in error


def test_train_says_what_it_understood(cli):
    frame, labels = passengers()
    frame.assign(fate=np.where(frame.index % 100 == 3, "", labels)).to_csv("a.csv", index=False)
    said = cli.run("train", "a.csv", "--target", "FATE", *QUICK).err
    for words in (
        "6 row(s) with no label",
        "594, of which",
        "2 classes",
        "booked       date      2023-01-",
        "sex          category  2 values: ",
        "age          number    1 to 79, some missing",
        "PassengerId  left out  looks like an id",
    ):
        assert words in said


def test_a_file_for_prediction_has_the_models_types(cli):
    rows = [("01", 1.5, "007"), ("1", 2.5, "=cmd()"), ("A1", 3.5, "-1")] * 20
    Path("a.csv").write_text("code,size,label\n" + "".join(f"{a},{b},{c}\n" for a, b, c in rows))
    cli("train", "a.csv", "-o", "m")
    Path("b.csv").write_text("Size,key,code\n,0042,01\n,@x\x1b,1\n3.5,,A1\n")
    assert (
        cli("predict", "m", "b.csv", "--id", "key")
        == "key,prediction\n0042,007\n'@x\ufffd,'=cmd()\n,-1\n"
    )
    Path("c.csv").write_text("01,1.5\n1,2.5\n")
    table = pl.read_csv(cli("predict", "m", "c.csv", "--probabilities").encode())
    assert table.columns == [
        "prediction",
        "probability_-1",
        "probability_007",
        "probability_=cmd()",
    ]
    assert_allclose(table[:, 1:].sum_horizontal(), 1, atol=1e-6)
    assert "also an input" in cli.error("predict", "m", "b.csv", "-o", "./b.csv")


@pytest.mark.parametrize("form", ["label first", "no label", "one row"])
def test_files_without_a_header(cli, form):
    np.savetxt("a.csv", np.c_[y, X], "%g", ",")
    cli("train", "a.csv", "--target", 0, *QUICK)
    asked = {"label first": np.c_[y, X], "no label": X, "one row": X[:1]}[form]
    np.savetxt("b.csv", asked, "%g", ",")
    assert cli("predict", "m", "b.csv").split()[1:] == list(
        map(str, fastmlp.load("m").predict(X)[: len(asked)])
    )


def test_a_row_of_gaps_is_still_a_row(cli):
    pl.DataFrame({"area": X[:, 0], "label": y}).write_csv("a.csv")
    cli("train", "a.csv", *QUICK)
    for text in "area\n5\nNA\n7\n", "area\n5\n\n7,5\n\n", "area,label\n5,1\n\n7,2\nNA,NA\n":
        Path("b.csv").write_text(text)
        assert len(cli("predict", "m", "b.csv").split()) == 1 + 3


@pytest.mark.parametrize(
    ("text", "names", "first"),
    [
        ("# a,b,y\n1,2,0\n3,4,1\n", ["a", "b"], (1, 2)),
        (
            "2019,2020,2021,2022\n.1,.2,.3,.4\n.5,.6,.7,.8\n",
            ["2019", "2020", "2021"],
            (0.1, 0.2, 0.3),
        ),
        ("a,b,y\n20%,0.1,0\n0.3,11%,1\n", ["a", "b"], (0.2, 0.1)),
    ],
)
def test_unusual_headers_and_percentages(cli, text, names, first):
    Path("a.csv").write_text(text)
    frame = fastmlp.read_data("a.csv", -1).X
    assert (frame.columns, frame.row(0)) == (names, first)


def test_excel_keeps_tiny_numbers(cli):
    pl.DataFrame({"a": X[:, 0] * 1.1e-11, "y": X[:, 1] * 1.1e-11}).write_excel("a.xlsx")
    data = fastmlp.read_data("a.xlsx")
    assert_allclose(np.c_[data.X["a"], data.y], X[:, :2] * 1.1e-11, rtol=1e-14)


def test_a_file_too_large_is_refused_before_it_is_read(cli):
    with Path("a.mat").open("wb") as file:
        file.truncate(2**40)
    assert "GB of memory" in cli.error("train", "a.mat", *QUICK)


# Rows and column types are from each data set's own description. The last number is a held-out
# score that a constant does not reach.
REAL_FILES = [
    ("tables/titanic_train.csv", "--target Survived", 891, (5, 2, 3), "accuracy", 0.75),
    ("tables/california_housing.csv", "--target median_house_value", 20_640, (8, 1, 0), "r2", 0.7),
    ("tables/adult-train.csv", "--target -1", 32_561, (6, 8, 0), "accuracy", 0.84),
    ("tables/bank.csv", "", 4521, (7, 9, 0), "roc_auc", 0.85),
    ("tables/winequality-red.csv", "--target quality --task regress", 1599, (11, 0, 0), "r2", 0.25),
    ("tables/letter-recognition.data", "--target 0", 20_000, (16, 0, 0), "accuracy", 0.85),
    ("tables/mnist_train_100.csv", "--target 0", 100, (784, 0, 0), "accuracy", 0.5),
    ("tables/hypothyroid.arff", "", 3772, (6, 21, 2), "accuracy", 0.97),
    ("tables/yeast-train.arff", "--target Class*", 1500, (103, 0, 0), "roc_auc", 0.6),
    ("tables/heart_scale", "", 270, (13, 0, 0), "accuracy", 0.7),
    ("tables/ENB2012_data.xlsx", "--target Y1,Y2", 768, (8, 0, 0), "r2", 0.9),
    ("tables/Concrete_Data.xls", "--target -1", 1030, (8, 0, 0), "r2", 0.8),
    ("benchmark/diabetes_readmission.parquet", "--epochs 2", 71_518, None, "roc_auc", 0.6),
    ("mat/ex5data1.mat", "--epochs 200", 12, (1, 0, 0), "r2", 0.4),
    ("mat/ex6data2.mat", "", 863, (2, 0, 0), "accuracy", 0.85),
    ("mat/spamTrain.mat", "", 4000, (1899, 0, 0), "accuracy", 0.95),
    ("mat/USPS.mat", "--pixel-order rows", 11_000, (256, 0, 0), "accuracy", 0.95),
    ("mnist/t10k-images-idx3-ubyte.gz", "", 10_000, (784, 0, 0), "accuracy", 0.93),
]


@pytest.mark.parametrize(("name", "options", "rows", "types", "score", "least"), REAL_FILES)
def test_real_files(cli, data, name, options, rows, types, score, least):
    result = cli.json(
        "train", data / name, "--epochs", 20, "--ensemble", 1, *options.split(), "-o", "m"
    )
    assert result["training"]["rows"] + result["held_out"]["rows"] == rows
    found = {column["name"]: column["type"] for column in result["columns"]}
    if types:
        assert tuple(map(list(found.values()).count, ("number", "category", "left out"))) == types
    else:
        assert (found["diag_1"], found["num_medications"]) == ("category", "number")
    assert result["held_out"][score] > least
    assert len(cli("predict", "m", data / name).splitlines()) == 1 + rows


@pytest.mark.parametrize(
    ("name", "options", "other", "rows"),
    [
        ("tables/titanic_train.csv", "--target Survived", "tables/titanic_test.csv", 418),
        ("tables/adult-train.csv", "--target -1", "tables/adult-test.csv", 16_281),
        ("tables/mnist_train_100.csv", "--target 0", "tables/mnist_test_10.csv", 10),
        ("tables/yeast-train.arff", "--target Class*", "tables/yeast-test.arff", 917),
        ("mat/spamTrain.mat", "", "mat/spamTest.mat", 1000),
        ("handwriting/drawings", "", "handwriting/drawings", 200),
    ],
)
def test_real_files_for_prediction(cli, data, name, options, other, rows):
    cli("train", data / name, *options.split(), *QUICK)
    assert len(cli("predict", "m", data / other).splitlines()) == 1 + rows
