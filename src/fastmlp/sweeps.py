"""Training over a grid of settings, and scoring the winner on rows that did not choose it."""

import contextlib
import itertools
import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp import metrics, workflow
from fastmlp.data.dataset import Dataset
from fastmlp.errors import DataWarning, check_choice, check_range
from fastmlp.files import PathLike, atomic_write
from fastmlp.training import parallel
from fastmlp.training.checkpoints import digest
from fastmlp.training.fit import fit
from fastmlp.training.recipe import Recipe

MOST_TRIALS = 10_000
ROWS = "rows"  # the one thing that can be swept and is not a setting of a recipe


@dataclass
class Point:
    """One combination of settings, with its scores on each fold, or why it failed."""

    settings: dict[str, Any]
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    error: str | None = None

    def mean(self, rows: str) -> float:
        """The mean "training" or "validation" score, or NaN if it failed."""
        return math.nan if self.error else float(np.mean(getattr(self, rows)))


@dataclass
class Sweep:
    """All the points, the best one, and its model after training again on every fold."""

    metric: str
    points: list[Point]
    best: Point
    outcome: workflow.Outcome

    def table(self) -> list[list[str]]:
        """The scores, as text under a row of headings."""
        rows = [
            [
                *map(show, p.settings.values()),
                *(
                    ("", "", f"failed: {p.error}")
                    if p.error
                    else (
                        f"{p.mean('training'):.5g}",
                        f"{p.mean('validation'):.5g}",
                        "best" * (p is self.best),
                    )
                ),
            ]
            for p in self.points
        ]
        names = ["lambda" if name == "lam" else name for name in self.best.settings]
        return [[*names, f"training {self.metric}", f"validation {self.metric}", ""], *rows]

    def as_dict(self) -> dict[str, Any]:
        """The result as plain data."""
        trials = [
            {
                "settings": p.settings,
                "training": p.mean("training"),
                "validation": p.mean("validation"),
                "error": p.error,
            }
            for p in self.points
        ]
        return {
            "metric": self.metric,
            "trials": trials,
            "best": self.best.settings,
            **self.outcome.as_dict(),
        }


def show(value: Any) -> str:
    """A setting's value as the command line writes it."""
    return (
        ",".join(map(str, value))
        if isinstance(value, tuple | list)
        else f"{value:g}"
        if isinstance(value, float)
        else str(value)
    )


