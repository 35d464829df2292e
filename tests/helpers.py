import json
import os
import subprocess
import sys
import textwrap
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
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


def passengers(rows=600, seed=0):
    """A made-up frame with every kind of column, and labels that depend on most of them."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "PassengerId": np.arange(rows) + 1000 * seed,
            "name": [f"Passenger {seed} {row}" for row in range(rows)],
            "sex": random.choice(["male", "female"], rows),
            "age": np.where(random.random(rows) < 0.2, np.nan, random.integers(1, 80, rows)),
            "fare": random.lognormal(3, 0.7, rows).round(2),
            "port": random.choice(["Cork", "Köln", "Le Havre"], rows),
            "alone": random.random(rows) < 0.5,
            "booked": pd.Timestamp("2023-01-01")
            + pd.to_timedelta(random.integers(0, 700, rows), "D"),
            "year": 2024,
        }
    )
    luck = (
        2.0 * (X.sex == "female")
        + 2 * (X.age < 18)
        + np.log(X.fare)
        - X.alone
        + 2 * (X.booked.dt.day_of_week > 4)
    )
    return X, np.where(luck > 4.4, "saved", "lost")
