"""Distortions, the reader on pictures made from digits that its model never saw, and the drawing page."""

import http.client
import threading
from importlib import resources
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import fastmlp
from fastmlp.digits.reader import bundled_model
from fastmlp.training import augmentation

with np.load(resources.files("fastmlp.digits") / "mnist_sample.npz") as sample:
    IMAGES, DIGITS = sample["test_images"], sample["test_digits"]
ROWS = "0123456789", "90210", "8675"
TEXT = "\n".join(ROWS)
RANDOM = np.random.default_rng(0)


def page(rows=ROWS):
    """Paper of brightness 1 with rows of digits in dark pen."""
    ink = np.zeros((700, 1000))
    for r, row in enumerate(rows):
        for c, digit in enumerate(row):
            big = ndimage.zoom(IMAGES[200 * int(digit) + 1] / 255, 3, order=1)
            ink[100 + 170 * r + 3 * c :, 60 + 88 * c :][:84, :84] = (2 * big - 0.8).clip(0, 1)
    return 1 - 0.8 * ink


def squared(paper):
    lines = np.zeros(paper.shape)
    lines[::35] = lines[1::35] = lines[:, ::35] = lines[:, 1::35] = 0.25
    return paper * (1 - ndimage.rotate(lines, 2, reshape=False, order=1))


def edged(paper):
    paper = paper.copy()
    paper[:, -14:] = paper[-9:] = 0.05
    return paper


y, x = np.mgrid[:700, :1000]
CONDITIONS = {
    "clean": lambda paper: paper,
    "shadow": lambda paper: (
        paper * (0.9 - 0.0003 * x) * (1 - 0.45 / (1 + np.exp((450 - x - 0.3 * y) / 8)))
    ),
    "squared": squared,
    "dark edge": edged,
    "on a desk": lambda paper: np.pad(paper, 150, constant_values=0.15),
    "two pens": lambda paper: np.where(y > 250, 0.62 + 0.38 * paper, paper),
    "punched": lambda paper: np.where(np.hypot(x - 30, y % 200 - 100) < 16, 0.2, paper),
    "grainy": lambda paper: 0.7 * paper + RANDOM.normal(0, 0.025, paper.shape),
    "chalk": lambda paper: 1.1 - paper,
    "pencil": lambda paper: 0.6 + 0.35 * paper,
}


def grey(values):
    return Image.fromarray((255 * values.clip(0, 1)).astype(np.uint8))


@pytest.mark.parametrize("condition", CONDITIONS)
def test_pages_and_blank_pages(condition):
    assert fastmlp.read_digits(grey(CONDITIONS[condition](page()))).text == TEXT
    assert fastmlp.read_digits(grey(CONDITIONS[condition](page(())))).digits == []


def test_kinds_of_file(cli):
    exif, ink = Image.Exif(), grey(1 - page())
    exif[0x0112] = 6
    grey(page()).resize((4000, 2800)).rotate(90, expand=True).save("turned.jpg", exif=exif)
    grey(page()).save("misnamed.jpg", "PNG")
    Image.fromarray((60000 * page()).astype(np.uint16)).save("deep.png")
    for shade in 0, 255:
        Image.merge("LA", [Image.new("L", ink.size, shade), ink]).save(f"clear{shade}.png")
    results = cli.json(
        "read", "turned.jpg", "misnamed.jpg", "deep.png", "clear0.png", "clear255.png"
    )
    assert [result["text"] for result in results] == [TEXT] * 5
    assert_allclose(
        results[0]["digits"][3]["box"], 4 * np.array(results[1]["digits"][3]["box"]), atol=12
    )


