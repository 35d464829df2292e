"""The commands that use a model: `predict`, `evaluate`, `report` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fastmlp
from fastmlp.cli.options import DataPath, Json, ModelPath, ReadOptions, Threads, output_option
from fastmlp.cli.printing import say, say_json, say_table, tell
from fastmlp.files import check_outputs

Threshold = Annotated[
    float | None,
    Option(metavar="P", help="Answer yes, or the positive class, from this probability on."),
]


def predict(
    model_path: ModelPath,
    data: DataPath,
    reading: ReadOptions,
    output: Annotated[Path | None, output_option("FILE", "Instead of standard output.")] = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="A column to copy to the output.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    interval: Annotated[
        float | None,
        Option(metavar="COVERAGE", help="Add bounds that hold this fraction of targets."),
    ] = None,
    explain: Annotated[
        bool, Option("--explain", help="Add each column's part in the prediction.")
    ] = False,
    threshold: Threshold = None,
    threads: Threads = None,
) -> None:
    """Predict each row, as CSV."""
    check_outputs([output], [model_path, data, reading.labels])
    model = fastmlp.load(model_path).with_threshold(threshold)
    dataset = reading.open(data, model=model, id_column=id_column)
    tell(*dataset.notes)
    with fastmlp.use_threads(threads):
        to = output or sys.stdout.buffer
        fastmlp.write_predictions(
            model, dataset, to, probabilities, interval=interval, explain=explain
        )


def evaluate(
    model_path: ModelPath,
    data: DataPath,
    reading: ReadOptions,
    lam: Annotated[float, Option("--lambda", help="Add this L2 regularisation to the cost.")] = 0.0,
    threshold: Threshold = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled rows."""
    from fastmlp.model.metrics import score_table
    from fastmlp.model.scoring import is_useless

    model = fastmlp.load(model_path).with_threshold(threshold)
    dataset = reading.open(data, model=model, labelled=True)
    tell(*dataset.notes)
    with fastmlp.use_threads(threads):
        result = fastmlp.evaluate_on(model, dataset, lam)
    stored = model.training.scores.held_out if threshold is None else None  # those were at 0.5
    if as_json:
        context = {"training_rows": result.training_rows, "held_out_in_training": stored}
        say_json(result.as_dict() | context)
        return
    say(f"{'Training score: ' * bool(result.training_rows)}{result}\n")
    title = "with training rows" if result.training_rows else "these rows"
    columns = {title: result.scores, "a constant": result.constant, "held out in training": stored}
    say_table(score_table(columns))
    say()
    say_table(result.table())
    if is_useless(model, result):
        tell("warning: the model is no better than a constant on these rows")


def report(
    model_path: ModelPath,
    reading: ReadOptions,
    page: Annotated[Path, output_option("PAGE", "The HTML page to write.")],
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Labelled rows to score it on.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a page about a model's quality and mistakes."""
    check_outputs([page], [model_path, data, reading.labels])
    model = fastmlp.load(model_path)
    dataset = reading.open(data, model=model, labelled=True) if data else None
    if dataset:
        tell(*dataset.notes)
    verdict = fastmlp.write_report(model, page, dataset)
    if as_json:
        say_json({"page": str(page), "verdict": verdict})
    else:
        say(f"{verdict}\nWrote {page}")


def export(
    model_path: ModelPath,
    output: Annotated[Path, output_option("FILE", "Ending in .onnx or .mat.")],
) -> None:
    """Write a model as ONNX, or as Thetas for Octave and MATLAB."""
    check_outputs([output], [model_path])
    fastmlp.export(fastmlp.load(model_path), output)
    say(f"Wrote {output}")
