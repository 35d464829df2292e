"""A sweep's trials: each trains one point on one fold, and a journal keeps the results."""

import contextlib
import json
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastmlp.data.dataset import Dataset
from fastmlp.data.digest import digest
from fastmlp.data.splits import Split, splits_of
from fastmlp.errors import DataWarning, check_choice
from fastmlp.files import atomic_write
from fastmlp.model.recipe import Recipe
from fastmlp.model.scoring import score
from fastmlp.training import auto, parallel
from fastmlp.training.fit import fit

ROWS = "rows"  # the one thing that can be swept and is not a setting of a recipe
_LOST = "its workers kept dying"
Result = list[float] | str  # the training and validation score, or why the trial failed


@dataclass(eq=False)
class Study:
    """All that the trials share. It goes to each worker once."""

    data: Dataset
    recipe: str | Recipe
    settings: dict[str, Any]
    folds: int | None
    metric: str
    seed: int

    def split(self, fold: int) -> Split:
        """One fold's validation rows."""
        # By time, the earliest period can only be trained on, so there is one period more than folds.
        parts = self.folds + (self.data.times is not None) if self.folds else 5
        return splits_of(self.data, 1 / parts, self.folds or 1, self.seed)[fold]

    def digest(self) -> str:
        """Identifies the data and settings in a journal."""
        data = self.data
        X = [digest(block.X) for block in data.blocks()] if data.is_large else data.X
        others = [array for array in (data.weights, data.groups, data.times) if array is not None]
        others += [auto.VERSION] * (self.recipe == "auto")
        return digest(X, data.y, *list(vars(self).values())[1:], *others)


def _read_journal(path: Path, keys: list[str]) -> dict[str, Result]:
    """The finished trials. A file that holds none of this sweep's is someone's work, and is kept."""
    try:
        done = json.loads(path.read_text())
        if not all(isinstance(r, str) or len(list(map(float, r))) == 2 for r in done.values()):
            raise ValueError
    except ValueError, TypeError, AttributeError:
        raise ValueError(f"{path} is a damaged trials file; delete it to start again") from None
    if done and done.keys().isdisjoint(keys):
        raise ValueError(
            f"{path} is from a sweep with other data or settings, or with an earlier automatic recipe; "
            "delete it, or name another model"
        )
    return done


def _write_journal(path: Path, done: dict[str, Result]) -> None:
    try:
        with atomic_write(path) as file:
            file.write(json.dumps(done).encode())
    except OSError as error:
        warnings.warn(f"{error.strerror}; going on without it", stacklevel=1)


def run_trials(
    study: Study,
    jobs: list[tuple[dict[str, Any], int]],
    journal: Path | None,
    progress: Callable[[str], None],
) -> list[Result]:
    """The result of each job, which is a point's settings and a fold."""
    shared = study.digest() if journal else ""
    keys = [digest(shared, *job) for job in jobs]
    done = _read_journal(journal, keys) if journal and journal.exists() else {}
    waiting = [number for number, key in enumerate(keys) if key not in done]
    progress(f"{len(jobs) - len(waiting)} of {len(jobs)} trials done")
    # Large data is read from its file, which only this machine has.
    place = parallel.locally() if study.data.is_large else contextlib.nullcontext()
    with warnings.catch_warnings(action="ignore", category=DataWarning), place:
        finished = parallel.run_all(_trial, study, [jobs[n] for n in waiting], _LOST)
        for count, (at, result) in enumerate(finished, 1):
            done[keys[waiting[at]]] = result
            if journal:
                _write_journal(journal, done)
            progress(f"{len(jobs) - len(waiting) + count} of {len(jobs)} trials done")
    return [done[key] for key in keys]


def as_fraction(size: float, rows: int) -> float:
    """A value of `ROWS` as a fraction of so many."""
    return size if size <= 1 else size / rows


def subsample(data: Dataset, size: float, seed: int) -> Dataset:
    """So many rows, or up to 1 that fraction: stratified where in memory, and random elsewhere."""
    fraction = as_fraction(size, data.rows)
    if not 0 < fraction <= 1:
        raise ValueError(f"there are {data.rows:,} rows to train on, not {size:g}")
    if fraction == 1:
        return data
    is_kept = np.random.default_rng(seed).random(data.rows) < fraction
    is_kept[data.sampled_rows] = True
    at_random = replace(data, groups=None, times=None)
    is_kept[splits_of(at_random, 1 - fraction, 1, seed)[0].excluded] = False
    return data.take(np.flatnonzero(is_kept))


def _trial(study: Study, point: dict[str, Any], fold: int) -> Result:
    data, settings, split = study.data, study.settings | point, study.split(fold)
    try:
        if not len(split.scored):
            folds = study.folds or 1
            raise ValueError(f"there are too few rows, groups or times for {folds} fold(s)")
        seen = subsample(data.take(split.train_rows(data.rows)), settings.pop(ROWS, 1), study.seed)
        with parallel.locally():
            model = fit(seen, study.recipe, settings, seed=study.seed, whole=data)
        scores = [score(model, rows).scores for rows in (seen.sample(), data.take(split.scored))]
        check_choice("metric", study.metric, scores[0])
        if math.isnan(scores[1][study.metric]):
            raise ValueError("the validation rows are all of one class")
        return [own[study.metric] for own in scores]
    except (ValueError, MemoryError) as error:
        return str(error) or "out of memory"