@pytest.mark.parametrize("is_dark", [False, True])
def test_small_crops_with_no_margin(is_dark):
    def read(image):
        tight = Image.fromarray(image).crop(Image.fromarray(image).getbbox())
        tight = np.asarray(tight.resize((max(1, tight.width * 28 // tight.height), 28)))
        return fastmlp.read_digits(255 - tight if is_dark else tight).text

    assert (
        np.mean(
            [
                read(image) == str(digit)
                for image, digit in zip(IMAGES[::5], DIGITS[::5], strict=True)
            ]
        )
        > 0.95
    )


def test_real_pages(data):
    expected = {
        "own_0.png": "0",
        "own_3.png": "3",
        "photo_1.jpg": "05221859",
        "test_2.png": "0123456789\n0137486952",
        "5_A4.bmp": "64193796\n52306\n12307468\n0755",
    }
    assert {
        name: fastmlp.read_digits(data / "handwriting/pages" / name).text for name in expected
    } == expected


def test_doubtful_marks_are_flagged():
    paper = page(["3"])
    paper[110:170, 300:350] = 0.2
    paper[100:184, 500:668] = np.hstack([page(["0"])[100:184, 60:144]] * 2)
    paper[140:144, 540:630] = 0.2
    assert [bool(digit.doubt) for digit in fastmlp.read_digits(grey(paper)).digits] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("kind", ["thetas", "dark on white"])
def test_ones_own_model(digits, kind):
    X, labels = digits
    if kind == "thetas":
        model = fastmlp.Network([400, 25, 10])
        fastmlp.train(model, X, np.eye(10)[labels - 1], lam=1)
    else:
        stack = 255 - 255 * X.reshape(-1, 20, 20).transpose(0, 2, 1)[:, 2:-2, 2:-2].clip(0, 1)
        model = fastmlp.Classifier(epochs=8, random_state=0).fit(stack, labels % 10)
    right = [
        fastmlp.read_digits(image, model).text == str(d)
        for image, d in zip(IMAGES[::10], DIGITS[::10], strict=True)
    ]
    assert np.mean(right) > 0.85


def test_the_command_annotates_and_survives_a_bad_file(cli):
    grey(page()).save("a.png"), grey(page(())).save("blank.png"), Path("bad.png").write_text("no")
    assert cli("read", "a.png", "--annotate", "seen.png") == TEXT + "\n"
    with Image.open("seen.png") as seen:
        assert seen.width > 1200
    result = cli.run("read", "bad.png", "blank.png", "a.png")
    assert result.code == 1
    assert "a.png: 0123456789 90210 8675" in result.out
    assert "bad.png is not a readable image" in result.err
    assert "blank.png: no digits found" in result.err
    assert "also an input" in cli.error("read", "a.png", "--annotate", "a.png")


def test_the_bundled_model():
    assert (resources.files("fastmlp.digits") / "digits.safetensors").stat().st_size < 3e6
    assert fastmlp.evaluate(bundled_model(), IMAGES, DIGITS).accuracy > 0.985


def test_distortions_are_seeded_and_the_same_on_any_threads():
    with fastmlp.use_threads(1):
        first = fastmlp.distort(IMAGES, seed=1)
    with fastmlp.use_threads(3):
        assert_array_equal(fastmlp.distort(IMAGES, seed=1), first)
    assert (fastmlp.distort(IMAGES, seed=2) != first).any(axis=(1, 2)).all()
    assert_allclose(fastmlp.distort(IMAGES[:, 3:20] / 255, 0), IMAGES[:, 3:20] / 255, atol=0.005)
    assert fastmlp.evaluate(bundled_model(), first, DIGITS).accuracy > 0.97


def test_a_shift_is_scipys_bilinear_one(monkeypatch):
    monkeypatch.setattr(
        augmentation, "_AMOUNTS", dict.fromkeys(augmentation._AMOUNTS, 0.0) | {"shift": 0.1}
    )
    image = np.pad(IMAGES[700], ((4, 4), (9, 6)))
    moved = fastmlp.distort(image[None])[0]
    shift = np.subtract(ndimage.center_of_mass(moved), ndimage.center_of_mass(image))
    assert abs(shift).max() > 0.3
    assert_allclose(moved, ndimage.shift(image * 1.0, shift, order=1), atol=2)


def test_distortions_help_on_few_pictures(cli, digits):
    np.savez("few.npz", X=digits[0][::10], y=digits[1][::10])
    accuracies = []
    for options in [], ["--augment"]:
        cli(
            "train",
            "few.npz",
            "--pixel-order",
            "columns",
            "--holdout",
            0,
            "--ensemble",
            1,
            *options,
            "-o",
            "m",
        )
        accuracies.append(
            fastmlp.evaluate(fastmlp.load("m"), *fastmlp.load_digits("test")).accuracy
        )
    assert accuracies[1] > accuracies[0] + 0.02
    with pytest.raises(ValueError, match="distortions need images"):
        fastmlp.Classifier(recipe={"augment": 1}).fit(digits[0][:, 100:110], digits[1])


@pytest.fixture
def server():
    with fastmlp.DrawingServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.shutdown()


def test_drawing_in_a_browser(server, browser):
    from playwright.sync_api import expect

    browser.goto(server.url)
    box = browser.locator("#pad").bounding_box()
    circle = [(140 + 55 * np.sin(t), 140 - 90 * np.cos(t)) for t in np.linspace(0, 6.4, 24)]
    for digit, points in ("7", [(70, 60), (210, 60), (120, 240)]), ("0", circle):
        browser.mouse.move(box["x"] + points[0][0], box["y"] + points[0][1])
        browser.mouse.down()
        for across, down in points:
            browser.mouse.move(box["x"] + across, box["y"] + down, steps=3)
        expect(browser.locator("#answer")).to_have_text(digit)  # before the pen is lifted
        browser.mouse.up()
        assert (browser.locator("progress").count(), browser.locator("#hidden canvas").count()) == (
            10,
            2,
        )
        browser.click("#clear")
        expect(browser.locator("#answer")).to_have_text("")


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/", {}, 200),
        ("GET", "/../server.py", {}, 404),
        ("GET", "/", {"Host": "other.example"}, 403),
        ("POST", "/read", {"Origin": "http://other.example"}, 403),
        ("POST", "/read", {"Content-Length": "999999999"}, 400),
        ("PUT", "/read", {}, 501),
    ],
)
def test_the_server_serves_nothing_else(server, method, path, headers, status):
    connection = http.client.HTTPConnection(*server.server_address, timeout=5)
    connection.request(method, path, headers=headers)
    assert (server.server_address[0], connection.getresponse().status) == ("127.0.0.1", status)
    connection.close()
