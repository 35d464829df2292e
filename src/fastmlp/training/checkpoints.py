"""Saving a run's whole state now and then, and on Ctrl-C, so that it can be resumed."""

import contextlib
import json
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastmlp.files import PathLike, remove_stale_parts
from fastmlp.model.recipe import Recipe
from fastmlp.model.serialization import read_document, write_document

State = dict[str, Any]  # plain data, as it is saved


class Interrupted(Exception):
    """Ends one network's training after its state has been recorded."""


def _as_saved(settings: object) -> Any:
    return json.loads(json.dumps(settings, default=lambda number: number.item()))


def _only_warnings(message: str) -> None:
    if message.startswith("warning: "):
        warnings.warn(message.removeprefix("warning: "), stacklevel=2)


class Checkpoints:
    """Where and how often to save. Networks are independent, so each saves at its own moments.

    Args:
        every: Seconds between saves.
        resume: Go on from the file, if it is there. The data and settings must be the same.
        tell: Is given messages for the user. By default only problems are shown, as warnings.
    """

    def __init__(
        self,
        path: PathLike,
        every: float = 300,
        resume: bool = False,
        tell: Callable[[str], None] | None = None,
    ) -> None:
        self.path, self._every, self._resume = Path(path), every, resume
        self._tell = tell or _only_warnings
        self._lock, self._is_interrupted = threading.Lock(), False
        self._run: State = {}
        self._states: State = {}
        self._saved: dict[int, float] = {}
        self._stage, self._problem = "", ""

    @contextlib.contextmanager
    def during(self, run: State) -> Iterator[None]:
        """The block in which a run trains. `run` is its settings and a digest of its data."""
        if not self._stage:
            self._run = _as_saved(run)
            self._states = self._read()
        self._saved, self._is_interrupted = {}, False
        is_main = threading.current_thread() is threading.main_thread()
        self._handler = signal.getsignal(signal.SIGINT)
        if is_main and self._handler is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._on_signal)
        try:
            yield
            if self._is_interrupted:
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            with self._lock:
                if self._write():
                    self._tell(
                        f"Interrupted, and saved {self.path}. Go on by the same command with --resume."
                    )
            raise
        finally:
            self._stage = ""
            if is_main and self._handler is signal.default_int_handler:
                signal.signal(signal.SIGINT, self._handler)

    def next_stage(self) -> None:
        """Keep the next run, which follows from the last one, in the same file."""
        self._stage = "second "

    def _on_signal(self, *_: object) -> None:
        self._is_interrupted = True
        signal.signal(signal.SIGINT, self._handler)  # a second Ctrl-C does not wait

    def _read(self) -> State:
        if not self.path.is_file():
            if self._resume:
                self._tell(f"There is no {self.path} yet, so this starts from the beginning.")
            return {}
        if not self._resume:
            self._tell(
                f"Starting anew, which will replace {self.path}. To go on from it, give --resume."
            )
            return {}
        saved = read_document(self.path, "checkpoint", lambda version: {})
        # A setting that the file is too old to know was then at its default.
        # Settings come first: changing one, such as the seed, can also change the data's digest.
        for name, value in sorted(self._run.items(), key=lambda item: item[0] == "data"):
            if (before := saved["run"].get(name, _as_saved(getattr(Recipe, name, None)))) != value:
                title = "lambda" if name == "lam" else name
                what = (
                    f"other {name}"
                    if name in ("data", "candidates")
                    else f"{title} {before}, not {value}"
                )
                raise ValueError(f"cannot resume: {self.path} is from a run with {what}")
        self._tell(f"Resuming from {self.path}.")
        return saved["networks"]

    def state_of(self, member: int) -> State | None:
        """What was last recorded for one network."""
        return self._states.get(f"{self._stage}{member}")

    def poll(self, member: int, state: Callable[[], State] | None) -> None:
        """Between two updates: save if it is time, and raise `Interrupted` after Ctrl-C."""
        is_interrupted = self._is_interrupted
        is_due = time.monotonic() - self._saved.setdefault(member, time.monotonic()) >= self._every
        if state and (is_due or is_interrupted):
            self.record(member, state(), write_now=not is_interrupted)
        if is_interrupted:
            raise Interrupted

    def record(self, member: int, state: State, write_now: bool = False) -> None:
        """Keep one network's state. It is written now, or if the last save is old, or with the next."""
        with self._lock:
            self._states[f"{self._stage}{member}"] = state
            oldest = min(self._saved.copy().values(), default=0)
            if write_now or time.monotonic() - oldest >= self._every:
                self._write()
                self._saved[member] = time.monotonic()

    def _write(self) -> bool:
        """Whether it could be written. A failure costs the checkpoint, and not the run."""
        try:
            content = {"run": self._run, "networks": dict(self._states)}
            write_document(self.path, "checkpoint", content)
        except OSError as error:
            problem = f"warning: {error.strerror or error}; going on without it"
            if problem != self._problem:
                self._problem = problem
                self._tell(problem)
            return False
        return True

    def remove(self) -> None:
        """Delete the file, once the model is safe."""
        remove_stale_parts(self.path)
        with contextlib.suppress(OSError):
            self.path.unlink()
