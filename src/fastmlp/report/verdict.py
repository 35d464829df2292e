"""Plain words on whether a model overfits or underfits, from its losses and its curves."""

import numpy as np

from fastmlp.model.history import History
from fastmlp.model.metadata import Quality, Scores
from fastmlp.model.metrics import show_score
from fastmlp.model.recipe import SOLVERS

_RISE = 1.03  # of the validation loss over its lowest, which is more than its noise


def _error(scores: Scores) -> float:
    if "rmse" in scores:
        return scores["rmse"]
    return 1 - scores.get("label_accuracy", scores["accuracy"])


def _relative_losses(stored: Quality, held_out: Scores) -> tuple[float, float, str]:
    """The fraction of a constant's loss that remains in training and held out, and that loss's name."""
    constant, training = stored.held_out_constant, stored.training or held_out
    pairs = [(training, stored.training_constant or constant), (held_out, constant)]
    if stored.quantile_loss:
        return stored.quantile_loss[0], stored.quantile_loss[1], "quantile loss"
    if "r2" in held_out:
        return 1 - training["r2"], 1 - held_out["r2"], "squared error"
    by_rank = [2 * (1 - scores["roc_auc"]) for scores, _ in pairs]
    by_loss = [scores["log_loss"] / max(own["log_loss"], 1e-12) for scores, own in pairs if own]
    # Class weights and heavy regularisation spoil the log loss of a model that ranks well.
    is_accurate = constant and _error(training) < 0.2 * _error(constant)
    if len(by_loss) < 2 or (
        by_loss[0] > 0.8 and by_rank[0] < 0.5 and (is_accurate or by_loss[0] > 1.02)
    ):
        return by_rank[0], by_rank[1], "misranked pairs of rows"
    return by_loss[0], by_loss[1], "log loss"


def _turning_point(histories: list[History]) -> int | None:
    """The epoch after which the validation loss rose, if it did in most networks."""
    epochs = []
    histories = [history for history in histories if history.solver in SOLVERS]  # no linear models
    for history in histories:
        if len(costs := np.array(history.validation_costs)) >= 4:
            has_risen = costs[-max(1, len(costs) // 10) :].mean() > _RISE * costs.min()
            if has_risen and costs.argmin() < 0.8 * len(costs):
                epochs.append(int(costs.argmin()) + 1)
    return int(np.median(epochs)) if len(epochs) > len(histories) / 2 else None


def verdict(stored: Quality, histories: list[History], unseen: str, is_blend: bool) -> str:
    """`stored` has the scores that training keeps, and `unseen` says what the held-out rows are."""
    training, held_out = stored.training, stored.held_out
    turn, constant = _turning_point(histories), stored.held_out_constant
    curves = ""
    if turn:
        kept = "so those weights were kept" if histories[0].best_epoch else "so try fewer epochs"
        curves = f" The validation loss was lowest near epoch {turn} and then rose, {kept}."
    if not held_out:
        return f"No rows were held out, so its quality on new rows is not known.{curves}"
    name = "RMSE" if "rmse" in held_out else "error rate"

    def show(scores: Scores) -> str:
        return show_score("rmse" if "rmse" in scores else "accuracy", _error(scores))

    facts = f"Its {name} is {f'{show(training)} on its training rows and ' if training else ''}"
    facts += f"{show(held_out)} on {unseen}"
    facts += f", where a constant's is {show(constant)}." if constant else "."
    if (latest := stored.latest) and stored.latest_constant:
        facts += (
            f" On the latest rows, that of a model trained only on earlier ones is {show(latest)}, where "
            f"a constant's is {show(stored.latest_constant)}"
        )
        facts += ", so it does not predict the future." if stored.fails_on_latest else "."
    if np.isnan(held_out.get("roc_auc", 0)):
        return f"The scored rows are all of one class, so overfitting cannot be judged. {facts}{curves}"
    train_loss, held_loss, loss = _relative_losses(stored, held_out)
    gap = held_loss - train_loss
    summary = "It is no better than a constant. " if stored.is_useless else ""
    if gap > 0.1 or (gap > 0.05 and held_loss > 3 * train_loss) or (turn and held_loss > 0.8):
        losses = f"It has {train_loss:.0%} of a constant's {loss} in training, but {held_loss:.0%} there."
        return (
            f"{summary}It overfits. {facts} {losses if training else ''}{curves} More rows help most; "
            "then try more regularisation, such as dropout or weight decay, or a smaller network."
        )
    if train_loss > 0.8 and is_blend:
        return (
            f"{summary}It explains little. {facts} It has {train_loss:.0%} of a constant's {loss}. "
            "Several kinds of network were tried, so the columns may not hold the answer."
        )
    if train_loss > 0.8:
        return (
            f"{summary}It underfits. {facts} It has {train_loss:.0%} of a constant's {loss}. "
            "Try more epochs, a larger network or less regularisation; or the columns may not hold "
            "the answer."
        )
    if not training:
        return f"{summary}It is clearly better than a constant. {facts}{curves}"
    return f"{summary}It neither overfits nor underfits much. {facts}{curves}"
