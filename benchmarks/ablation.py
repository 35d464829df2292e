"""What each part of the automatic recipe is worth: take it away, and see what changes.

    python benchmarks/ablation.py tables|images

No test split is used. Medium tables are scored on a fifth of their training rows, and the small
TUNING ones on one fold. Images are scored on the last 10,000 training images, as the mean of five seeds.
Each figure is the variant's error over the recipe's own, so above 1 means that the part pays.
"""

import contextlib
import functools
import sys
from unittest.mock import patch

import numpy as np

import fastmlp
import table_sets
import tables
from fastmlp.encoding import knots, statistics
from fastmlp.training import auto
from timing import geometric_mean
from workloads import FASHION, MNIST, images

MEDIUM = "satimage cpu_act heloc bank_churn elevators magic kc_houses amazon_access lecture_ratings"
# Changes to the recipe's fields, or to the constants behind the parts that have none.
TABLE_VARIANTS = {
    "another seed": {},
    "one-hot and piecewise-linear inputs": {"embedding": 0, "bins": 16},
    "no knots": {"bins": 1, "steps": 0},
    "no steps": {"steps": 0},
    "no spikes": patch.object(knots, "_MOST_SPIKES", 0),
    "one learning rate": {"embedding_rate": 1.0},
    "no target statistics": {"statistics": False},
    "no pairs": patch.object(statistics, "_MOST_PAIRS", 0),
    "a row for every category": {"min_count": 1},
    "nine networks of one kind": {"ensemble": 9},
    "no linear model": patch.object(auto, "_linear_models", lambda *_: []),
    "no adapting": {"adapt": False},
    "no label smoothing": {"label_smoothing": 0.0},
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


def on_tables(changes, seed=0):
    """The errors on the medium tables, and the log losses or RMSEs on the small ones."""
    is_recipe = isinstance(changes, dict)
    settings = {"recipe": changes if is_recipe else "auto", "random_state": seed}
    with contextlib.nullcontext() if is_recipe else changes:
        medium = [tables.run(name, True, **settings)[0] for name in MEDIUM.split()]
        make = functools.partial(tables.ours, **settings)
        small = np.array([table_sets.cross_validate(name, make, 1) for name in table_sets.TUNING])
    return np.array(medium), np.where(np.isnan(small[:, 1]), small[:, 0], small[:, 1])


def table_parts():
    base = on_tables({})
    print(f"{'':<40}{'medium':>8}{'worst':>8}{'small':>8}{'worst':>8}")
    for what, changes in TABLE_VARIANTS.items():
        found = on_tables(changes, seed=int(changes == {}))
        ratios = [own / usual for own, usual in zip(found, base, strict=True)]
        figures = "".join(f"{geometric_mean(r):>8.3f}{r.max():>8.2f}" for r in ratios)
        print(f"{what:<40}{figures}", flush=True)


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
    {"tables": table_parts, "images": image_sets}[sys.argv[1]]()
