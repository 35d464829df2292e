"""Training with rows held out, and scoring on them: what `fastmlp train` does."""

import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from fastmlp.arrays import Array, Features
from fastmlp.data.dataset import Dataset
from fastmlp.data.digest import digest
from fastmlp.data.schema import Temporal
from fastmlp.data.sketch import Hashes, Sketch
from fastmlp.data.splits import hold_out, splits_of, usual_fraction
from fastmlp.errors import DataWarning, PoorFitWarning
from fastmlp.model.description import describe_columns
from fastmlp.model.evaluation import Evaluation
from fastmlp.model.metadata import HeldOut, Quality
from fastmlp.model.model import Model
from fastmlp.model.recipe import Recipe, Settings
from fastmlp.model.scoring import is_useless, quantile_loss, score
from fastmlp.training.continuing import ADVICE, SEEN, is_seen
from fastmlp.training.fit import fit
from fastmlp.training.summary import describe

_MOST_SCORED = 100_000  # training rows
_LEAST_DATED = 50  # rows, for a score on the latest of them


@dataclass
class Outcome:
    """A model with its scores on training rows, whose cost includes regularisation, and on others.

    Attributes:
        latest: If the data has dates and was split at random, the scores on its latest rows, of
            another model that was trained on the earlier ones. `latest_by` is the column.
    """

    model: Model
    training: Evaluation
    held_out: Evaluation | None = None
    latest: Evaluation | None = None
    latest_by: str | int | None = None

    def as_dict(self) -> dict[str, Any]:
        """The scores and the settings, as plain data."""
        return {
            "training": self.training.as_dict(),
            "held_out": self.held_out and self.held_out.as_dict(),
            "latest": self.latest and {"column": self.latest_by, **self.latest.as_dict()},
            "recipe": asdict(self.model.recipe),
            "columns": describe_columns(self.model),
            "left_out": self.model.left_out,
            "stop_reason": self.model.histories[0].stop_reason,
        }