def sweep(
    data: Dataset,
    grid: Mapping[str, Sequence[Any]],
    recipe: str | Recipe = "auto",
    settings: Mapping[str, Any] | None = None,
    *,
    folds: int | None = None,
    holdout: float | None = None,
    metric: str | None = None,
    seed: int = 0,
    journal: PathLike | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Sweep:
    """Try every combination in `grid`, in parallel through joblib.

    Args:
        grid: Values for fields of a `Recipe`, such as `{"lam": [0, 1, 10]}`. The key "rows" gives a
            learning curve: its values are numbers of training rows, or up to 1, shares of them.
        folds: Cross-validate with so many folds, in place of one validation split.
        holdout: The share of rows kept from the whole sweep, on which the winner is scored.
        metric: What points are compared by. By default "accuracy", or "rmse" for regression.
        journal: A file that keeps finished trials. The same sweep started again skips them.
    """
    table = metrics.FOR_NUMBERS if data.task == "regress" else metrics.FOR_CLASSES
    metric = metric or next(iter(table))
    check_choice("metric", metric, table)
    if folds is not None:
        check_range("the number of folds", folds, 2)
    check_range(
        "the number of trials",
        math.prod(map(len, grid.values())) * (folds or 1),
        1,
        MOST_TRIALS + 1,
    )
    points = [
        Point(dict(zip(grid, values, strict=True))) for values in itertools.product(*grid.values())
    ]
    data = data.with_sample(seed)
    kept, aside = workflow.split(data, holdout, seed)
    if not len(aside):
        raise ValueError("a sweep needs held-out rows to score its winner on")
    study = _Study(data.take(kept), recipe, dict(settings or {}), folds, metric, seed)
    jobs = [(point.settings, fold) for point in points for fold in range(folds or 1)]
    results = _run(study, jobs, journal and Path(journal), progress)
    for number, result in enumerate(results):
        point = points[number // (folds or 1)]
        if isinstance(result, str):
            point.error = result
        else:
            point.training.append(result[0])
            point.validation.append(result[1])
    if not (working := [point for point in points if not point.error]):
        raise ValueError(f"every trial failed: {points[0].error}")
    best = max(working, key=lambda point: table[metric].sign * point.mean("validation"))
    progress("training the winner")
    chosen = {name: value for name, value in best.settings.items() if name != ROWS}
    outcome = workflow.train_on(data, recipe, study.settings | chosen, holdout=holdout, seed=seed)
    return Sweep(metric, points, best, outcome)


@dataclass(eq=False)
class _Study:
    """All that the trials share. It goes to each worker once."""

    data: Dataset
    recipe: str | Recipe
    settings: dict[str, Any]
    folds: int | None
    metric: str
    seed: int

    def digest(self) -> str:
        data = self.data
        X = [digest(block.X) for block in data.blocks()] if data.is_large else data.X
        weights = () if data.weights is None else (data.weights,)
        return digest(X, data.y, *list(vars(self).values())[1:], *weights)


def _read_journal(path: Path, keys: list[str]) -> dict[str, Any]:
    """The finished trials. A file that holds none of this sweep's is someone's work, and is kept."""
    try:
        done = json.loads(path.read_text())
        if not all(isinstance(r, str) or len(list(map(float, r))) == 2 for r in done.values()):
            raise ValueError
    except (ValueError, TypeError, AttributeError):
        raise ValueError(f"{path} is a damaged trials file; delete it to start again") from None
    if done and done.keys().isdisjoint(keys):
        raise ValueError(
            f"{path} is from a sweep with other data or settings; delete it, or name another model"
        )
    return done


def _run(
    study: _Study, jobs: list[tuple[Any, int]], journal: Any, progress: Callable[[str], None]
) -> list[Any]:
    shared = study.digest() if journal else ""
    keys = [digest(shared, *job) for job in jobs]
    done = _read_journal(journal, keys) if journal and journal.exists() else {}
    waiting = [number for number, key in enumerate(keys) if key not in done]
    progress(f"{len(jobs) - len(waiting)} of {len(jobs)} trials done")
    place = (
        parallel.locally() if study.data.is_large else contextlib.nullcontext()
    )  # as its file is
    with warnings.catch_warnings(action="ignore", category=DataWarning), place:
        for count, (at, result) in enumerate(
            parallel.run_all(_trial, study, [jobs[n] for n in waiting], "its workers kept dying"), 1
        ):
            done[keys[waiting[at]]] = result
            if journal:
                with atomic_write(journal) as file:
                    file.write(json.dumps(done).encode())
            progress(f"{len(jobs) - len(waiting) + count} of {len(jobs)} trials done")
    return [done[key] for key in keys]


def _subsample(data: Dataset, fraction: float, seed: int) -> Dataset:
    """A stratified fraction of the rows that are in memory, and a random one of any others."""
    is_kept = np.random.default_rng(seed).random(data.rows) < fraction
    is_kept[data.sampled_rows] = True
    is_kept[workflow.split(data, 1 - fraction, seed)[1]] = False
    return data.take(np.flatnonzero(is_kept))


def _trial(study: _Study, point: dict[str, Any], fold: int) -> list[float] | str:
    """The training and validation score of one point on one fold, or why there are none."""
    data, settings = study.data, study.settings | point
    splits = workflow.cross_validation(data, 1 / (study.folds or 5), study.folds or 1, study.seed)
    rows, aside = splits[fold]
    try:
        seen = data.take(rows)
        if (size := settings.pop(ROWS, 1)) != 1:
            share = size if size < 1 else size / seen.rows
            if not 0 < share <= 1:
                raise ValueError(f"there are {seen.rows:,} rows to train on, not {size:g}")
            seen = _subsample(seen, share, study.seed)
        with parallel.locally():
            model = fit(seen, study.recipe, settings, seed=study.seed)
        return [
            workflow.score(model, part, warn=False).scores[study.metric]
            for part in (seen.sample(), data.take(aside))
        ]
    except (ValueError, MemoryError) as error:
        return str(error) or "out of memory"
