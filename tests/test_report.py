from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastmlp
from fastmlp.report.style import distinct
from fastmlp.report.sweep_page import sweep_plots
from helpers import passengers

HOSTILE = "<script>alert(1)</script> $x^2$ 猫 قطة " + "long" * 30


CUT_OFF = """() => [...document.querySelectorAll('td, th, img, figcaption, p')]
    .filter(e => e.getBoundingClientRect().right > innerWidth || e.scrollWidth > e.clientWidth + 1)
    .filter(e => e.offsetParent).map(e => e.outerHTML.slice(0, 80))"""


def check_nothing_is_cut_off(browser):
    for width, media in (390, "screen"), (718, "print"), (1200, "screen"):
        browser.set_viewport_size({"width": width, "height": 800})
        browser.emulate_media(media=media)
        assert browser.evaluate(CUT_OFF) == []


def open_report(cli, browser, *arguments):
    cli("report", *arguments, "-o", "page.html")
    browser.goto(Path("page.html").resolve().as_uri())
    assert all(
        browser.eval_on_selector_all("img", "all => all.map(image => image.naturalWidth > 50)")
    )
    assert not browser.evaluate("document.scripts.length")
    check_nothing_is_cut_off(browser)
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
        "Partial dependence",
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
    assert set(list(found)[:5]) == {"sex", "booked", "age", "fare", "alone"}
    assert next(iter(found)) == "sex"
    assert abs(found["port"]) < found["fare"] / 5


def test_shortened_names_stay_distinct():
    names = [
        f"{'a long start ' * 3}{middle}{' and a long end' * 3}"
        for middle in ("x1", "x2", "y", "y ")
    ]
    for most in 10, 24:
        shown = distinct([*names, "short"], most)
        assert len(set(shown)) == 5
        assert "x1" in shown[0] and max(map(len, shown)) <= most


def test_ids_and_prices_keep_their_digits(cli, browser):
    orders = 20_246_900 + np.arange(100) * 7 % 100
    pd.DataFrame({"order": orders, "price": orders * 3.0 + 0.25}).to_csv("a.csv", index=False)
    cli("train", "a.csv", "--target", "price", "--epochs", 2, "-o", "m")
    text = open_report(cli, browser, "m", "a.csv")[1]
    assert "order = 202469" in text
    assert "e+0" not in text
    assert "Lower is better." in text


def test_the_sweeps_page(cli, browser):
    X, y = passengers(200)
    X.drop(columns="booked").assign(label=y).to_csv("a.csv", index=False)
    shapes = "8/16/64,64/32,32,32/128,64,32/16,16,16,16/100,100/4"
    options = (
        f"--hidden {shapes} --learning-rate 0.1,1e30,0.01 --dropout 0,0.1 --epochs 2 --ensemble 1"
    )
    cli("sweep", "a.csv", *options.split(), "-o", "s")
    browser.goto(Path("s.html").resolve().as_uri())
    check_nothing_is_cut_off(browser)
    assert browser.inner_text("tr.marked").endswith("best")
    assert "16 failed" in browser.inner_text("ul")


def test_a_sweeps_curves_are_sorted_marked_and_legible(digits):
    data = fastmlp.Dataset.from_arrays(digits[0][::25], digits[1][::25], "classify")
    shapes = [(8,), (16,), (16, 16), (32, 32, 32), (24, 24, 12), (16, 16, 16, 16), (10, 100), (4,)]
    result = fastmlp.sweep(
        data, {"lam": [1.0, 0.0, 0.1], "hidden": shapes}, "classic", {"epochs": 2}
    )
    by_lambda, by_shape = (figure.axes[0] for figure in sweep_plots(result).values())
    assert [label.get_text() for label in by_lambda.get_xticklabels()] == ["0", "0.1", "1"]
    assert by_lambda.lines[2].get_xdata() == [[0, 0.1, 1].index(result.best.settings["lam"])]
    assert all(label.get_rotation() > 45 for label in by_shape.get_xticklabels())
