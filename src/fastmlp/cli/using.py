"""`fastmlp predict` and `fastmlp evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import fastmlp
from fastmlp.cli.options import DataPath, Json, ModelPath
from fastmlp.cli.printing import describe, say, say_json, say_table


def predict(
    model_path: ModelPath,
    data: DataPath,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Instead of standard output.")
    ] = None,
) -> None:
    """Predict each row, as CSV."""
    from fastmlp.encoding.targets import spell
    from fastmlp.files import atomic_write, check_output

    if output:
        check_output(output, [model_path, data])
    labels = fastmlp.load(model_path).predict(fastmlp.read_data(data, labelled=False).X)
    text = "\n".join(["prediction", *map(spell, labels.tolist())])
    if output is None:
        say(text)
        return
    with atomic_write(output) as file:
        file.write(f"{text}\n".encode())


def evaluate(
    model_path: ModelPath,
    data: DataPath,
    lam: Annotated[float, Option("--lambda", help="Add this L2 penalty to the cost.")] = 0.0,
    as_json: Json = False,
) -> None:
    """Score a model on labelled rows."""
    model, dataset = fastmlp.load(model_path), fastmlp.read_data(data)
    result = fastmlp.evaluate(model, dataset.X, dataset.y, lam)
    if as_json:
        say_json(result.as_dict())
        return
    say(f"{describe(result)}\n")
    say_table(result.class_table())
