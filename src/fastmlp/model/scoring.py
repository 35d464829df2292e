"""Scoring a model on a dataset, and noticing rows that it was trained on."""

import warnings
from collections.abc import Callable

import numpy as np

from fastmlp.arrays import Array, Features, is_sparse
from fastmlp.data.dataset import Dataset
from fastmlp.data.digest import digest
from fastmlp.data.sketch import Hashes
from fastmlp.data.splits import Split, hold_out
from fastmlp.data.text import to_str
from fastmlp.errors import DataWarning
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.model.evaluation import Evaluation, evaluate_matrix
from fastmlp.model.metadata import Quality
from fastmlp.model.model import Model

_MANY_REPEATS = 0.05


def score(
    model: Model,
    data: Dataset,
    warn: bool = False,
    on_block: Callable[[Features, Array], object] = lambda X, y_true: None,
) -> Evaluation:
    """Score a model on a dataset, a block at a time. `on_block` sees each one's matrix and labels."""

    def score_block(block: Dataset) -> Evaluation:
        with block.error_context():
            X, y_true = model.encode(block.table, block.y, warn)
            on_block(X, y_true)
            return evaluate_matrix(model, X, y_true, block.weights)

    if data.y is None:
        raise ValueError("the data has no labels; read it with labelled=True")
    return Evaluation.merged(map(score_block, data.blocks()))


def score_unknown_rows(model: Model, data: Dataset) -> Evaluation:
    """Score rows that the model may have been trained on, and note about how many it was."""
    sketch, hashes = model.training.sketch, list[Hashes]()

    def hash_block(X: Features, y_true: Array) -> None:
        if sketch:
            hashes.append(sketch.hash_rows(X, y_true))

    result = score(model, data, True, hash_block)
    if sketch:
        result.training_rows = sketch.training_rows(np.concatenate(hashes))
    elif split := _split_of_version_1(model, data):
        result.training_rows = data.rows - len(split.excluded)
    return result


def evaluate_on(model: ModelLike, data: Dataset, lam: float = 0.0) -> Evaluation:
    """Score a model on a file's rows. It warns if it recognises rows that it was trained on."""
    model = as_model(model)
    result = score_unknown_rows(model, data).add_l2_cost(model, lam)
    if result.training_rows:
        message = f"the model was trained on {how_many(result)} of these rows"
        warnings.warn(f"{message}, so the scores flatter it", DataWarning, stacklevel=2)
    return result


def how_many(result: Evaluation) -> str:
    """The fraction of training rows among those scored, as exactly as a sketch knows it."""
    tenths = round(10 * result.training_rows / result.rows)
    return "most or all" if tenths >= 7 else f"about {10 * tenths}%" if tenths else "some"


def held_out_rows(model: Model, data: Dataset) -> Dataset | None:
    """The very rows that training held out, if they stand in this data where they stood then."""
    if split := _split_of_version_1(model, data):
        return data.take(split.scored) if len(split.scored) else None
    known, sketch = model.training.held_out, model.training.sketch
    if not (known and sketch) or known.rows is None or known.rows[-1] >= data.rows:
        return None
    rows = data.take(known.rows).load()
    with rows.error_context():
        X, y_true = model.encode(rows.table, rows.y, warn=False)
    return rows if digest(sketch.hash_rows(X, y_true, is_exact=True)) == known.digest else None


def _split_of_version_1(model: Model, data: Dataset) -> Split | None:
    """A model of format version 1 has no sketch, but knows its unchanged file by some of its cells."""
    if not (known := model.training.held_out) or known.rows is not None or data.is_large:
        return None
    rows = data.take(np.arange(0, data.rows, 1 + data.rows // 1000))
    X = rows.table.data
    cells = (X.data if is_sparse(X) else np.asarray(X[:, X.shape[1] // 2]))[:1000].tolist()
    found = digest([to_str(value) for value in (data.rows, *rows.y.ravel().tolist(), *cells)])
    return hold_out(data, known.fraction, known.seed) if found == known.digest else None


def is_useless(model: Model, result: Evaluation) -> bool:
    """Whether a model is no better than a constant. Rows of one class cannot show that."""
    if model.networks[0].output == "quantile":
        return quantile_loss(model, result) > 0.98
    return not (result.beats_constant or result.has_one_class)


def quantile_loss(model: Model, result: Evaluation) -> float:
    """A quantile is not meant to be near the mean, so its pinball loss is set against a constant's."""
    level, y_true = model.networks[0].loss_setting, result.y_true
    own, constant = (
        result.weights @ np.maximum(level * errors, (level - 1) * errors).mean(axis=1)
        for errors in (y_true - result.y_pred, y_true - np.quantile(y_true, level, axis=0))
    )
    return float(own / max(constant, 1e-300))


def repeats_note(quality: Quality) -> str:
    """What to say if many held-out rows are copies of training rows."""
    if quality.repeated < _MANY_REPEATS:
        return ""
    return (
        f"{quality.repeated:.0%} of the held-out rows repeat a training row. Unless new rows will too, "
        "that flatters the scores: remove the copies, or keep them together with --group."
    )
