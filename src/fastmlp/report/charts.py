"""Plots of numbers: costs, confusions and sweeps."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from fastmlp.encoding.targets import Classes
from fastmlp.model.evaluation import Evaluation
from fastmlp.model.history import History
from fastmlp.report.style import (
    FAINT,
    HELD_OUT,
    PHONE_WIDTH,
    TRAINING,
    chart,
    distinct,
    new_plot,
    shorten,
)

_SLANTED: dict[str, Any] = {"rotation": 55, "ha": "right", "rotation_mode": "anchor"}


def all_digits(value: float, _: object) -> str:
    """A tick's label, with no exponent or offset."""
    return f"{value:z,.12g}"


def show_dates(axes: Axes) -> None:
    """Give the x axis a few short labels of dates."""
    locator = AutoDateLocator(minticks=3, maxticks=6)
    axes.xaxis.set(major_locator=locator, major_formatter=ConciseDateFormatter(locator))


def plot_costs(history: History) -> Figure:
    """The cost in each epoch of a training run, and on its validation rows if it had any."""
    figure, axes = chart()
    marker = "o" if history.epochs < 20 else None
    epochs, validation = np.arange(1, history.epochs + 1), history.validation_costs
    axes.plot(epochs, history.costs, color=TRAINING, marker=marker, label="training")
    if validation:
        axes.plot(epochs, validation, color=HELD_OUT, marker=marker, label="validation")
        if history.best_epoch:
            axes.axvline(history.best_epoch, color=FAINT, linestyle=":", label="best epoch")
        axes.legend(frameon=False)
    costs = history.costs + validation
    if min(costs) > 0 and max(costs) > 5 * min(costs):
        axes.set_yscale("log")
        is_wide = max(costs) > 1000 * min(costs)
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if is_wide else (1, 2, 5)))
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}")
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="epoch", ylabel="cost")
    return figure


def plot_confusion(evaluation: Evaluation, most: int = 25, name_length: int = 24) -> Figure:
    """The confusion matrix. Of many classes, the `most` confused are shown."""
    classes, y_true = evaluation.classes, evaluation.y_true
    if not isinstance(evaluation.target, Classes):
        raise ValueError("a confusion matrix needs one class a row")
    y_pred = evaluation.target.decide(evaluation.y_pred)
    wrong = y_true != y_pred
    involved = np.bincount(np.r_[y_true[wrong], y_pred[wrong]], minlength=len(classes))
    most_confused = set(np.argsort(-involved, kind="stable")[:most].tolist())
    shown = [k for k in evaluation.display_order if k in most_confused]
    names = distinct([classes[k].name for k in shown], name_length)
    counts, n = evaluation.confusion_of(shown), len(shown)
    errors = counts - np.diag(counts.diagonal())

    longest = max(map(len, names))
    side = max(2.2, (0.36 if n > 10 else 0.3) * n) + 0.7 + 0.075 * longest
    figure = new_plot(side, side)
    axes = figure.add_subplot()
    # Mistakes get a scale of their own, or the diagonal would drown them.
    layers = (np.where(np.eye(n), counts, 0), "Blues"), (errors, "Oranges")
    for values, colours in layers:
        norm = PowerNorm(0.7, 0, 2 * max(float(values.max()), 1))
        axes.imshow(np.ma.masked_equal(values, 0), cmap=colours, norm=norm, interpolation="none")
    font_size = 11 if n <= 5 else 9 if n <= 10 and counts.max() < 1000 else 8
    for row, column in np.argwhere(counts):
        count = counts[row, column]
        text = f"{count}" if count < 10**4 else f"{count / 1000:.0f}k"
        axes.text(column, row, text, ha="center", va="center", size=font_size)
    axes.set_xticks(range(n), names, **_SLANTED if longest > 3 else {})
    axes.set_yticks(range(n), names)
    axes.set(xlabel="predicted", ylabel="true")
    if n < len(classes):
        axes.set_title(f"The {n} most confused of {len(classes)} classes", size=10)
    return figure


