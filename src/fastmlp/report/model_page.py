"""The page for any model: how good it is, where it goes wrong, and what it looks at."""

from typing import Any

import numpy as np

from fastmlp import workflow
from fastmlp.data.dataset import Dataset
from fastmlp.data.table import is_sparse
from fastmlp.data.text import to_str
from fastmlp.encoding.targets import Classes, Numbers
from fastmlp.evaluation import Evaluation
from fastmlp.files import PathLike, check_output
from fastmlp.model import Model
from fastmlp.report import analysis, charts, pictures
from fastmlp.report.analysis import show_score
from fastmlp.report.page import Section, write_page

_NAMES = {"f1": "F1", "roc_auc": "ROC AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R²"}
_MOST_PERMUTED = 2000  # columns


def _name(score: str) -> str:
    return _NAMES.get(score, score.replace("_", " "))


def write_report(model: Any, path: PathLike, data: Dataset | None = None) -> str:
    """Write one self-contained HTML page about a `Model` or a fitted estimator.

    If `data` is the very data that it was trained on, only its held-out rows are scored. Gives
    the verdict on overfitting.
    """
    check_output(path)
    model = getattr(model, "model_", model)
    stored = model.training.get("scores", {})
    training, unseen, constant, result = stored.get("training"), stored.get("held_out"), None, None
    where = "the rows that training held out" if unseen else "its training rows"
    if data is not None:
        name = data.path.name if data.path else "the data"
        known = workflow.training_split(model, data)
        if data.is_large and not (known and len(known[1])):
            rows, data = data.rows, data.with_sample(0).sample()
            where = f"a sample of {data.rows:,} of the {rows:,} rows of {name}"
        elif known is None:
            where = f"the {data.rows:,} rows of {name}"
        elif len(known[1]):
            data = data.take(known[1]).load()
            where = f"the {data.rows:,} rows of {name} that training held out"
        result = workflow.score(model, data)
        constant = analysis.baseline(result).scores
        unseen = result.scores if known is None or len(known[1]) else None

    columns = {"scored rows": unseen, "training rows": training, "a constant": constant}
    shown = {title: scores for title, scores in columns.items() if scores}
    main = unseen or training or {}
    table = [
        [_name(score), *(show_score(score, scores[score]) for scores in shown.values())]
        for score in main
    ]
    text = [analysis.verdict(model, training, unseen, constant)]
    if main:
        text.append(
            f"Scored on {where}."
            + " The constant is their mean, or their commonest class." * bool(constant)
        )
    sections = [
        Section("Quality", text, table=[["", *shown], *table] if main else ()),
        *_training(model),
    ]
    if data is not None and result is not None:
        sections += [*_errors(result), _worst(model, data, result), *_importance(model, data)]
    if model.picture:
        caption = "Red pixels excite a unit and blue ones inhibit it."
        sections.append(
            Section(
                "What the first layer looks for",
                plots=[(pictures.plot_hidden_units(model), caption)],
            )
        )
    headlines = [
        (show_score(score, main[score]), _name(score))
        for score in ("accuracy", "log_loss", "rmse", "r2")
        if score in main
    ]
    net = model.networks[0]
    headlines.append(
        (
            "-".join(map(str, net.sizes)),
            f"{len(model.networks)} network(s) of {net.activation} units",
        )
    )
    names = model.target.columns
    write_page(
        path,
        f"A model of {', '.join(names) if len(names) < 4 else f'{len(names)} targets'}",
        headlines,
        sections,
    )
    return text[0]


def _training(model: Model) -> list[Section]:
    if not model.histories:
        return []
    history = model.histories[0]
    text = [f"Why training ended: {history.stop_reason}."]
    if len(model.networks) > 1:
        text[0] += f" These curves are of the first of its {len(model.networks)} networks."
    if history.best_epoch:
        text.append(
            f"The weights of epoch {history.best_epoch} were kept, which did best on validation rows. "
            "The training cost is taken with any dropout and label smoothing, so it can lie above "
            "the validation cost."
        )
    text += [
        f"Left out: {name} ({why})."
        for name, why in list(model.left_out.items())[:8]
        if not model.picture
    ]
    recipe = model.training["recipe"].items()
    settings = [
        [name.replace("_", " "), f"{value:.3g}" if isinstance(value, float) else value]
        for name, value in recipe
        if value
    ]
    return [
        Section(
            "Training",
            text,
            [(charts.plot_costs(history), "The cost in each epoch.")],
            [["setting", "value"], *settings],
        )
    ]


def _errors(result: Evaluation) -> list[Section]:
    if isinstance(result.target, Numbers):
        plots = [
            (charts.plot_residuals(result, i), f"{name}: no pattern should remain in the errors.")
            for i, name in enumerate(result.target.columns[:6])
        ]
        return [Section("Residuals", plots=plots, table=result.table())]
    confusion = (
        [(charts.plot_confusion(result), "Mistakes lie off the diagonal.")]
        if isinstance(result.target, Classes)
        else []
    )
    meaning = "Of answers given with 80% confidence, 80% should be right. Below the line is overconfident."
    return [
        Section(
            "Confusion and classes" if confusion else "Labels",
            plots=confusion,
            table=result.table(),
        ),
        Section(
            "Calibration",
            [meaning],
            [(charts.plot_calibration(result), "Larger points stand for more answers.")],
        ),
    ]


def _worst(model: Model, data: Dataset, result: Evaluation) -> Section:
    errors, target = analysis.row_errors(result), model.target
    worst = np.argsort(-errors, kind="stable")[: min(15, np.count_nonzero(errors))]
    if not len(worst):
        return Section("Worst mistakes", ["There are none."])
    if model.picture and isinstance(target, Classes):
        plot = pictures.plot_mistakes(model, data.table, data.y)
        return Section(
            "Worst mistakes", plots=[(plot, "True class → prediction, and how sure it was.")]
        )

    def answer(values: Any) -> str:
        if isinstance(target, Classes):
            return (
                f"{target.names[values.argmax()]} ({values.max():.0%})"
                if np.ndim(values)
                else target.names[values]
            )
        if isinstance(target, Numbers):
            return ", ".join(f"{value:.6g}" for value in values[:4])
        return ", ".join(
            name for name, value in zip(target.columns, values, strict=True) if value > 0.5
        )

    X = data.table.take(worst).data[:, :12]
    X = X.toarray() if is_sparse(X) else X
    columns = X.T.tolist() if isinstance(X, np.ndarray) else [column.to_list() for column in X]
    features = {data.schema.name(at): column for at, column in enumerate(columns)}
    rows = [
        [
            data.lines[row],
            *(
                text[:60]
                for text in (
                    answer(result.truth[row]),
                    answer(result.values[row]),
                    *(_cell(column[i]) for column in features.values()),
                )
            ),
        ]
        for i, row in enumerate(worst)
    ]
    return Section("Worst mistakes", table=[["line", "true", "predicted", *features], *rows])


def _cell(value: Any) -> str:
    return (
        ""
        if value is None or value != value
        else f"{value:.6g}"
        if isinstance(value, float)
        else to_str(value)
    )


def _importance(model: Model, data: Dataset) -> list[Section]:
    if model.picture or model.schema.width > _MOST_PERMUTED:
        return []
    found = analysis.permutation_importance(model, data.table, data.y)
    text = (
        "Each column is shuffled in turn. Columns that repeat each other can each look unimportant."
    )
    plot = charts.plot_importance(
        found, "RMSE" if isinstance(model.target, Numbers) else "log loss"
    )
    return [
        Section("Permutation importance", [text], [(plot, "The columns that it relies on most.")])
    ]
