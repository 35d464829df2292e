import json
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path
from typing import NamedTuple

import pytest

from fastmlp.cli import main

ROOT = Path(__file__).parents[1]


class Result(NamedTuple):
    code: int
    out: str
    err: str


class Command:
    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys = monkeypatch, capsys

    def run(self, *arguments):
        self.monkeypatch.setattr(sys, "argv", ["fastmlp", *map(str, arguments)])
        self.capsys.readouterr()
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stop:
            warnings.simplefilter("always", UserWarning)
            main()
        return Result(stop.value.code or 0, *self.capsys.readouterr())

    def __call__(self, *arguments):
        result = self.run(*arguments)
        assert result.code == 0, result.err
        return result.out

    def json(self, *arguments):
        return json.loads(self(*arguments, "--json"))

    def error(self, *arguments):
        result = self.run(*arguments)
        assert result.code != 0
        assert not result.out
        return result.err


def python(code, cwd=None, **environment):
    """Run code in a new process, and fail if it does. None removes a variable."""
    variables = {k: str(v) for k, v in {**os.environ, **environment}.items() if v is not None}
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=variables,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
