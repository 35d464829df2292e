"""A progress bar on standard error, or in a log, a line now and then."""

import contextlib
import math
import sys
import time
from collections.abc import Iterator

from fastmlp.model.history import History
from fastmlp.training.callbacks import Callback

_SECONDS_BETWEEN_LINES = 2


@contextlib.contextmanager
def progress(is_shown: bool, callback: Callback | None = None) -> Iterator[Callback | None]:
    """A callback that shows how training goes, and then asks `callback`."""
    if not is_shown:
        yield callback
        return
    import rich.progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    is_live = console.is_terminal or console.is_jupyter
    columns = bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeRemainingColumn()
    bar = bars.Progress(
        *columns, "{task.description}", console=console, transient=True, disable=not is_live
    )
    task, last_line = bar.add_task("", total=1), -math.inf

    def show(history: History) -> object:
        nonlocal last_line
        text = f"epoch {history.epochs}, cost {history.costs[-1]:.4f}"
        if history.validation_scores:
            text += f", validation {history.metric} {history.validation_scores[-1]:.4f}"
        bar.update(task, completed=history.progress, description=text)
        if not is_live and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            print(f"{history.progress:.0%}: {text}", file=sys.stderr)
        return callback and callback(history)

    with bar if is_live else contextlib.nullcontext():
        yield show