def plot_sweep(
    values: Sequence[object],
    training: Sequence[float],
    held_out: Sequence[float],
    setting: str = "lambda",
    score: str = "accuracy",
    label: str = "held out",
    best: int | None = None,
) -> Figure:
    """Training and held-out scores at each value of a setting. The one at index `best` is circled."""
    ticks = distinct([f"{v:g}" if isinstance(v, float) else v for v in values])
    is_crowded = len(ticks) * (1 + max(map(len, ticks))) > 42
    figure, axes = chart(height=3.2 + is_crowded * 0.06 * max(map(len, ticks)))
    axes.plot(training, "o-", color=TRAINING, label="training")
    axes.plot(held_out, "s-", color=HELD_OUT, label=label)
    if best is not None:
        axes.plot(best, held_out[best], "o", ms=16, mfc="none", mec="black", label="winner")
    stride, slant = 1 + len(ticks) // 17, _SLANTED if is_crowded else {}
    axes.set_xticks(range(0, len(ticks), stride), ticks[::stride], **slant)
    axes.set_xlim(-0.4, len(ticks) - 0.6)
    axes.margins(y=0.1)
    if "accuracy" in score:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=setting, ylabel=score)
    figure.legend(frameon=False, loc="outside upper center", ncols=3, markerscale=0.7)
    return figure


def plot_residuals(evaluation: Evaluation, column: int = 0) -> Figure:
    """One target's residuals against its predictions."""
    figure, axes = chart()
    stride = 1 + len(evaluation.y_pred) // 5000
    y_pred, y_true = evaluation.y_pred[::stride, column], evaluation.y_true[::stride, column]
    axes.axhline(0, color=FAINT)
    axes.xaxis.set(major_locator=MaxNLocator(3), major_formatter=all_digits)
    axes.yaxis.set_major_formatter(all_digits)
    axes.plot(y_pred, y_true - y_pred, ".", color=TRAINING, alpha=0.4, mew=0, rasterized=True)
    target = shorten(evaluation.target.columns[column])
    axes.set(xlabel=f"predicted {target}", ylabel="true minus predicted")
    return figure


def plot_calibration(evaluation: Evaluation) -> Figure:
    """A reliability diagram: the accuracy of the predictions at each level of confidence."""
    y_pred, y_true = evaluation.y_pred, evaluation.y_true
    if y_true.ndim == 1:
        confidence, is_right = y_pred.max(axis=1), y_pred.argmax(axis=1) == y_true
    else:
        confidence = np.maximum(y_pred, 1 - y_pred).ravel()
        is_right = ((y_pred > 0.5) == y_true).ravel()
    bins = np.minimum(confidence * 10, 9).astype(int)
    counts = np.bincount(bins)
    used = counts > 0
    x = np.bincount(bins, confidence)[used] / counts[used]
    y = np.bincount(bins, is_right)[used] / counts[used]
    figure, axes = chart(4.2, 3.4)
    axes.plot([x.min(), 1], [x.min(), 1], "--", color=FAINT)
    axes.plot(x, y, color=TRAINING)
    axes.scatter(x, y, 12 + 150 * np.sqrt(counts[used] / len(confidence)), color=TRAINING)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
    axes.set(xlabel="confidence", ylabel="accuracy")
    return figure


def plot_thresholds(evaluation: Evaluation) -> Figure:
    """The positive class's precision and recall, if it is predicted from each probability on."""
    target = evaluation.target
    if not isinstance(target, Classes) or len(target.labels) != 2:
        raise ValueError("a threshold needs two classes")
    steps, weights = np.linspace(0, 1, 101), evaluation.weights
    levels = steps.searchsorted(evaluation.y_pred[:, target.positive], "right") - 1
    hits, taken = (
        np.bincount(levels, own, len(steps))[::-1].cumsum()[::-1]
        for own in (weights * (evaluation.y_true == target.positive), weights)
    )
    figure, axes = chart()
    axes.plot(
        steps[taken > 0], hits[taken > 0] / taken[taken > 0], color=TRAINING, label="precision"
    )
    axes.plot(steps, hits / (hits[0] or 1), "--", color=HELD_OUT, label="recall")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=f"threshold for {shorten(target.names[target.positive])}", ylim=(0, 1.03))
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def plot_importance(importance: Mapping[str, float], score: str = "loss", most: int = 20) -> Figure:
    """The first results of `permutation_importance`, as bars."""
    names = list(importance)[:most]
    figure, axes = chart(PHONE_WIDTH, 0.9 + 0.24 * len(names))
    axes.barh(range(len(names)), [importance[name] for name in names], color=TRAINING)
    axes.set_yticks(range(len(names)), distinct(names, 22))
    axes.xaxis.set(major_locator=MaxNLocator(3), major_formatter=all_digits)
    axes.set(xlabel=f"rise in {score} when shuffled", ylim=(len(names) - 0.4, -0.6))
    return figure
