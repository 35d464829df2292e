"""From a file's rows to a model and an honest account of it: what `fastmlp train` does."""

import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastmlp.encoding.encoders import MatrixEncoder
from fastmlp.encoding.table import Table, Text, spell
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.engine.data import is_sparse
from fastmlp.errors import DataWarning, some
from fastmlp.evaluation import Evaluation, evaluate
from fastmlp.formats.dataset import Dataset
from fastmlp.formats.stream import Stream
from fastmlp.model import Model
from fastmlp.training.checkpoints import digest
from fastmlp.training.fit import fit
from fastmlp.training.recipe import Recipe
from fastmlp.training.split import Split, folds, groups_of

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
            "left_out": self.model.left_out,
            "stop_reason": history.stop_reason,
        }


def groups(data: Dataset) -> NDArray[np.integer]:
    """What splits of these rows should keep in proportion."""
    if data.task == "regress":
        return groups_of(data.y.reshape(data.rows, -1))
    labels = data.y if data.y.ndim == 1 else data.y[:, 0]
    return (
        Text.of(labels).codes
        if labels.dtype == object
        else np.unique(labels, return_inverse=True)[1]
    )


def split(data: Dataset, share: float | None, seed: int) -> Split:
    """Rows to train on and rows to hold out: by default a fifth, but at most 5,000."""
    share = min(0.2, _MOST_HELD_OUT / data.rows) if share is None else share
    return folds(groups(data), share, 1, seed)[0]


def fit_data(
    data: Dataset, recipe: str | Recipe, settings: Mapping[str, Any] | None, **more: Any
) -> Model:
    """A model of all these rows, which remembers how their file was read."""
    assert data.task is not None
    with data.blamed():
        model = fit(
            data.X,
            data.y,
            data.task,
            recipe,
            settings,
            picture=data.picture,
            columns=data.targets,
            **more,
        )
    model.training["source"] = data.source
    return model


def train_on(
    data: Dataset | Stream,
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
    data, bulk = data.sample(seed) if isinstance(data, Stream) else (data, None)
    rows = bulk.rows if bulk else data.rows
    kept, aside = split(data, holdout, seed)
    if bulk:
        more["bulk"] = replace(bulk, positions=bulk.positions[kept], excluded=bulk.positions[aside])
    seen, unseen = data.take(kept) if len(aside) else data, data.take(aside)

    def on_start(model: Model) -> None:
        if announce:
            announce(describe(data, model, rows, len(aside)))

    model = fit_data(seen, recipe, settings, seed=seed, on_start=on_start, **more)
    every = 1 + seen.rows // _MOST_SCORED
    sample = seen.take(np.arange(0, seen.rows, every)) if every > 1 else seen
    lam = model.training["recipe"]["lam"] * sample.rows / (rows - len(aside))
    outcome = Outcome(
        model,
        score(model, sample, lam, warn=False),
        score(model, unseen, warn=False) if len(aside) else None,
    )
    _remember(outcome, data, holdout, seed)
    return outcome


def score(model: Model, data: Dataset, lam: float = 0.0, warn: bool = True) -> Evaluation:
    """`evaluate`, with errors that name their place in the file."""
    with data.blamed():
        return evaluate(model, data.X, data.y, lam, warn=warn)


def evaluate_on(model: Any, data: Dataset | Stream, lam: float = 0.0) -> Evaluation:
    """Score a model on a file's rows, a block at a time if it is large."""
    model = getattr(model, "model_", model)
    if isinstance(data, Dataset) and (known := training_split(model, data)):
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
    return split(data, known["holdout"], known["seed"])


def _fingerprint(data: Dataset) -> str:
    rows = np.arange(0, data.rows, 1 + data.rows // 1000)
    X = data.X[rows]
    values = X.data if is_sparse(X) else Table(X).column(X.shape[1] // 2)
    text = [
        spell(value)
        for value in (data.rows, *data.y[rows].ravel().tolist(), *values[:1000].tolist())
    ]
    return digest(text)


def describe(data: Dataset, model: Model, rows: int, held_out: int) -> str:
    """What was understood, and what is about to be trained."""
    target, encoder, net = model.target, model.encoder, model.networks[0]
    if isinstance(target, Classes):
        task = f"classify into {len(target.names):,} classes: {some(target.names, 6)}"
    else:
        task = (
            "regress"
            if isinstance(target, Numbers)
            else "classify, with a yes or no for each label"
        )
    if isinstance(encoder, MatrixEncoder):
        picture, kinds = model.picture, f"{encoder.width:,} {'sparse ' * is_sparse(data.X)}numbers"
        if picture:
            order = "rows" if picture.order == "C" else "columns"
            kinds = f"pictures of {picture.height}x{picture.width}, listed by {order}"
    else:
        counts = Counter(type(part).__name__.lower() for part in encoder.parts)
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in counts.items())
    reasons: dict[str, list[str]] = {}
    for name, reason in model.left_out.items():
        reasons.setdefault(reason, []).append(name)
    lines = [
        *data.notes,
        f"Rows:     {rows:,}, of which {held_out:,} are held out",
        f"Label:    {some(data.targets, 6)}",
        f"Task:     {task}",
        f"Columns:  {kinds}",
        *(f"Left out: {some(names, 6)} ({reason})" for reason, names in reasons.items()),
        f"Network:  {len(model.networks)} of {'-'.join(map(str, net.sizes))}, {net.activation} units",
    ]
    return "\n".join(lines)
