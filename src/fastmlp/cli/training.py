"""`fastmlp train` and `fastmlp sweep`."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option
from typer.models import OptionInfo

import fastmlp
from fastmlp.cli.options import (
    DataPath,
    Holdout,
    Json,
    ReadOptions,
    RecipeName,
    RecipeOptions,
    Repeated,
    Scheduler,
    Seed,
    SplitOptions,
    Task,
    Threads,
    pairs,
    whole_numbers,
)
from fastmlp.cli.printing import say, say_json, say_table, status, tell
from fastmlp.files import check_outputs

if TYPE_CHECKING:
    from fastmlp.training.holdout import Outcome

_LAMBDAS = [0.0, 0.3, 1.0, 3.0, 10.0, 30.0]


def train(
    data: DataPath,
    reading: ReadOptions,
    splitting: SplitOptions,
    settings: RecipeOptions,
    model_path: Annotated[Path, Option("-o", metavar="MODEL", help="Where to save the model.")],
    task: Task = None,
    recipe: RecipeName = "auto",
    hidden: Annotated[
        str | None, Option(metavar="SIZES", help="Hidden layers, such as 64,64.")
    ] = None,
    epochs: Annotated[int | None, Option(min=1, help="Passes over the data.")] = None,
    lam: Annotated[float | None, Option("--lambda", help="L2 regularisation strength.")] = None,
    learning_rate: Annotated[
        float | None, Option("--learning-rate", "--step-size", help="The peak learning rate.")
    ] = None,
    dropout: Annotated[float | None, Option(help="The fraction of hidden units dropped.")] = None,
    metric: Annotated[str | None, Option(help="The metric that picks the best epoch.")] = None,
    balance: Annotated[bool, Option("--balance", help="Use balanced class weights.")] = False,
    holdout: Holdout = None,
    label_names: Annotated[
        str | None, Option(metavar="PAIRS", help="Display names, such as 10=0.")
    ] = None,
    checkpoint_every: Annotated[
        float, Option(metavar="SECONDS", min=0, help="Save MODEL.checkpoint this often.")
    ] = 300,
    resume: Annotated[bool, Option("--resume", help="Resume from the checkpoint.")] = False,
    earlier: Annotated[
        Path | None, Option("--from", metavar="MODEL", help="Continue this model on the new rows.")
    ] = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Train a model, and report its quality on held-out rows."""
    from fastmlp.model.description import describe_blend
    from fastmlp.training.parallel import on_cluster
    from fastmlp.training.progress import progress

    checkpoints = fastmlp.Checkpoints(f"{model_path}.checkpoint", checkpoint_every, resume, tell)
    check_outputs([model_path], [data, reading.labels])
    sizes = None if hidden is None else whole_numbers("--hidden", hidden)
    changes = settings.changes(
        hidden=sizes,
        epochs=epochs,
        lam=lam,
        learning_rate=learning_rate,
        dropout=dropout,
        metric=metric,
    )
    start = fastmlp.load(earlier) if earlier else None
    dataset = reading.open(data, task=task, model=start, labelled=True, **vars(splitting))
    old_checkpoint = checkpoints.path if checkpoints.path.is_file() else None
    check_outputs([model_path, old_checkpoint], dataset.files)
    with fastmlp.use_threads(threads), on_cluster(scheduler), progress(True) as callback:
        outcome = fastmlp.train_on(
            dataset,
            recipe,
            changes,
            holdout=holdout,
            seed=seed,
            announce=tell,
            class_weight="balanced" if balance else None,
            label_names=pairs("--label-names", label_names),
            start=start,
            callback=callback,
            checkpoints=checkpoints,
        )
    outcome.model.save(model_path)
    checkpoints.remove()
    if as_json:
        say_json(outcome.as_dict())
        return
    if kept := describe_blend(outcome.model)[1:]:
        parts = (f"{weight} x {kind}" for kind, _, weight in kept)
        say(f"Blend:    {' + '.join(parts)}")
    say(f"Stopped:  {outcome.model.histories[0].stop_reason}\nTraining: {outcome.training}")
    if outcome.held_out:
        say(f"Held out: {outcome.held_out}")
    if outcome.latest:
        say(f"Latest:   {outcome.latest}")
    say()
    _say_scores(outcome)
    say_table((outcome.held_out or outcome.training).table())
    say(f"\nSaved {model_path}")


