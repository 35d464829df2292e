"""Training over a grid of settings, and scoring the winner on rows that did not choose it."""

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
from fastmlp.errors import DataWarning, check_choice, check_range
from fastmlp.files import PathLike, atomic_write
from fastmlp.formats.dataset import Dataset
from fastmlp.training import parallel
from fastmlp.training.checkpoints import digest
from fastmlp.training.recipe import Recipe
from fastmlp.training.split import folds as cut_folds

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


def _run(
    study: _Study, jobs: list[tuple[Any, int]], journal: Any, progress: Callable[[str], None]
) -> list[Any]:
    done: dict[str, Any] = json.loads(journal.read_text()) if journal and journal.exists() else {}
    shared = digest(study.data.X, study.data.y, *list(vars(study).values())[1:]) if journal else ""
    keys = [digest(shared, *job) for job in jobs]
    waiting = [number for number, key in enumerate(keys) if key not in done]
    progress(f"{len(jobs) - len(waiting)} of {len(jobs)} trials done")
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        for count, (at, result) in enumerate(
            parallel.run_all(_trial, study, [jobs[n] for n in waiting], "its workers kept dying"), 1
        ):
            done[keys[waiting[at]]] = result
            if journal:
                with atomic_write(journal) as file:
                    file.write(json.dumps(done).encode())
            progress(f"{len(jobs) - len(waiting) + count} of {len(jobs)} trials done")
    return [done[key] for key in keys]


def _trial(study: _Study, point: dict[str, Any], fold: int) -> list[float] | str:
    """The training and validation score of one point on one fold, or why there are none."""
    data, settings = study.data, study.settings | point
    rows, aside = cut_folds(
        workflow.groups(data), 1 / (study.folds or 5), study.folds or 1, study.seed
    )[fold]
    try:
        seen = data.take(rows)
        if (size := settings.pop(ROWS, 1)) != 1:
            share = size if size < 1 else size / seen.rows
            if not 0 < share <= 1:
                raise ValueError(f"there are {seen.rows:,} rows to train on, not {size:g}")
            seen = seen.take(workflow.split(seen, 1 - share, study.seed)[0])
        with parallel.locally():
            model = workflow.fit_data(seen, study.recipe, settings, seed=study.seed)
        return [
            workflow.score(model, part, warn=False).scores[study.metric]
            for part in (seen, data.take(aside))
        ]
    except (ValueError, MemoryError) as error:
        return str(error) or "out of memory"
