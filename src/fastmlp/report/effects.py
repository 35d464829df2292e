"""The report's account of why a model predicts what it does."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fastmlp.arrays import Array, to_dense
from fastmlp.data.dataset import Dataset
from fastmlp.data.schema import Categorical, FreeText, Temporal
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.model.evaluation import Evaluation
from fastmlp.model.explanation import display_values, feature_names
from fastmlp.model.metrics import show_number
from fastmlp.model.model import Model
from fastmlp.report import analysis, charts
from fastmlp.report.page import Section
from fastmlp.report.style import PHONE_WIDTH, TRAINING, chart, distinct, shorten

_MOST_PERMUTED = 2000  # columns
_MOST_EXPLAINED = 300  # columns
_LEADING, _MOST_OUTPUTS, _REASONS = 6, 4, 3


def effects(model: Model, data: Dataset) -> list[Section]:
    """Which columns matter, and how the prediction moves with the leading ones."""
    if model.image_shape or model.schema.width > _MOST_PERMUTED:
        return []
    data = data.with_sample(0).sample()
    importance = analysis.permutation_importance(model, data.table, data.y, 0, data.weights)
    metric = "RMSE" if isinstance(model.target, Numbers) else "log loss"
    plots = [(charts.plot_importance(importance, metric), "The columns that it relies on most.")]
    text = "Each column is shuffled in turn. Correlated columns can each look unimportant."
    sections = [Section("Permutation importance", [text], plots)]

    rows = np.sort(np.random.default_rng(0).permutation(data.rows)[:2000])
    matrix, names = (
        to_dense(model.matrix(data.table.take(rows), False)),
        feature_names(model.schema),
    )
    leading = [names.index(name) for name, rise in importance.items() if rise > 0]
    leading = [at for at in leading if not isinstance(model.schema[at], FreeText)][:_LEADING]
    text = (
        "Each plot sets one column to a value in every row, and shows the mean prediction. "
        "It shows what the model has learned, which need not be a cause."
    )
    plots = [(_plot_dependence(model, matrix, at), names[at]) for at in leading]
    return sections + [Section("Partial dependence", [text], plots)] * bool(plots)


def _plot_dependence(model: Model, matrix: Array, position: int) -> Figure:
    (values, means), target = analysis.partial_dependence(model, matrix, position), model.target
    kind, names = model.schema[position], getattr(target, "names", target.columns)
    shown = np.sort(np.argsort(-np.ptp(means, axis=0), kind="stable")[:_MOST_OUTPUTS]).tolist()
    if isinstance(target, Classes) and len(names) == 2:
        shown = [target.positive]
    is_categorical = isinstance(kind, Categorical)
    figure, axes = chart(PHONE_WIDTH, 1.2 + 0.22 * len(values) if is_categorical else 2.6)
    x = np.rint(values * 86_400).astype("datetime64[s]") if isinstance(kind, Temporal) else values
    for k, label in zip(shown, distinct([names[k] for k in shown], 16), strict=True):
        style: dict[str, Any] = {
            "label": f" {label}",
            "color": TRAINING if len(shown) == 1 else None,
        }
        if is_categorical:
            axes.plot(means[:, k], range(len(values)), "o", **style)
        else:
            axes.plot(x, means[:, k], ".-", **style)
    result = axes.xaxis if is_categorical else axes.yaxis
    if is_categorical:
        labels = distinct(display_values(model.schema, position, values).tolist(), 18)
        axes.set_yticks(range(len(values)), labels)
        axes.set_ylim(len(values) - 0.5, -0.5)
    elif isinstance(kind, Temporal):
        charts.show_dates(axes)
    else:
        axes.xaxis.set(
            major_locator=MaxNLocator(4, integer=not np.any(values % 1)),
            major_formatter=charts.all_digits,
        )
    result.set_major_locator(MaxNLocator(3 if is_categorical else 4))
    is_number = isinstance(target, Numbers)
    result.set_major_formatter(charts.all_digits if is_number else PercentFormatter(1))
    subject = "predicted" if is_number else "probability"
    if len(shown) == 1:
        subject += f"{'' if is_number else ' of'} {shorten(names[shown[0]], 18)}"
    else:
        figure.legend(frameon=False, loc="outside upper center", ncols=2)
    result.set_label_text(subject)
    return figure


def reasons(model: Model, rows: Dataset, result: Evaluation, worst: Array) -> list[str] | None:
    """For some mistakes, the columns that most pushed the prediction the wrong way."""
    if model.training.background is None or model.schema.width > _MOST_EXPLAINED:
        return None
    found, y_pred, y_true = (
        model.explanation(rows.table),
        result.y_pred[worst],
        result.y_true[worst],
    )
    values = found.values.reshape(rows.rows, model.schema.width, -1)
    errors = y_pred - (np.eye(y_pred.shape[1], dtype=bool)[y_true] if y_true.ndim == 1 else y_true)
    sizes = errors if y_true.ndim == 1 else abs(errors) / getattr(model.target, "scale", 1)
    texts = []
    for row, k in enumerate(sizes.argmax(axis=1)):
        parts, is_number = values[row, :, k], isinstance(model.target, Numbers)
        pushes = parts * np.sign(errors[row, k])
        leading = [at for at in np.argsort(-pushes, kind="stable")[:_REASONS] if pushes[at] > 0]
        amounts = [
            "+" * int(parts[at] > 0) + show_number(parts[at], 3)
            if is_number
            else f"{parts[at]:+.0%}"
            for at in leading
        ]
        names = (found.feature_names[at] for at in leading)
        texts.append(", ".join(map("{} {}".format, names, amounts, strict=True)))
    return texts
