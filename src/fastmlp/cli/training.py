"""`fastmlp train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import fastmlp
from fastmlp.cli.options import DataPath, Json, Seed, Threads, pairs, whole_numbers
from fastmlp.cli.printing import describe, say, say_json, say_table, status


def train(
    data: DataPath,
    model_path: Annotated[Path, Option("-o", metavar="MODEL", help="Where to save the model.")],
    recipe: Annotated[Literal["classic"], Option(help="The settings to start from.")] = "classic",
    hidden: Annotated[
        str | None, Option(metavar="SIZES", help="Hidden layers, such as 64,64.")
    ] = None,
    activation: Annotated[str | None, Option(help="sigmoid, tanh, relu or identity.")] = None,
    output: Annotated[str | None, Option(help="Output units: sigmoid, softmax or linear.")] = None,
    solver: Annotated[str | None, Option(help="lbfgs, cg, tnc, gd, sgd, adam or rmsprop.")] = None,
    lam: Annotated[float | None, Option("--lambda", help="The L2 penalty.")] = None,
    learning_rate: Annotated[float | None, Option("--learning-rate", "--step-size")] = None,
    epochs: Annotated[int | None, Option(min=1)] = None,
    batch_size: Annotated[int | None, Option(min=1)] = None,
    holdout: Annotated[
        float, Option("--holdout", "--held-out", help="The share kept for testing.")
    ] = 0.2,
    label_names: Annotated[str | None, Option(help="Display names, such as 10=0.")] = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Train a model, and report its quality on held-out rows."""
    from fastmlp.files import check_output
    from fastmlp.training.fit import fit
    from fastmlp.training.recipe import Recipe
    from fastmlp.training.split import hold_out

    check_output(model_path, [data])
    given: dict[str, Any] = {
        "hidden": None if hidden is None else whole_numbers("--hidden", hidden),
        "activation": activation,
        "output": output,
        "solver": solver,
        "lam": lam,
        "learning_rate": learning_rate,
        "epochs": epochs,
        "batch_size": batch_size,
    }
    chosen = replace(Recipe(), **{key: value for key, value in given.items() if value is not None})
    dataset = fastmlp.read_data(data)
    kept, aside = hold_out(dataset.y, holdout, seed)
    X, y = dataset.X, dataset.y
    with fastmlp.use_threads(threads), status() as show:
        model = fit(
            X[kept],
            y[kept],
            chosen,
            seed=seed,
            picture=dataset.picture,
            names=pairs("--label-names", label_names),
            callback=lambda h: show(f"epoch {h.epochs}, cost {h.costs[-1]:.6f}"),
        )
    model.save(model_path)
    training = fastmlp.evaluate(model, X[kept], y[kept], chosen.lam)
    held_out = fastmlp.evaluate(model, X[aside], y[aside]) if len(aside) else None
    if as_json:
        say_json({"training": training.as_dict(), "held_out": held_out and held_out.as_dict()})
        return
    say(f"Stopped: {model.training['history']['stop_reason']}")
    say(f"Training: {describe(training)}")
    if held_out:
        say(f"Held out: {describe(held_out)}\n")
    say_table((held_out or training).class_table())
    say(f"\nSaved {model_path}")
