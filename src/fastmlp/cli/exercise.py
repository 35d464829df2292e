"""`fastmlp demo` and `fastmlp check`."""

import contextlib
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

import fastmlp
from fastmlp.cli.options import Json, Seed, output_option
from fastmlp.cli.printing import say, say_json, say_table, status


def demo(
    page: Annotated[Path, output_option("PAGE", "The page to write.")] = Path("fastmlp-demo.html"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Do the classic digit exercise, and write a page about it."""
    with status() as show:
        result = fastmlp.run_demo(page, seed, show)
    if as_json:
        say_json({**result.as_dict(), "page": str(page)})
        return
    for lam, checked in result.checks.items():
        verdict, difference = "passed" if checked else "FAILED", checked.relative_difference
        say(f"Gradient check at lambda {lam:g}: {verdict}, relative difference {difference:.1e}")
    main = result.main
    say(f"\nTrained 400-25-10 at lambda {main.lam:g} in {main.history.seconds:.2f} s")
    say(f"Training: {main.training}\nHeld out: {main.held_out}\n")
    say_table(main.held_out.table())
    say("\nFrom overfitting to underfitting:")
    say_table(result.sweep_table())
    say(f"\nWrote {page}. Open it in a browser to see what the network learned.")


def check(
    function: Annotated[
        str | None,
        Argument(
            metavar="[FILE.py:FUNCTION]",
            help="Your function of (thetas, X, Y, lam) that returns (cost, gradient). It is run.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare backpropagation with finite differences on a 3-5-3 network."""
    # What the learner's code prints must not mix with the result.
    with contextlib.redirect_stdout(sys.stderr):
        imported = _import_function(function) if function else None
        results = {lam: fastmlp.check_small_network(imported, lam) for lam in (0.0, 3.0)}
    passed = all(results.values())
    if as_json:
        checks = [{"lambda": lam, **result.as_dict()} for lam, result in results.items()]
        say_json({"passed": passed, "checks": checks})
    else:
        for lam, result in results.items():
            say(f"lambda = {lam:g}")
            rows = [
                [e.name, f"{e.numerical:.12f}", f"{e.analytic:.12f}", "" if e.agrees else "wrong"]
                for e in result.entries
            ]
            if rows:
                say_table([["parameter", "numerical", "backpropagation", ""], *rows])
            say(f"{result}\n")
    raise typer.Exit(0 if passed else 1)


def _import_function(reference: str) -> Callable[..., object]:
    file, _, name = reference.rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f"name a function as FILE.py:FUNCTION; got {reference!r}")
    if not Path(file).is_file():
        raise ValueError(f"{file}: no such file")
    sys.path.insert(0, str(Path(file).resolve().parent))  # as when the file is run
    with _error_context(file):
        found = runpy.run_path(file).get(name)
    if not callable(found):
        raise ValueError(f"{file} defines no function {name}")
    return _error_context(file)(found)


@contextlib.contextmanager
def _error_context(file: str) -> Iterator[None]:
    """Report an exception in the learner's file by its line."""
    try:
        yield
    except Exception as error:
        lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise ValueError(f"{place}: {type(error).__name__}: {error}") from None
