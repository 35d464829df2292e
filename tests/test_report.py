from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmlp
from helpers import passengers

HOSTILE = "<script>alert(1)</script> $x^2$ 猫 قطة " + "long" * 30


def open_report(cli, browser, *arguments):
    cli("report", *arguments, "-o", "page.html")
    browser.goto(Path("page.html").resolve().as_uri())
    assert all(
        browser.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 50)")
    )
    assert browser.evaluate(
        "document.documentElement.scrollWidth <= innerWidth && !document.scripts.length"
    )
    return browser.locator("h2").all_inner_texts(), browser.inner_text("body")


def test_a_table_of_100_classes_with_awkward_names(cli, browser):
    X = np.random.default_rng(0).random((1500, 2))
    labels = [f"{HOSTILE} {int(a * 10)}{int(b * 10)}" for a, b in X]
    pd.DataFrame({HOSTILE: X[:, 0], "b": X[:, 1], "label": labels}).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--epochs", 10, "--ensemble", 1, "-o", "m")
    titles, text = open_report(cli, browser, "m", "a.csv")
    assert titles == [
        "Quality",
        "Training",
        "Confusion and classes",
        "Calibration",
        "Worst mistakes",
        "Permutation importance",
    ]
    assert "300 rows of a.csv that training held out" in text
    assert HOSTILE in text
    assert open_report(cli, browser, "m")[0] == ["Quality", "Training"]


@pytest.mark.parametrize(("target", "title"), [("fare,age", "Residuals"), ("alone,rich", "Labels")])
def test_several_targets(cli, browser, target, title):
    passengers()[0].assign(rich=lambda X: X.fare > 20).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--target", target, "--epochs", 3, "-o", "m")
    assert title in open_report(cli, browser, "m", "a.csv")[0]


@pytest.mark.parametrize(("lam", "verdict"), [(0, "It overfits."), (3000, "It underfits.")])
def test_pictures_and_the_verdict(cli, browser, digits, lam, verdict):
    np.savez("a.npz", X=digits[0][::10], y=digits[1][::10])
    cli(
        "train",
        "a.npz",
        "--recipe",
        "classic",
        "--pixel-order",
        "columns",
        "--lambda",
        lam,
        "-o",
        "m",
    )
    titles, text = open_report(cli, browser, "m", "a.npz")
    assert "What the first layer looks for" in titles
    assert verdict in text


def test_importance_finds_the_columns_that_matter():
    X, y = passengers()
    found = fastmlp.permutation_importance(
        fastmlp.Classifier(random_state=0).fit(X, y), *passengers(seed=1)
    )
    assert set(list(found)[:2]) == {"sex", "booked"}
    assert abs(found["port"]) < found["fare"] / 5
