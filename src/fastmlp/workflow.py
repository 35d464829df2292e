"""From a file's rows to a model and an honest account of it: what `fastmlp train` does."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fastmlp.data.dataset import Dataset
from fastmlp.data.sampling import class_codes
from fastmlp.data.schema import Temporal
from fastmlp.data.splits import Split, split_rows
from fastmlp.data.table import is_sparse
from fastmlp.data.text import to_str
from fastmlp.errors import DataWarning, PoorFitWarning
from fastmlp.evaluation import Evaluation, evaluate_matrix
from fastmlp.model import Model
from fastmlp.summary import describe, describe_columns
from fastmlp.training.checkpoints import digest
from fastmlp.training.fit import fit
from fastmlp.training.recipe import Recipe

_MOST_HELD_OUT = 5000  # by default; more would cost training rows and sharpen the score little
_MOST_SCORED = 100_000  # training rows
_MANY_REPEATS = 0.05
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
    held_out: Evaluation | None
    latest: Evaluation | None = None
    latest_by: str | int | None = None

    def as_dict(self) -> dict[str, Any]:
        """The scores and the settings, as plain data."""
        return {
            "training": self.training.as_dict(),
            "held_out": self.held_out and self.held_out.as_dict(),
            "latest": self.latest and {"column": self.latest_by, **self.latest.as_dict()},
            "recipe": self.model.training["recipe"],
            "columns": describe_columns(self.model),
            "left_out": self.model.left_out,
            "stop_reason": self.model.histories[0].stop_reason,
        }


def splits_of(data: Dataset, fraction: float, count: int, seed: int) -> list[Split]:
    """Splits that keep the classes, or ranges of the target, in proportion."""
    y = data.y.reshape(data.rows, -1) if data.task == "regress" else class_codes(data.y)
    return split_rows(data, y, fraction, count, seed, is_forward=True)


def hold_out(data: Dataset, fraction: float | None, seed: int) -> Split:
    """The rows to hold out: by default a fifth, but at most 5,000."""
    usual = min(0.2, _MOST_HELD_OUT / len(data.sampled_rows))
    split = splits_of(data, usual if fraction is None else fraction, 1, seed)[0]
    if (
        fraction != 0
        and not len(split.scored)
        and (data.groups is not None or data.times is not None)
    ):
        raise ValueError("no rows can be held out: there are too few different groups or times")
    return split


def train_on(
    data: Dataset,
    recipe: str | Recipe = "auto",
    settings: Mapping[str, Any] | None = None,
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
        more: `class_weight`, `label_names`, `callback` or `checkpoints`, as for `training.fit.fit`.
    """
    data = data.with_sample(seed)
    split = hold_out(data, holdout, seed)
    seen = select(data.take(split.train_rows(data.rows)) if len(split.excluded) else data)
    unseen = data.take(split.scored)

    def on_start(model: Model) -> None:
        if announce:
            announce(describe(data, model, len(split.excluded)))

    model = fit(seen, recipe, settings, seed=seed, whole=data, on_start=on_start, **more)
    sample = seen.sample()
    if (every := 1 + sample.rows // _MOST_SCORED) > 1:
        sample = sample.take(np.arange(0, sample.rows, every))
    lam = model.training["recipe"]["lam"] * sample.rows / seen.rows
    outcome, hashes = Outcome(model, score(model, sample).add_penalty(model, lam), None), None
    if unseen.rows:
        outcome.held_out, hashes = score(model, unseen), _hashes(model, unseen)
        outcome.held_out.training_rows = int(np.isin(hashes, _hashes(model, sample)).sum())
    if data.times is not None:
        checkpoints = more.pop("checkpoints", None)
        more["checkpoints"] = checkpoints and checkpoints.next_stage()
        outcome.model = fit(
            select(data), recipe, settings, seed=seed, whole=data, like=model, **more
        )
    elif unseen.rows:
        model.training["held_out"] = {"rows": split.scored, "digest": digest(hashes)}
        sketch = model.training["sketch"]
        sketch.total = (sketch.total + int(_hashes(model, unseen, is_exact=False).sum())) % 2**64
        # The progress, the checkpoints and the time are for the model that is kept.
        train = partial(
            fit, recipe=recipe, seed=seed, whole=data, class_weight=more.get("class_weight")
        )
        smaller = {**(settings or {}), "ensemble": min(2, len(model.networks))}
        _score_latest(outcome, data.sample(), lambda rows: train(select(rows), settings=smaller))
    _remember(outcome, is_by_time=data.times is not None)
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
    split = splits_of(data, min(0.2, _MOST_HELD_OUT / data.rows), 1, 0)[0]
    try:
        model = train(data.take(split.train_rows(data.rows)))
        outcome.latest, outcome.latest_by = score(model, data.take(split.scored)), schema.name(at)
    except ValueError as error:
        warnings.warn(f"the latest rows cannot be scored: {error}", DataWarning, stacklevel=3)


def is_useless(model: Model, result: Evaluation) -> bool:
    """Whether a model is no better than a constant. Rows of one class cannot show that."""
    if (left := _quantile_loss(model, result)) is not None:
        return left > 0.98
    return not (result.beats_constant or result.has_one_class)


def _quantile_loss(model: Model, result: Evaluation) -> float | None:
    """A quantile is not meant to be near the mean, so its pinball loss is set against a constant's."""
    if model.networks[0].output != "quantile":
        return None
    level = model.networks[0].architecture.loss_setting
    own, constant = (
        result.weights @ np.maximum(level * errors, (level - 1) * errors).mean(axis=1)
        for errors in (
            result.truth - result.values,
            result.truth - np.quantile(result.truth, level, axis=0),
        )
    )
    return float(own / max(constant, 1e-300))


def repeats_note(stored: Mapping[str, Any]) -> str:
    """What to say if many held-out rows are copies of training rows, given a model's stored scores."""
    if (fraction := stored.get("repeated", 0)) < _MANY_REPEATS:
        return ""
    return (
        f"{fraction:.0%} of the held-out rows repeat a training row. Unless new rows will too, that "
        "flatters the scores: remove the copies, or keep them together with --group."
    )


def _remember(outcome: Outcome, is_by_time: bool) -> None:
    """Keep the scores in the model, and warn if they are no better than a constant's."""
    held_out, latest = outcome.held_out, outcome.latest
    has_failed = is_useless(outcome.model, held_out or outcome.training)
    fails_on_latest = bool(latest and is_useless(outcome.model, latest))
    outcome.model.training["scores"] = {
        "training": outcome.training.scores,
        "training_constant": outcome.training.constant,
        "held_out": held_out and held_out.scores,
        "held_out_constant": held_out and held_out.constant,
        "latest": latest and latest.scores,
        "latest_constant": latest and latest.constant,
        "fails_on_latest": fails_on_latest,
        "quantile_loss": [
            _quantile_loss(outcome.model, one) for one in (outcome.training, held_out) if one
        ],
        "is_by_time": is_by_time,
        "is_useless": has_failed,
        "repeated": held_out.training_rows / held_out.rows if held_out else 0.0,
    }
    if held_out and held_out.has_one_class:
        message = "the held-out rows are all of one class, so their scores say little"
        warnings.warn(message, DataWarning, stacklevel=3)
    if has_failed or fails_on_latest:
        rows = "latest" if not has_failed else "held-out" if held_out else "training"
        message = f"the model is no better than a constant on the {rows} rows"
        warnings.warn(message, PoorFitWarning, stacklevel=3)


def score(model: Model, data: Dataset, warn: bool = False, hashes: Any = None) -> Evaluation:
    """Score a model on a dataset, a block at a time. The rows' hashes are appended to `hashes`."""

    def score_block(block: Dataset) -> Evaluation:
        with block.error_context():
            X, y_true = model.matrix(block.table, warn), model.target.encode(block.y)
            if hashes is not None and "sketch" in model.training:
                hashes.append(model.training["sketch"].hash_rows(X, y_true))
            return evaluate_matrix(model, X, y_true, block.weights)

    if data.y is None:
        raise ValueError("the data has no labels; read it with labelled=True")
    return Evaluation.merged(map(score_block, data.blocks()))


def score_unknown_rows(model: Model, data: Dataset) -> Evaluation:
    """Score rows that the model may have been trained on, and note about how many it was."""
    hashes: list[Any] = []
    result = score(model, data, warn=True, hashes=hashes)
    if sketch := model.training.get("sketch"):
        result.training_rows = sketch.training_rows(np.concatenate(hashes))
    elif split := _split_of_version_1(model, data):
        result.training_rows = data.rows - len(split.excluded)
    return result


def evaluate_on(model: Any, data: Dataset, lam: float = 0.0) -> Evaluation:
    """Score a model on a file's rows. It warns if it recognises rows that it was trained on."""
    model = getattr(model, "model_", model)
    result = score_unknown_rows(model, data).add_penalty(model, lam)
    if result.training_rows:
        message = (
            f"the model was trained on {how_many(result)} of these rows, so the scores flatter it"
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    return result


def how_many(result: Evaluation) -> str:
    """The fraction of training rows among those scored, as exactly as a sketch knows it."""
    tenths = round(10 * result.training_rows / result.rows)
    return "most or all" if tenths >= 7 else f"about {10 * tenths}%" if tenths else "some"


def held_out_rows(model: Model, data: Dataset) -> Dataset | None:
    """The very rows that training held out, if they stand in this data where they stood then."""
    if split := _split_of_version_1(model, data):
        return data.take(split.scored) if len(split.scored) else None
    known = model.training.get("held_out")
    if not known or known["rows"][-1] >= data.rows:
        return None
    rows = data.take(known["rows"]).load()
    return rows if digest(_hashes(model, rows)) == known["digest"] else None


def _split_of_version_1(model: Model, data: Dataset) -> Split | None:
    """A model of format version 1 has no sketch, but knows its unchanged file by some of its cells."""
    if not (known := model.training.get("split")) or data.is_large:
        return None
    rows = data.take(np.arange(0, data.rows, 1 + data.rows // 1000))
    X = rows.table.data
    cells = (X.data if is_sparse(X) else np.asarray(X[:, X.shape[1] // 2]))[:1000].tolist()
    found = digest([to_str(value) for value in (data.rows, *rows.y.ravel().tolist(), *cells)])
    return hold_out(data, known["holdout"], known["seed"]) if found == known["data"] else None


def _hashes(model: Model, data: Dataset, is_exact: bool = True) -> Any:
    with data.error_context():
        X, y_true = model.matrix(data.table, warn=False), model.target.encode(data.y)
        return model.training["sketch"].hash_rows(X, y_true, is_exact)
