"""The page for any model: how good it is, where it goes wrong, and what it looks at."""

from dataclasses import asdict
from functools import partial

import numpy as np

from fastmlp.arrays import Array, to_dense
from fastmlp.data.dataset import Dataset
from fastmlp.encoding.targets import Classes, Numbers, Target
from fastmlp.files import PathLike, check_outputs
from fastmlp.model.adapters import ModelLike, as_model
from fastmlp.model.description import describe_blend, units
from fastmlp.model.evaluation import Evaluation
from fastmlp.model.metrics import show_number
from fastmlp.model.model import Model
from fastmlp.model.recipe import SOLVERS
from fastmlp.report import analysis, charts, effects, images
from fastmlp.report.page import Section, write_page
from fastmlp.report.quality import describe_quality, score_rows
from fastmlp.report.style import Responsive

_MOST_CELLS_SHOWN = 12


def write_report(model: ModelLike, path: PathLike, data: Dataset | None = None) -> str:
    """Write one self-contained HTML page about a model, and give its verdict.

    If `data` is the file that it was trained on, only the rows that were held out are scored.
    """
    check_outputs([path], data.files if data else ())
    model = as_model(model)
    scored = score_rows(model, data) if data else None
    quality, headlines = describe_quality(model, scored)
    sections = [quality, *_training(model)]
    if scored:
        data, result = scored.data, scored.result
        sections += [*_errors(result), _worst(model, data, result), *effects.effects(model, data)]
    if model.image_shape:
        plot = images.plot_hidden_units(model)
        caption = "Red pixels excite a unit and blue ones inhibit it."
        sections.append(Section("What the first layer looks for", plots=[(plot, caption)]))
    net, count, names = model.networks[0], len(model.networks), model.target.columns
    networks = f"{count} network{'s' * (count > 1)} of {units(net)}"
    if model.blend:
        headlines.append((str(count), f"network{'s' * (count > 1)} in a blend"))
    else:
        headlines.append(("-".join(map(str, net.sizes)), networks))
    subject = ", ".join(names) if len(names) < 4 else f"{len(names)} targets"
    write_page(path, f"A model of {subject}", headlines, sections)
    return quality.text[0]


def _training(model: Model) -> list[Section]:
    if not (model.histories and model.training.recipe):
        return []
    history = model.histories[0]
    text = [f"Why training ended: {history.stop_reason}."]
    if len(model.networks) > 1:
        text[0] += (
            f" These curves and settings are of the first of its {len(model.networks)} networks."
        )
    if model.training.scores.is_by_time:
        text.append(
            "They are from the run with validation rows. The model was then trained on all rows."
        )
    if history.best_epoch and history.solver not in SOLVERS:
        text.append(
            "It is a linear model, and each epoch weakens its regularisation. That of epoch "
            f"{history.best_epoch} did best on validation rows."
        )
    elif history.best_epoch:
        text.append(
            f"The weights of epoch {history.best_epoch} were kept, which did best on validation rows. "
            "The training cost is taken with any dropout and label smoothing, so it can lie above "
            "the validation cost."
        )
    if not model.image_shape:
        text += [f"Left out: {name} ({why})." for name, why in list(model.left_out.items())[:8]]
    settings = [
        [name.replace("_", " "), f"{value:.3g}" if isinstance(value, float) else value]
        for name, value in asdict(model.recipe.candidate(history.candidate)).items()
        if value
    ]
    plots = [(charts.plot_costs(history), "The cost in each epoch.")]
    sections = [Section("Training", text, plots, [["setting", "value"], *settings])]
    if blend := describe_blend(model):
        how = "Several kinds of network were tried, and weighted on rows that they had not seen."
        sections.insert(0, Section("The blend", [how], table=blend))
    return sections


def _errors(result: Evaluation) -> list[Section]:
    table = result.table()
    if isinstance(result.target, Numbers):
        plots = [
            (charts.plot_residuals(result, i), f"{name}: no pattern should remain in the errors.")
            for i, name in enumerate(result.target.columns[:6])
        ]
        return [Section("Residuals", plots=plots, table=table)]
    by_class = Section("Labels", table=table)
    if isinstance(result.target, Classes):
        draw = partial(charts.plot_confusion, result)
        confusion = Responsive(draw(), lambda: draw(10, 12)), "Mistakes lie off the diagonal."
        by_class = Section("Confusion and classes", plots=[confusion], table=table)
    text = "Of answers given with 80% confidence, 80% should be right. Below the line is overconfident."
    calibration = charts.plot_calibration(result), "Larger points stand for more answers."
    sections = [by_class, Section("Calibration", [text], [calibration])]
    if "average_precision" in result.scores and not result.has_one_class:
        text = (
            "A lower threshold finds more of the positive class, and raises more false alarms. "
            "Give the one that you choose to predict and evaluate as --threshold."
        )
        plot = charts.plot_thresholds(result), "Precision and recall at each threshold."
        sections.append(Section("Threshold", [text], [plot]))
    return sections


def _worst(model: Model, data: Dataset, result: Evaluation) -> Section:
    title, errors, target = "Worst mistakes", analysis.row_errors(result), model.target
    worst = np.argsort(-errors, kind="stable")[: min(15, np.count_nonzero(errors))]
    if not len(worst):
        return Section(title, ["There are none."])
    if model.image_shape and isinstance(target, Classes):
        rows = data.take(np.sort(result.positions[np.argsort(-errors)[:24]]))
        plot = images.responsive_mistakes(model, rows.table, rows.y)
        return Section(title, plots=[(plot, "True class → prediction, and its confidence.")])
    rows = data.take(result.positions[worst]).load()
    table = [
        [line, _label(target, result.y_true[row]), _label(target, result.y_pred[row]), cells]
        for line, row, cells in zip(rows.lines, worst, _cells(rows), strict=True)
    ]
    table.insert(0, [data.schema.layout.unit, "true", "predicted", "values"])
    if not (reasons := effects.reasons(model, rows, result, worst)):
        return Section(title, table=table)
    for row, reason in zip(table, ["why", *reasons], strict=True):
        row.insert(3, reason)
    text = (
        "“Why” has the Shapley values of the columns that most pushed the prediction the wrong way."
    )
    return Section(title, [text], table=table)


def _label(target: Target, values: Array) -> str:
    """One row of `y_true` or `y_pred`, as text."""
    if isinstance(target, Classes):
        if np.ndim(values) == 0:
            return target.names[int(values)]
        return f"{target.names[values.argmax()]} ({values.max():.0%})"
    if isinstance(target, Numbers):
        return ", ".join(show_number(value) for value in values[:4])
    return ", ".join(target.columns[k] for k in np.flatnonzero(values > 0.5))


def _cells(data: Dataset) -> list[str]:
    """Each row's first values, as text."""
    X = to_dense(data.table.data[:, :_MOST_CELLS_SHOWN])
    names = [data.schema.name(at) for at in range(X.shape[1])]
    rows = X.rows() if hasattr(X, "rows") else X.tolist()
    digits = 7 if getattr(X, "dtype", None) == np.float32 else 12
    cells = [[_cell(value, digits) for value in row] for row in rows]
    return ["; ".join(map("{} = {}".format, names, row, strict=False)) for row in cells]


def _cell(value: object, digits: int) -> str:
    if value is None or value != value:
        return "(missing)"
    text = show_number(value, digits) if isinstance(value, float) else str(value)
    text = text.removesuffix(" 00:00:00")  # of a date
    return text if len(text) <= 80 else text[:79] + "…"
