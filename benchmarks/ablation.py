"""What each part of the automatic recipe is worth: take it away, and see what changes.

    python benchmarks/ablation.py tables|images

Tables are the TUNING ones. Images are scored on the last 10,000 training images, never on a test
split, as the mean of five seeds.
Each figure is the variant's error over the recipe's own, so above 1 means that the part pays.
"""

import sys
import warnings

import numpy as np
from joblib import Parallel, delayed

import fastmlp
import table_sets
from timing import geometric_mean
from workloads import FASHION, MNIST, images

TABLE_VARIANTS = {
    "no piecewise-linear encoding": {"bins": 0},
    "no steps": {"steps": 0},
    "one network": {"ensemble": 1},
    "no validation or best epoch": {"validation_fraction": 0.0},
    "no label smoothing": {"label_smoothing": 0.0},
    "no calibration": {"calibrate": False},
    "no dropout": {"dropout": 0.0},
    "no weight decay": {"weight_decay": 0.0},
    "constant rate": {"schedule": "constant"},
    "beta2 0.999": {"beta2": 0.999},
    "20 epochs": {"epochs": 20},
    "one hidden layer": {"hidden": (128,)},
}
IMAGE_VARIANTS = {
    "float32": {"autocast": False},
    "ReLU": {"activation": "relu"},
    "momentum 0.9": {"momentum": 0.9},
    "20 epochs": {"epochs": 20},
    "no input dropout": {"input_dropout": 0.0},
    "no weight decay": {"weight_decay": 0.0},
    "no label smoothing": {"label_smoothing": 0.0},
    "constant rate": {"schedule": "constant"},
}


def on_table(name, changes):
    warnings.simplefilter("ignore", fastmlp.DataWarning)
    kinds = {"classify": fastmlp.Classifier, "regress": fastmlp.Regressor}
    return table_sets.cross_validate(
        name, lambda task: kinds[task](recipe=changes, random_state=0), 2
    )


def tables():
    def run(changes):
        return np.array(
            Parallel(-1)(delayed(on_table)(name, changes) for name in table_sets.TUNING)
        )

    base = run({})
    is_classes = np.isfinite(base[:, 1])
    print(f"{'':<30}{'error rate':>12}{'log loss':>12}{'RMSE':>12}")
    for what, changes in TABLE_VARIANTS.items():
        ratios = run(changes) / base
        parts = ratios[is_classes, 0], ratios[is_classes, 1], ratios[~is_classes, 0]
        print(
            f"{what:<30}" + "".join(f"{geometric_mean(part):>12.3f}" for part in parts), flush=True
        )


def image_sets():
    sets = [images(folder, "train") for folder in (MNIST, FASHION)]

    def error(X, y, changes, seed):
        model = fastmlp.Classifier(recipe=changes, random_state=seed).fit(X[:50_000], y[:50_000])
        return 1 - model.score(X[50_000:], y[50_000:])

    def run(changes):
        return np.mean(
            [[error(*data, changes, seed) for data in sets] for seed in range(5)], axis=0
        )

    base = run({})
    print(f"{'':<30}{'MNIST':>12}{'Fashion':>12}")
    for what, changes in IMAGE_VARIANTS.items():
        print(
            f"{what:<30}" + "".join(f"{ratio:>12.3f}" for ratio in run(changes) / base), flush=True
        )


if __name__ == "__main__":
    {"tables": tables, "images": image_sets}[sys.argv[1]]()
