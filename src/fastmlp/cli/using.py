"""The commands that use a model: `predict`, `evaluate`, `report` and `export`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import fastmlp
from fastmlp.cli.options import DataPath, Json, ModelPath, Reading, Threads
from fastmlp.cli.printing import say, say_json, say_table, tell, tell_notes


def predict(
    model_path: ModelPath,
    data: DataPath,
    reading: Reading,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Instead of standard output.")
    ] = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COLUMN", help="A column to carry along.")
    ] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    threads: Threads = None,
) -> None:
    """Predict each row, as CSV."""
    from fastmlp.files import check_outputs

    check_outputs([output], [model_path, data, reading.labels])
    model = fastmlp.load(model_path)
    dataset = fastmlp.open_data(data, model=model, id_column=id_column, **reading.arguments())
    tell_notes(dataset)
    with fastmlp.use_threads(threads):
        fastmlp.write_predictions(model, dataset, output or sys.stdout.buffer, probabilities)


def evaluate(
    model_path: ModelPath,
    data: DataPath,
    reading: Reading,
    lam: Annotated[float, Option("--lambda", help="Add this L2 regularisation to the cost.")] = 0.0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a model on labelled rows."""
    from fastmlp.model.metrics import score_table
    from fastmlp.model.scoring import is_useless

    model = fastmlp.load(model_path)
    dataset = fastmlp.open_data(data, model=model, labelled=True, **reading.arguments())
    tell_notes(dataset)
    with fastmlp.use_threads(threads):
        result = fastmlp.evaluate_on(model, dataset, lam)
    stored = model.training.scores.held_out
    if as_json:
        say_json(
            result.as_dict()
            | {"training_rows": result.training_rows, "held_out_in_training": stored}
        )
        return
    say(f"{'Training score: ' * bool(result.training_rows)}{result}\n")
    title = "with training rows" if result.training_rows else "these rows"
    say_table(
        score_table(
            {title: result.scores, "a constant": result.constant, "held out in training": stored}
        )
    )
    say()
    say_table(result.table())
    if is_useless(model, result):
        tell("warning: the model is no better than a constant on these rows")


def report(
    model_path: ModelPath,
    reading: Reading,
    page: Annotated[Path, Option("--output", "-o", metavar="PAGE", help="The HTML page to write.")],
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Labelled rows to score it on.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a page about a model's quality and mistakes."""
    from fastmlp.files import check_outputs

    check_outputs([page], [model_path, data, reading.labels])
    model = fastmlp.load(model_path)
    arguments = {"model": model, "labelled": True, **reading.arguments()}
    dataset = fastmlp.open_data(data, **arguments) if data else None
    tell_notes(dataset)
    verdict = fastmlp.write_report(model, page, dataset)
    if as_json:
        say_json({"page": str(page), "verdict": verdict})
    else:
        say(f"{verdict}\nWrote {page}")


def export(
    model_path: ModelPath,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Ending in .onnx or .mat.")
    ],
) -> None:
    """Write a model as ONNX, or as Thetas for Octave and MATLAB."""
    from fastmlp.files import check_outputs

    check_outputs([output], [model_path])
    fastmlp.export(fastmlp.load(model_path), output)
    say(f"Wrote {output}")