def train_on(
    data: Dataset,
    recipe: str | Recipe = "auto",
    settings: Settings | None = None,
    *,
    holdout: float | None = None,
    seed: int = 0,
    announce: Callable[[str], None] | None = None,
    select: Callable[[Dataset], Dataset] = lambda rows: rows,
    **more: Any,
) -> Outcome:
    """Hold some rows out, train on the others, and score both.

    If the data has times, the latest rows are held out, and the model is then trained again on all.

    Args:
        recipe: "auto", "classic" or a `Recipe`. `settings` override some of its fields.
        holdout: The fraction of rows that training never sees. By default a fifth, up to 5,000.
        announce: Given an account of the data and the network, before training starts.
        select: Chooses among the rows that may be trained on.
        more: `class_weight`, `label_names`, `start`, `callback` or `checkpoints`, as for `fit.fit`.
    """
    data = data.with_sample(seed)
    split = hold_out(data, holdout, seed)
    if (start := more.get("start")) and len(split.scored):
        with (rows := data.sample()).error_context():
            if is_seen(start, *start.encode(rows.table, rows.y, warn=False)):
                raise ValueError(f"{SEEN}, so none can be held out from it; {ADVICE}")
    seen = select(data.take(split.train_rows(data.rows)) if len(split.excluded) else data)
    unseen = data.take(split.scored)

    def on_start(model: Model) -> None:
        if announce:
            announce(describe(data, model, len(split.excluded)))

    train = partial(fit, recipe=recipe, seed=seed, whole=data)
    model = train(seen, settings=settings, on_start=on_start, **more)
    sample = seen.sample()
    if (every := 1 + sample.rows // _MOST_SCORED) > 1:
        sample = sample.take(np.arange(0, sample.rows, every))
    sketch = cast(Sketch, model.training.sketch)
    seen_hashes, unseen_hashes = list[Hashes](), list[Hashes]()

    def hash_seen(X: Features, y_true: Array) -> None:
        if unseen.rows:
            seen_hashes.append(sketch.hash_rows(X, y_true, is_exact=True))

    def hash_unseen(X: Features, y_true: Array) -> None:
        unseen_hashes.append(sketch.hash_rows(X, y_true, is_exact=True))
        if data.times is None:  # so that the model recognises the whole file later
            sketch.total = (sketch.total + int(sketch.hash_rows(X, y_true).sum())) % 2**64

    lam = model.recipe.lam * sample.rows / seen.rows
    outcome = Outcome(model, score(model, sample, on_block=hash_seen).add_l2_cost(model, lam))
    if unseen.rows:
        outcome.held_out = score(model, unseen, on_block=hash_unseen)
        hashes = np.concatenate(unseen_hashes)
        outcome.held_out.training_rows = int(np.isin(hashes, np.concatenate(seen_hashes)).sum())
    if data.times is not None:
        if checkpoints := more.get("checkpoints"):
            checkpoints.next_stage()
        outcome.model = train(select(data), settings=settings, like=model, **more)
    elif unseen.rows:
        model.training.held_out = HeldOut(digest(hashes), split.scored)
        # The progress, the checkpoints and the time are for the model that is kept.
        folds = min(2, model.recipe.ensemble)
        smaller = {**(settings or {}), "ensemble": folds, "candidates": model.recipe.candidates}
        retrain = partial(train, settings=smaller, class_weight=more.get("class_weight"))
        if not start:  # which may have seen later rows
            _score_latest(outcome, data.sample(), lambda rows: retrain(select(rows)))
    _record_scores(outcome, is_by_time=data.times is not None)
    return outcome


def _score_latest(outcome: Outcome, data: Dataset, train: Callable[[Dataset], Model]) -> None:
    """A random split flatters dated rows, since each held-out row has neighbours in training."""
    schema = outcome.model.schema
    dates = [at for at, kind in schema.types.items() if isinstance(kind, Temporal)]
    if not dates or data.rows < _LEAST_DATED:
        return
    X = outcome.model.matrix(data.table, warn=False)
    at = max(dates, key=lambda at: np.nanmedian(X[:, at]))  # an event's date, and not a birth's
    if np.nanmax(X[:, at]) - np.nanmin(X[:, at]) < 1:  # times of day
        return
    data = replace(data, times=np.nan_to_num(X[:, at], nan=-np.inf), groups=None)
    split = splits_of(data, usual_fraction(data), 1, 0)[0]
    try:
        model = train(data.take(split.train_rows(data.rows)))
        outcome.latest, outcome.latest_by = score(model, data.take(split.scored)), schema.name(at)
    except ValueError as error:
        warnings.warn(f"the latest rows cannot be scored: {error}", DataWarning, stacklevel=3)


def _record_scores(outcome: Outcome, is_by_time: bool) -> None:
    """Keep the scores in the model, and warn if they are no better than a constant's."""
    model, held_out, latest = outcome.model, outcome.held_out, outcome.latest
    quality = model.training.scores = Quality(outcome.training.scores, outcome.training.constant)
    quality.is_by_time = is_by_time
    quality.is_useless = is_useless(model, held_out or outcome.training)
    if held_out:
        quality.held_out, quality.held_out_constant = held_out.scores, held_out.constant
        quality.repeated = held_out.training_rows / held_out.rows
        if model.networks[0].output == "quantile":
            quality.quantile_loss = [quantile_loss(model, e) for e in (outcome.training, held_out)]
        if held_out.has_one_class:
            message = "the held-out rows are all of one class, so their scores say little"
            warnings.warn(message, DataWarning, stacklevel=3)
    if latest:
        quality.latest, quality.latest_constant = latest.scores, latest.constant
        quality.fails_on_latest = is_useless(model, latest)
    if quality.is_useless or quality.fails_on_latest:
        rows = "latest" if not quality.is_useless else "held-out" if held_out else "training"
        message = f"the model is no better than a constant on the {rows} rows"
        warnings.warn(message, PoorFitWarning, stacklevel=3)
