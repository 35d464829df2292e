"""From a file's rows to a model and an honest account of it: what `fastmlp train` does."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp.data.dataset import Dataset
from fastmlp.data.splits import Split, class_codes, folds, strata_of
from fastmlp.data.table import is_sparse
from fastmlp.data.text import to_str
from fastmlp.errors import DataWarning
from fastmlp.evaluation import Evaluation, evaluate
from fastmlp.model import Model
from fastmlp.summary import describe, describe_columns
from fastmlp.training.checkpoints import digest
from fastmlp.training.fit import fit
from fastmlp.training.recipe import Recipe

_MOST_HELD_OUT = 5000  # by default; more would cost training rows and sharpen the score little
_MOST_SCORED = 100_000  # training rows


@dataclass
class Outcome:
    """A model with its scores on training rows, whose cost includes the penalty, and on others."""

    model: Model
    training: Evaluation
    held_out: Evaluation | None

    def as_dict(self) -> dict[str, Any]:
        """The scores and the settings, as plain data."""
        history = self.model.histories[0]
        return {
            "training": self.training.as_dict(),
            "held_out": self.held_out and self.held_out.as_dict(),
            "recipe": self.model.training["recipe"],
            "columns": describe_columns(self.model),
            "left_out": self.model.left_out,
            "stop_reason": history.stop_reason,
        }


def cross_validation(data: Dataset, fraction: float, count: int, seed: int) -> list[Split]:
    """Stratified splits. Of large data they set aside a fraction of the sample that is in memory."""
    pool = data.sampled_rows
    y = data.y[pool]
    strata = strata_of(y.reshape(len(y), -1)) if data.task == "regress" else class_codes(y)
    asides = [pool[aside] for _, aside in folds(strata, fraction, count, seed)]
    return [(np.delete(np.arange(data.rows), aside), aside) for aside in asides]


def split(data: Dataset, fraction: float | None, seed: int) -> Split:
    """Rows to train on and rows to hold out: by default a fifth, but at most 5,000."""
    usual = min(0.2, _MOST_HELD_OUT / len(data.sampled_rows))
    return cross_validation(data, usual if fraction is None else fraction, 1, seed)[0]


def train_on(
    data: Dataset,
    recipe: str | Recipe = "auto",
    settings: Mapping[str, Any] | None = None,
    *,
    holdout: float | None = None,
    seed: int = 0,
    announce: Callable[[str], None] | None = None,
    **more: Any,
) -> Outcome:
    """Hold some rows out, train on the others, and score both.

    Args:
        recipe: "auto", "classic" or a `Recipe`. `settings` override some of its fields.
        holdout: The share of rows that training never sees. By default a fifth, up to 5,000.
        announce: Given an account of the data and the network, before training starts.
        more: `class_weight`, `label_names`, `callback` or `checkpoints`, as for `training.fit.fit`.
    """
    data = data.with_sample(seed)
    kept, aside = split(data, holdout, seed)
    seen, unseen = data.take(kept) if len(aside) else data, data.take(aside)

    def on_start(model: Model) -> None:
        if announce:
            announce(describe(data, model, len(aside)))

    model = fit(seen, recipe, settings, seed=seed, on_start=on_start, **more)
    sample = seen.sample()
    if (every := 1 + sample.rows // _MOST_SCORED) > 1:
        sample = sample.take(np.arange(0, sample.rows, every))
    lam = model.training["recipe"]["lam"] * sample.rows / seen.rows
    outcome = Outcome(
        model,
        score(model, sample, lam, warn=False),
        score(model, unseen, warn=False) if len(aside) else None,
    )
    _remember(outcome, data, holdout, seed)
    return outcome


def score(model: Model, data: Dataset, lam: float = 0.0, warn: bool = True) -> Evaluation:
    """`evaluate`, with errors that name their place in the file."""
    with data.error_context():
        return evaluate(model, data.table, data.y, lam, warn=warn)


def evaluate_on(model: Any, data: Dataset, lam: float = 0.0) -> Evaluation:
    """Score a model on a file's rows, a block at a time if it is large."""
    model = getattr(model, "model_", model)
    if known := training_split(model, data):
        message = (
            f"the model was trained on {len(known[0]):,} of these rows, so the scores flatter it"
        )
        warnings.warn(message, DataWarning, stacklevel=2)
    return Evaluation.merged(score(model, block) for block in data.blocks()).add_penalty(model, lam)


def _remember(outcome: Outcome, data: Dataset, holdout: float | None, seed: int) -> None:
    """Keep the scores in the model, and enough to find the held-out rows of this data again."""
    outcome.model.training["scores"] = {
        "training": outcome.training.scores,
        "held_out": outcome.held_out and outcome.held_out.scores,
    }
    outcome.model.training["split"] = {"data": _fingerprint(data), "holdout": holdout, "seed": seed}


def training_split(model: Model, data: Dataset) -> Split | None:
    """If the model was trained on this very data, the rows that it did and did not see."""
    known = model.training.get("split")
    if not known or known["data"] != _fingerprint(data):
        return None
    return split(data.with_sample(known["seed"]), known["holdout"], known["seed"])


def _fingerprint(data: Dataset) -> str:
    rows, values = np.arange(0, data.rows, 1 + data.rows // 1000), []
    if not data.is_large:
        X = data.take(rows).X
        values = np.asarray(X.data if is_sparse(X) else X[:, X.shape[1] // 2])[:1000].tolist()
    return digest([to_str(value) for value in (data.rows, *data.y[rows].ravel().tolist(), *values)])
