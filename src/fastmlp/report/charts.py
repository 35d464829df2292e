"""Plots of numbers: costs, confusions and sweeps."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import (
    FuncFormatter,
    LogLocator,
    MaxNLocator,
    NullFormatter,
    PercentFormatter,
)

from fastmlp.evaluation import Evaluation
from fastmlp.report.style import HELD_OUT, TRAINING, chart, new_plot, plain
from fastmlp.training.history import History

_MOST_CLASSES = 25


def plot_costs(history: History) -> Figure:
    """The cost in each epoch of a training run."""
    figure, axes = chart()
    marker = "o" if history.epochs < 20 else None
    axes.plot(np.arange(1, history.epochs + 1), history.costs, color=TRAINING, marker=marker)
    if min(history.costs) > 0 and max(history.costs) > 5 * min(history.costs):
        axes.set_yscale("log")
        is_wide = max(history.costs) > 1000 * min(history.costs)
        axes.yaxis.set_major_locator(LogLocator(subs=(1,) if is_wide else (1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="epoch", ylabel="cost")
    return figure


def plot_confusion(evaluation: Evaluation) -> Figure:
    """Which classes are taken for which. Of many classes, the 25 most confused are shown."""
    counts = evaluation.confusion
    errors = counts - np.diag(counts.diagonal())
    involved = errors.sum(axis=0) + errors.sum(axis=1)
    most_confused = set(np.argsort(-involved, kind="stable")[:_MOST_CLASSES].tolist())
    shown = [k for k in evaluation.display_order if k in most_confused]
    names = [plain(evaluation.classes[k].name) for k in shown]
    counts, errors, n = counts[np.ix_(shown, shown)], errors[np.ix_(shown, shown)], len(shown)

    longest = max(map(len, names))
    side = max(2.6, 0.36 * n) + 0.9 + 0.075 * longest
    figure = new_plot(side, side)
    axes = figure.add_subplot()
    # Mistakes get a scale of their own, or the diagonal would drown them.
    layers = (np.where(np.eye(n), counts, 0), "Blues"), (errors, "Oranges")
    for values, colours in layers:
        norm = PowerNorm(0.7, 0, 2 * max(values.max(), 1))
        axes.imshow(np.ma.masked_equal(values, 0), cmap=colours, norm=norm, interpolation="none")
    for row, column in np.argwhere(counts):
        text = (
            f"{counts[row, column]}"
            if counts[row, column] < 10**4
            else f"{counts[row, column] / 1000:.0f}k"
        )
        axes.text(column, row, text, ha="center", va="center", size=8)
    slanted: dict[str, Any] = (
        {"rotation": 55, "ha": "right", "rotation_mode": "anchor"} if longest > 3 else {}
    )
    axes.set_xticks(range(n), names, **slanted)
    axes.set_yticks(range(n), names)
    axes.set(xlabel="predicted", ylabel="true")
    if n < len(evaluation.classes):
        axes.set_title(f"The {n} most confused of {len(evaluation.classes)} classes", size=10)
    return figure


def plot_sweep(
    values: Sequence[Any],
    training: Sequence[float],
    held_out: Sequence[float],
    setting: str = "lambda",
    score: str = "accuracy",
) -> Figure:
    """The training and held-out score at each value of a setting."""
    figure, axes = chart()
    axes.plot(training, "o-", color=TRAINING, label="training")
    axes.plot(held_out, "s-", color=HELD_OUT, label="held out")
    axes.set_xticks(
        range(len(values)), [f"{v:g}" if isinstance(v, float) else plain(v) for v in values]
    )
    if score == "accuracy":
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=setting, ylabel=score)
    axes.legend(frameon=False)
    return figure
