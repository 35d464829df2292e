"""Training over a grid of settings, and scoring the winner on rows that did not choose it."""

import contextlib
import itertools
import json
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp.data.dataset import Dataset
from fastmlp.data.digest import digest
from fastmlp.data.splits import Split, hold_out, splits_of
from fastmlp.errors import DataWarning, check_choice, check_range
from fastmlp.files import PathLike, atomic_write
from fastmlp.model import metrics
from fastmlp.model.recipe import Recipe, Settings
from fastmlp.model.scoring import score
from fastmlp.training import parallel
from fastmlp.training.fit import fit
from fastmlp.training.holdout import Outcome, train_on

MOST_TRIALS = 10_000
ROWS = "rows"  # the one thing that can be swept and is not a setting of a recipe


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
        return (
            _as_fraction(point.settings[setting], self.rows)
            if setting == ROWS
            else point.settings[setting]
        )

    @property
    def ties(self) -> list[Point]:
        """The other points whose validation score equals the winner's."""
        best = self.best.mean("validation")
        return [
            p
            for p in self.points
            if p is not self.best and math.isclose(p.mean("validation"), best)
        ]

    def table(self) -> list[list[str]]:
        """The scores, as text under a row of headings. `notes` says why trials failed."""
        rows, ties = [], set(map(id, self.ties))
        for point in self.points:
            scores = [
                metrics.show_score(self.metric, point.mean(r)) for r in ("training", "validation")
            ]
            mark = "best" if point is self.best else "tie" if id(point) in ties else ""
            rows.append(
                [
                    *map(show, point.settings.values()),
                    *(("", "", "failed") if point.error else (*scores, mark)),
                ]
            )
        metric = metrics.METRICS[self.metric].title
        return [
            [*map(title, self.best.settings), f"training {metric}", f"validation {metric}", ""],
            *rows,
        ]

    def notes(self) -> list[str]:
        """Sentences on ties and on failed trials."""
        failed: dict[str, list[str]] = {}
        for point in self.points:
            if point.error:
                failed.setdefault(point.error, []).append(point.label)
        notes = [
            f"{len(labels)} failed, such as {labels[0]}: {error}"
            if labels[1:]
            else f"The trial of {labels[0]} failed: {error}"
            for error, labels in failed.items()
        ]
        if ties := self.ties:
            rule = (
                "the first of those with the most rows"
                if ROWS in self.best.settings
                else "the first of them"
            )
            notes.insert(
                0, f"{len(ties) + 1} settings tie for the best score. The winner is {rule}."
            )
        return notes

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
    split = hold_out(data, holdout, seed)
    if not len(split.scored):
        raise ValueError("a sweep needs held-out rows to score its winner on")
    study = _Study(
        data.take(split.train_rows(data.rows)), recipe, dict(settings or {}), folds, metric, seed
    )
    jobs = [(point.settings, fold) for point in points for fold in range(folds or 1)]
    results = _run(study, jobs, Path(journal) if journal else None, progress)
    for number, result in enumerate(results):
        point = points[number // (folds or 1)]
        if isinstance(result, str):
            point.error = result
        else:
            point.training.append(result[0])
            point.validation.append(result[1])
    if not (working := [point for point in points if not point.error]):
        raise ValueError(f"every trial failed: {points[0].error}")

    rows = study.data.rows - len(_split(study, 0).excluded)

    def merit(point: Point) -> tuple[float, float]:
        mean = float(f"{point.mean('validation'):.10g}")
        return metrics.METRICS[metric].sign * mean, _as_fraction(point.settings.get(ROWS, 1), rows)

    best = max(working, key=merit)
    progress("training the winner")
    chosen = {name: value for name, value in best.settings.items() if name != ROWS}
    select = partial(_subsample, size=best.settings.get(ROWS, 1), seed=seed)
    outcome = train_on(
        data, recipe, study.settings | chosen, holdout=holdout, seed=seed, select=select
    )
    return Sweep(metric, points, best, outcome, rows)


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
        others = [array for array in (data.weights, data.groups, data.times) if array is not None]
        return digest(X, data.y, *list(vars(self).values())[1:], *others)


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


def _write_journal(path: Path, done: dict[str, Any]) -> None:
    try:
        with atomic_write(path) as file:
            file.write(json.dumps(done).encode())
    except OSError as error:
        warnings.warn(f"{error.strerror}; going on without it", stacklevel=1)


def _run(
    study: _Study,
    jobs: list[tuple[Any, int]],
    journal: Path | None,
    progress: Callable[[str], None],
) -> list[Any]:
    shared = study.digest() if journal else ""
    keys = [digest(shared, *job) for job in jobs]
    done = _read_journal(journal, keys) if journal and journal.exists() else {}
    waiting = [number for number, key in enumerate(keys) if key not in done]
    progress(f"{len(jobs) - len(waiting)} of {len(jobs)} trials done")
    # Large data is read from its file, which only this machine has.
    place = parallel.locally() if study.data.is_large else contextlib.nullcontext()
    with warnings.catch_warnings(action="ignore", category=DataWarning), place:
        for count, (at, result) in enumerate(
            parallel.run_all(_trial, study, [jobs[n] for n in waiting], "its workers kept dying"), 1
        ):
            done[keys[waiting[at]]] = result
            if journal:
                _write_journal(journal, done)
            progress(f"{len(jobs) - len(waiting) + count} of {len(jobs)} trials done")
    return [done[key] for key in keys]


def _as_fraction(size: float, rows: int) -> float:
    return size if size <= 1 else size / rows


def _split(study: _Study, fold: int) -> Split:
    # By time, the earliest period can only be trained on, so there is one period more than folds.
    parts = study.folds + (study.data.times is not None) if study.folds else 5
    return splits_of(study.data, 1 / parts, study.folds or 1, study.seed)[fold]


def _subsample(data: Dataset, size: float, seed: int) -> Dataset:
    """So many rows, or up to 1 that fraction: stratified where in memory, and random elsewhere."""
    fraction = _as_fraction(size, data.rows)
    if not 0 < fraction <= 1:
        raise ValueError(f"there are {data.rows:,} rows to train on, not {size:g}")
    if fraction == 1:
        return data
    is_kept = np.random.default_rng(seed).random(data.rows) < fraction
    is_kept[data.sampled_rows] = True
    at_random = replace(data, groups=None, times=None)
    is_kept[splits_of(at_random, 1 - fraction, 1, seed)[0].excluded] = False
    return data.take(np.flatnonzero(is_kept))


def _trial(study: _Study, point: dict[str, Any], fold: int) -> list[float] | str:
    """The training and validation score of one point on one fold, or why there are none."""
    data, settings, split = study.data, study.settings | point, _split(study, fold)
    try:
        if not len(split.scored):
            raise ValueError(
                f"there are too few rows, groups or times for {study.folds or 1} fold(s)"
            )
        seen = _subsample(data.take(split.train_rows(data.rows)), settings.pop(ROWS, 1), study.seed)
        with parallel.locally():
            model = fit(seen, study.recipe, settings, seed=study.seed, whole=data)
        scores = [score(model, rows).scores for rows in (seen.sample(), data.take(split.scored))]
        check_choice("metric", study.metric, scores[0])
        if math.isnan(scores[1][study.metric]):
            raise ValueError("the validation rows are all of one class")
        return [own[study.metric] for own in scores]
    except (ValueError, MemoryError) as error:
        return str(error) or "out of memory"