def _say_scores(outcome: Outcome) -> None:
    from fastmlp.model.metrics import score_table
    from fastmlp.model.scoring import repeats_note

    stored = outcome.model.training.scores
    columns = {
        "training": stored.training,
        "held out": stored.held_out,
        "a constant": stored.held_out_constant or stored.training_constant,
        "latest": stored.latest,
        "a constant there": stored.latest_constant,
    }
    say_table(score_table(columns))
    if note := repeats_note(stored):
        say("\n" + textwrap.fill(note, 90))
    if stored.is_by_time:
        held_out = "The latest rows were held out. " * bool(outcome.held_out)
        say(f"\n{held_out}The saved model was then trained again, on all the rows.")
    if outcome.latest:
        text = (
            "The held-out rows are a random sample, which can flatter dated rows. The latest rows "
            f"by {outcome.latest_by!r} were scored by another model, trained only on earlier ones. "
            "To predict the future, go by that score, and train with --time."
        )
        say("\n" + textwrap.fill(text, 90))
    say()


def _values(*names: str, help: str) -> OptionInfo:
    return Option(*names, metavar="VALUES", help=help)


def sweep(
    data: DataPath,
    reading: ReadOptions,
    splitting: SplitOptions,
    settings: RecipeOptions,
    model_path: Annotated[
        Path, Option("-o", metavar="MODEL", help="Where to save the best model.")
    ] = Path("best.safetensors"),
    page: Annotated[
        Path | None, Option(help="Where to draw the curves. [default: MODEL.html]")
    ] = None,
    task: Task = None,
    recipe: RecipeName = "auto",
    hidden: Annotated[
        Repeated, Option(metavar="SIZES", help="Layers to try, such as 25/100/64,64. Repeatable.")
    ] = None,
    lam: Annotated[
        Repeated, _values("--lambda", help="Such as 0,1,10. Swept if nothing else is.")
    ] = None,
    learning_rate: Annotated[
        Repeated, _values("--learning-rate", "--step-size", help="Such as 0.001,0.01.")
    ] = None,
    epochs: Annotated[Repeated, _values(help="Such as 10,30,100.")] = None,
    dropout: Annotated[Repeated, _values(help="Such as 0,0.1,0.3.")] = None,
    rows: Annotated[
        Repeated,
        _values("--rows", "--train-size", help="A learning curve: counts, or fractions up to 1."),
    ] = None,
    folds: Annotated[int | None, Option(min=2, help="Use k-fold cross-validation.")] = None,
    metric: Annotated[
        str | None, Option(help="The metric to compare by. [default: accuracy or rmse]")
    ] = None,
    holdout: Holdout = None,
    scheduler: Scheduler = None,
    seed: Seed = 0,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Train over a grid of settings, and keep the best model."""
    from fastmlp.training.parallel import on_cluster

    page, journal = page or Path(f"{model_path}.html"), Path(f"{model_path}.trials")
    check_outputs([model_path, page, journal], [data, reading.labels])
    grid = _grid(lam=lam, learning_rate=learning_rate, epochs=epochs, dropout=dropout, rows=rows)
    if hidden:
        shapes = "/".join(hidden).replace(";", "/").split("/")
        grid["hidden"] = [whole_numbers("--hidden", shape) for shape in shapes]
    single = [name for name, values in grid.items() if len(values) == 1 and name != "rows"]
    fixed = {name: grid.pop(name)[0] for name in single}
    if not grid and "lam" in fixed:
        raise ValueError(
            "give two or more values of some setting, such as --lambda 0,1,10 or --hidden 25/100"
        )
    dataset = reading.open(data, task=task, **vars(splitting))
    check_outputs([model_path, page, journal], dataset.files)
    tell(*dataset.notes)
    with fastmlp.use_threads(threads), on_cluster(scheduler), status() as show:
        result = fastmlp.sweep(
            dataset,
            grid or {"lam": _LAMBDAS},
            recipe,
            settings.changes(**fixed),
            folds=folds,
            holdout=holdout,
            metric=metric,
            seed=seed,
            journal=journal,
            progress=show,
        )
    result.outcome.model.save(model_path)
    fastmlp.write_sweep_page(result, page)
    journal.unlink(missing_ok=True)
    if as_json:
        say_json(result.as_dict())
        return
    say_table(result.table())
    say("".join(f"\n{note}" for note in result.notes()))
    say(f"The best, on rows that did not choose it: {result.outcome.held_out}\n")
    _say_scores(result.outcome)
    say(f"Saved {model_path}, and drew the curves in {page}")


def _grid(**options: Repeated) -> dict[str, list[object]]:
    """The numbers to try for each setting that was given."""
    grid: dict[str, list[object]] = {}
    for name, given in options.items():
        if given:
            text, parse = ",".join(given), int if name == "epochs" else float
            try:
                grid[name] = [parse(part) for part in text.split(",")]
            except ValueError:
                problem = f"the values of {name} must be numbers with commas; got {text!r}"
                raise ValueError(problem) from None
    return grid
