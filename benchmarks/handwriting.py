"""Distortions, the digit model and the reader.

python benchmarks/handwriting.py mnist|record|writers|reader
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import fastmlp
from timing import DATA, command, race, seconds, verdict
from workloads import MNIST, images

sys.path.append(str(Path(__file__).parents[1] / "scripts"))
import build_digit_model

HANDWRITING = DATA / "handwriting"
SCANS = sorted(HANDWRITING.glob("scans/*/*.png"))


def on_mnist(model, goal, limit=None):
    (X, y), test = images(MNIST, "train"), images(MNIST, "t10k")
    took = seconds(lambda: model.fit(X.reshape(-1, 28, 28), y))
    verdict("MNIST test accuracy", 100 * model.score(*test), "%", goal)
    verdict("  training time", took, " s", at_most=limit)


def mnist():
    X, y = images(MNIST, "train")
    for hidden in (100,), (256, 256):
        models = {
            a: fastmlp.Classifier(hidden, epochs=6, recipe={"augment": a, "input_dropout": 0})
            for a in (0, 1)
        }
        times = race(
            {a: lambda m=m: m.fit(X.reshape(-1, 28, 28), y) for a, m in models.items()}, rounds=3
        )
        verdict(
            f"Time with distortions over without, {hidden}", times[1] / times[0], "x", at_most=2
        )
    on_mnist(
        fastmlp.Classifier((512, 256), epochs=100, recipe={"augment": 1}, random_state=0), 99.4, 60
    )


def record():
    recipe = {"augment": 1.2, "learning_rate": 0.0015}
    on_mnist(fastmlp.Classifier((1000, 500, 500), epochs=300, recipe=recipe, random_state=0), 99.65)


def share_right(paths, model=None):
    return 100 * np.mean(
        [fastmlp.read_digits(path, model).text == path.parent.name for path in paths]
    )


def writers():
    """The bundled model has seen all twelve, so its recipe is trained again without each third."""
    base, everyone = (
        build_digit_model.mnist(MNIST),
        sorted({path.stem.split("-")[0] for path in SCANS}),
    )
    scores = []
    for unseen in np.array_split(everyone, 3):
        tests = [path for path in SCANS if path.stem.split("-")[0] in unseen]
        model = build_digit_model.train(base, sorted(set(SCANS) - set(tests)))
        scores.append(share_right(tests, model))
    verdict("Pen scans by unseen writers", np.mean(scores), "%", 97, detail=np.round(scores, 1))


def reader():
    verdict(
        "Drawings, from another source",
        share_right(sorted(HANDWRITING.glob("drawings/*/*"))),
        "%",
        96,
    )
    usps = fastmlp.read_data(DATA / "mat/USPS.mat", order="C")
    images, digits = usps.image_shape.upright(usps.X)[::5], (usps.y[::5] - 1).astype(str)
    right = [
        fastmlp.read_digits(image).text == digit
        for image, digit in zip(images, digits, strict=True)
    ]
    verdict("USPS, 16x16 with no margin", 100 * np.mean(right), "%", 96)
    with (
        tempfile.TemporaryDirectory() as folder,
        Image.open(HANDWRITING / "pages/photo_1.jpg") as photo,
    ):
        photo.resize((4000, 3000)).save(f"{folder}/photo.jpg", quality=92)
        verdict(
            "A 12-megapixel photo, whole process",
            command("read", f"{folder}/photo.jpg"),
            " s",
            at_most=1.5,
        )
    verdict(
        "1,000 small images, whole process",
        command("read", *SCANS[:1000], rounds=3),
        " s",
        at_most=4,
    )


if __name__ == "__main__":
    {"mnist": mnist, "record": record, "writers": writers, "reader": reader}[sys.argv[1]]()
