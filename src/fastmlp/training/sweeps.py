"""Training over a grid of settings, and scoring the winner on rows that did not choose it."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp.data.dataset import Dataset
from fastmlp.data.splits import hold_out
from fastmlp.errors import check_choice, check_range
from fastmlp.files import PathLike
from fastmlp.model import metrics
from fastmlp.model.recipe import Recipe, Settings
from fastmlp.training.holdout import Outcome, train_on
from fastmlp.training.trials import ROWS, Study, as_fraction, run_trials, subsample

MOST_TRIALS = 10_000
_PARTS = ("training", "validation")


@dataclass
class Point:
    """One combination of settings, with its scores on each fold, or why it failed."""

    settings: dict[str, Any]
    training: list[float] = field(default_factory=list)
    validation: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def label(self) -> str:
        """The settings in words."""
        return ", ".join(f"{title(name)} {show(value)}" for name, value in self.settings.items())

    def mean(self, rows: str) -> float:
        """The mean "training" or "validation" score, or NaN if it failed."""
        return math.nan if self.error else float(np.mean(getattr(self, rows)))


@dataclass
class Sweep:
    """All the points, the best one, and its model after training again on every fold."""

    metric: str
    points: list[Point]
    best: Point
    outcome: Outcome
    rows: int  # that a trial can train on

    def value(self, point: Point, setting: str) -> Any:
        """A point's setting, with rows as a fraction."""
        value = point.settings[setting]
        return as_fraction(value, self.rows) if setting == ROWS else value

    @property
    def ties(self) -> list[Point]:
        """The other points whose validation score equals the winner's."""
        best = self.best.mean("validation")
        others = (point for point in self.points if point is not self.best)
        return [point for point in others if math.isclose(point.mean("validation"), best)]

    def table(self) -> list[list[str]]:
        """The scores, as text under a row of headings. `notes` says why trials failed."""
        metric, ties = metrics.METRICS[self.metric].title, set(map(id, self.ties))
        rows = [[*map(title, self.best.settings), f"training {metric}", f"validation {metric}", ""]]
        for point in self.points:
            scores = [metrics.show_score(self.metric, point.mean(part)) for part in _PARTS]
            mark = "best" if point is self.best else "tie" if id(point) in ties else ""
            result = ["", "", "failed"] if point.error else [*scores, mark]
            rows.append([*map(show, point.settings.values()), *result])
        return rows

    def notes(self) -> list[str]:
        """Sentences on ties and on failed trials."""
        failed: dict[str, list[str]] = {}
        for point in self.points:
            if point.error:
                failed.setdefault(point.error, []).append(point.label)
        notes = []
        if ties := self.ties:
            among = "those with the most rows" if ROWS in self.best.settings else "them"
            tie = f"{len(ties) + 1} settings tie for the best score."
            notes.append(f"{tie} The winner is the first of {among}.")
        for error, labels in failed.items():
            if len(labels) > 1:
                notes.append(f"{len(labels)} failed, such as {labels[0]}: {error}")
            else:
                notes.append(f"The trial of {labels[0]} failed: {error}")
        return notes

    def as_dict(self) -> dict[str, Any]:
        """The result as plain data."""
        trials = [
            {"settings": p.settings, **{part: p.mean(part) for part in _PARTS}, "error": p.error}
            for p in self.points
        ]
        return {
            "metric": self.metric,
            "trials": trials,
            "best": self.best.settings,
            "ties": [point.settings for point in self.ties],
            **self.outcome.as_dict(),
        }


def title(setting: str) -> str:
    """A setting's name as people write it."""
    return {"lam": "lambda", "hidden": "hidden layers"}.get(setting, setting.replace("_", " "))


def show(value: Any) -> str:
    """A setting's value as the command line writes it."""
    if isinstance(value, tuple | list):
        return ",".join(map(str, value)) or "0"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def sweep(
    data: Dataset,
    grid: Mapping[str, Sequence[Any]],
    recipe: str | Recipe = "auto",
    settings: Settings | None = None,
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
            learning curve: its values are numbers of training rows, or up to 1, fractions of them.
        folds: Cross-validate with so many folds, in place of one validation split.
        holdout: The fraction of rows kept from the whole sweep, on which the winner is scored.
        metric: What points are compared by. By default "accuracy", or "rmse" for regression.
        journal: A file that keeps finished trials. The same sweep started again skips them.
    """
    choices = metrics.FOR_NUMBERS if data.task == "regress" else metrics.FOR_CLASSES
    metric = metric or choices[0]
    check_choice("metric", metric, choices)
    if folds is not None:
        check_range("the number of folds", folds, 2)
    trials = math.prod(map(len, grid.values())) * (folds or 1)
    check_range("the number of trials", trials, 1, MOST_TRIALS + 1)
    combinations = itertools.product(*grid.values())
    points = [Point(dict(zip(grid, values, strict=True))) for values in combinations]
    data = data.with_sample(seed)
    split = hold_out(data, holdout, seed)
    if not len(split.scored):
        raise ValueError("a sweep needs held-out rows to score its winner on")
    seen = data.take(split.train_rows(data.rows))
    study = Study(seen, recipe, dict(settings or {}), folds, metric, seed)
    jobs = [(point.settings, fold) for point in points for fold in range(folds or 1)]
    results = run_trials(study, jobs, Path(journal) if journal else None, progress)
    for number, result in enumerate(results):
        point = points[number // (folds or 1)]
        if isinstance(result, str):
            point.error = result
        else:
            point.training.append(result[0])
            point.validation.append(result[1])
    if not (working := [point for point in points if not point.error]):
        raise ValueError(f"every trial failed: {points[0].error}")

    rows = study.data.rows - len(study.split(0).excluded)

    def merit(point: Point) -> tuple[float, float]:
        mean = float(f"{point.mean('validation'):.10g}")
        return metrics.METRICS[metric].sign * mean, as_fraction(point.settings.get(ROWS, 1), rows)

    best = max(working, key=merit)
    progress("training the winner")
    chosen = study.settings | best.settings
    select = partial(subsample, size=chosen.pop(ROWS, 1), seed=seed)
    outcome = train_on(data, recipe, chosen, holdout=holdout, seed=seed, select=select)
    return Sweep(metric, points, best, outcome, rows)
