from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from sklearn.metrics import precision_recall_fscore_support

import fastmlp
from helpers import ROOT


@pytest.fixture
def mat(cli, digits):
    savemat("digits.mat", {"X": digits[0][::5], "y": digits[1][::5, None].astype(float)})
    return "digits.mat"


def test_the_published_evaluation(cli, data):
    files = data / "exercise/ex4weights.mat", data / "exercise/ex4data1.mat"
    assert "accuracy 97.52%, cost 0.383770" in cli("evaluate", *files, "--lambda", 1)
    assert cli.json("evaluate", *files)["accuracy"] == 0.9752


def test_classic_training_then_predict_and_evaluate(cli, mat, digits):
    report = cli.json("train", mat, "--recipe", "classic", "--label-names", "10=0", "-o", "m")
    assert report["held_out"]["rows"] == 200
    assert report["training"]["accuracy"] > report["held_out"]["accuracy"] > 0.85
    header, *lines = cli("predict", "m", mat).splitlines()
    assert header == "prediction"
    expected = precision_recall_fscore_support(digits[1][::5], list(map(int, lines)), average=None)
    classes = cli.json("evaluate", "m", mat)["classes"]
    assert classes[-1]["name"] == "0"
    for key, values in zip(("precision", "recall", "f1", "rows"), expected, strict=True):
        assert [row[key] for row in classes] == pytest.approx(values)
    assert fastmlp.load("m").image_shape.order == "F"


def test_autocast_is_an_option_and_is_announced(cli, mat):
    assert "bfloat16" in cli.run("train", mat, "--epochs", 1, "--autocast", "-o", "m").err
    assert fastmlp.load("m").recipe.autocast
    assert "bfloat16" not in cli.run("train", mat, "--epochs", 1, "--no-autocast", "-o", "m").err


def test_classic_options_reach_the_model(cli, mat):
    options = "--hidden 9,7 --activation tanh --output softmax --solver adam --lambda 0.1"
    more = "--step-size 0.01 --epochs 3 --seed 4 --holdout 0 --recipe classic"
    assert "Held out" not in cli("train", mat, *options.split(), *more.split(), "-o", "m")
    net = fastmlp.load("m").networks[0]
    assert (net.sizes, net.activation, net.output) == ((400, 9, 7, 10), "tanh", "softmax")


def test_classic_training_scales_bytes(cli, digits):
    savemat("b.mat", {"X": (digits[0][::5].clip(0, 1) * 255).astype("u1"), "y": digits[1][::5]})
    assert (
        cli.json("train", "b.mat", "--recipe", "classic", "-o", "m")["held_out"]["accuracy"] > 0.8
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train none.mat -o m", "none.mat: No such file"),
        ("train digits.mat -o nowhere/m", "cannot write nowhere/m"),
        ("train digits.mat -o digits.mat", "also an input"),
        ("train digits.mat -o m --hidden 5,x", "--hidden takes whole numbers"),
        ("train digits.mat -o m --activation cubic", "activation must be one of"),
        ("train digits.mat -o m --holdout 1", "held-out fraction"),
        ("evaluate digits.mat digits.mat", "has no Theta1"),
        ("check nothing", "FILE.py:FUNCTION"),
    ],
)
def test_bad_input_is_a_message(cli, mat, command, message):
    assert message in cli.error(*command.split())
    assert [path.name for path in Path().iterdir()] == [mat]


def test_check(cli):
    assert cli("check").count("Gradient check passed") == 2
    assert cli.json("check", f"{ROOT}/tests/oracle.py:cost_and_gradients")["passed"]
    Path("mine.py").write_text(
        "from oracle import cost_and_gradients as f\n"
        "def no_penalty(t, X, Y, lam): return f(t, X, Y, lam)[0], f(t, X, Y, 0)[1]\n"
        "def broken(t, X, Y, lam): return X @ t[0]\n"
    )
    result = cli.run("check", "mine.py:no_penalty")
    assert result.code == 1
    assert "layer 2 weights: WRONG" in result.out
    assert "mine.py, line 3: ValueError" in cli.error("check", "mine.py:broken")


def test_demo_and_its_page(cli, browser):
    trials = cli.json("demo", "-o", "demo.html")["trials"]
    gaps = [t["training"]["accuracy"] - t["held_out"]["accuracy"] for t in trials]
    held_out = [t["held_out"]["accuracy"] for t in trials]
    assert np.argmax(gaps) == 0  # the page says so
    assert max(held_out) > 0.9 > max(held_out[0], held_out[-1])
    browser.goto(Path("demo.html").resolve().as_uri())
    widths = browser.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth)")
    assert len(widths) == 11
    assert min(widths) > 100
