"""A report's scores, each labelled with what is known about the rows it was computed on."""

from dataclasses import replace
from typing import NamedTuple

from fastmlp.data.dataset import Dataset
from fastmlp.encoding.targets import Classes
from fastmlp.model import scoring
from fastmlp.model.evaluation import Evaluation
from fastmlp.model.metadata import Scores
from fastmlp.model.metrics import METRICS, score_table, show_score
from fastmlp.model.model import Model
from fastmlp.report.page import Section
from fastmlp.report.verdict import verdict

_HELD_OUT, _WITH_TRAINING = "held out", "with training rows"


class Scored(NamedTuple):
    """The rows that were scored, their scores, a title for those, and what is known about the rows."""

    data: Dataset
    result: Evaluation
    title: str
    description: str


def score_rows(model: Model, data: Dataset) -> Scored:
    """Score the held-out rows of the training file, a sample of other large data, or else all."""
    name = data.path.name if data.path else "the data"
    if held_out := scoring.held_out_rows(model, data):
        text = f"Scored on the {held_out.rows:,} rows of {name} that training held out."
        return Scored(held_out, scoring.score(model, held_out), _HELD_OUT, text)
    result = scoring.score_unknown_rows(model, data)
    text = f"Scored on the {data.rows:,} rows of {name}."
    if result.training_rows:
        text += (
            f" The model was trained on {scoring.how_many(result)} of them, so this is a training "
            "score, which flatters it."
        )
    elif not model.training.sketch:
        text += " The model has no sketch of its training rows, so these may include them."
    else:
        text += " It recognised no training rows, though it can miss a few, or heavily edited ones."
    return Scored(data, result, _WITH_TRAINING if result.training_rows else "these rows", text)


def describe_quality(model: Model, scored: Scored | None) -> tuple[Section, list[tuple[str, str]]]:
    """The section that begins with the verdict, and the page's headlines."""
    stored = model.training.scores
    columns = {_HELD_OUT: stored.held_out, "training": stored.training}
    constant, text = stored.held_out_constant or stored.training_constant, []
    rows = "held-out rows that it never saw"
    if stored.is_by_time:
        rows = "the latest rows, before it learned from those too"
    if note := scoring.repeats_note(stored):
        rows, text = "held-out rows", [note]
    if scored:
        result, constant = scored.result, scored.result.constant
        columns.pop(scored.title, None)
        columns = {scored.title: result.scores, **columns}
        text.insert(0, scored.description)
        if not stored.held_out and not result.training_rows:
            rows = "these rows, if they are new to it"
            stored = replace(stored, held_out=result.scores, held_out_constant=constant)
            stored.is_useless = scoring.is_useless(model, result)
    known = {title: scores for title, scores in columns.items() if scores}
    if constant:
        source = next(iter(known))
        text.append(
            f"The constant is the mean, or the classes' frequencies, of the column “{source}”."
        )
    if stored.latest:
        text.append(
            "The column “latest” is of a model trained on earlier rows, scored on the latest."
        )
    table = score_table(known | {"a constant": constant, "latest": stored.latest})
    # A score that includes training rows is the headline only if there is no other.
    title = min(known, key=lambda title: title in (_WITH_TRAINING, "training"), default="")
    main = known.get(title, {})
    meanings = [f"{metric.title} {metric}" for name, metric in METRICS.items() if name in main]
    notes = [meaning[0].upper() + meaning[1:] for meaning in meanings]
    is_binary = "average_precision" in main
    shown = ("roc_auc", "average_precision") if is_binary else ("log_loss", "rmse", "r2")
    headlines = [_headline(name, main, title) for name in ("accuracy", *shown) if name in main]
    if title != _HELD_OUT and (held_out := known.get(_HELD_OUT)):
        first = next(name for name in METRICS if name in held_out)
        headlines.append(_headline(first, held_out, _HELD_OUT))
    if is_binary and isinstance(target := model.target, Classes):
        notes.append(f"The positive class is {target.names[target.positive]}.")
    text.insert(0, verdict(stored, model.histories, rows, bool(model.blend)))
    return Section("Quality", text, table=table, notes=notes), headlines


def _headline(metric: str, scores: Scores, rows: str) -> tuple[str, str]:
    return show_score(metric, scores[metric]), f"{METRICS[metric].title}, {rows}"
