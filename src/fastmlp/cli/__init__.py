"""The command line: options in, calls out, printing. Commands import what they need when run."""

import atexit
import gc
import io
import os
import sys
import warnings
from typing import Annotated

import typer

import fastmlp
from fastmlp.cli import exercise, handwriting, training, using
from fastmlp.cli.options import with_groups
from fastmlp.cli.printing import tell

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    exercise.demo,
    training.train,
    using.predict,
    using.evaluate,
    using.report,
    training.sweep,
    using.export,
    handwriting.read,
    handwriting.draw,
    exercise.check,
):
    app.command()(with_groups(_command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"fastmlp {fastmlp.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Train multilayer perceptrons fast on a CPU. Start with: fastmlp demo"""


def _show_warning(message: object, *_: object, **__: object) -> None:
    tell(f"warning: {message}")


def _make_output_safe() -> None:
    """Escape what the encoding lacks, and buffer: an unbuffered write can be partial unnoticed."""
    if sys.stdout is sys.__stdout__ and isinstance(sys.stdout, io.TextIOWrapper):
        if isinstance(sys.stdout.buffer, io.RawIOBase):
            buffer = io.BufferedWriter(io.FileIO(sys.stdout.fileno(), "w", closefd=False))
            sys.stdout = io.TextIOWrapper(buffer, sys.stdout.encoding, line_buffering=True)
        sys.stdout.reconfigure(errors="backslashreplace")


def _drop_unwritten_output() -> None:
    """Discard what cannot be flushed, or Python would retry at exit and change the exit status."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    """Run a command. Bad input gives a message and exit status 1, not a traceback."""
    warnings.showwarning = _show_warning
    # Importing libraries makes millions of lasting objects. Searching them for garbage, then and
    # at exit, would take a fifth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    _make_output_safe()
    try:
        try:
            app(prog_name="fastmlp")
        finally:
            sys.stdout.flush()  # now, while a failure can still be an error
    except BrokenPipeError:
        os._exit(141)  # as `head` expects; flushing would only fail again
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        tell(f"error: {place}{error.strerror or error}")
        _drop_unwritten_output()
        sys.exit(1)
    except (ValueError, MemoryError) as error:
        tell(f"error: {str(error) or 'out of memory'}")
        sys.exit(1)
