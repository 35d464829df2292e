"""Sweeps, here and on a real Dask cluster on loopback."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fastmlp
from fastmlp.training import holdout, trials

GRID = {"lam": [0.0, 1.0, 300.0], "hidden": [(4,), (12,)]}
SETTINGS = {"epochs": 30}


@pytest.fixture
def file(cli, digits):
    np.savez("a.npz", X=digits[0][::10], y=digits[1][::10])
    return "a.npz"


def test_the_command(cli, file):
    options = "--recipe classic --lambda 0,1,300 --hidden 4/12 --epochs 30 --folds 2 -o m"
    result = cli.json("sweep", file, *options.split())
    assert len(result["trials"]) == 6
    assert (
        result["best"] == max(result["trials"], key=lambda trial: trial["validation"])["settings"]
    )
    assert fastmlp.load("m").networks[0].sizes[1] == 12
    assert sorted(path.name for path in Path().iterdir()) == ["a.npz", "m", "m.html"]


def test_a_learning_curve_and_a_failing_trial(cli, file):
    trials = cli.json("sweep", file, "--recipe", "classic", "--rows", "0.1,200,9999")["trials"]
    assert trials[0]["validation"] < trials[1]["validation"]
    assert "320 rows to train on" in trials[2]["error"]


def test_the_winners_rows_had_no_part_in_choosing_it(file, monkeypatch):
    data, used, score = fastmlp.read_data(file), [], trials.score
    for module in trials, holdout:
        monkeypatch.setattr(
            module,
            "score",
            lambda m, part, *a, **k: used.append(set(part.lines)) or score(m, part, *a, **k),
        )
    result = fastmlp.sweep(data, {"lam": [0.0, 1.0]}, "classic", SETTINGS, folds=2)
    assert len(used[-1]) == result.outcome.held_out.rows == 100
    assert used[-1].isdisjoint(set().union(*used[:-1]))


def test_an_interrupted_sweep_keeps_what_it_finished(file, monkeypatch):
    def interrupt(text):
        if text.startswith("4 of"):
            raise KeyboardInterrupt

    data, trial, run = fastmlp.read_data(file), trials._trial, []
    expected = fastmlp.sweep(data, GRID, "classic", SETTINGS).table()
    with fastmlp.use_threads(1), pytest.raises(KeyboardInterrupt):
        fastmlp.sweep(data, GRID, "classic", SETTINGS, journal="j", progress=interrupt)
    monkeypatch.setattr(trials, "_trial", lambda *job: run.append(job) or trial(*job))
    assert fastmlp.sweep(data, GRID, "classic", SETTINGS, journal="j").table() == expected
    assert len(run) == 2
    finished = Path("j").read_bytes()
    with pytest.raises(ValueError, match="j is from a sweep with other data or settings"):
        fastmlp.sweep(data, GRID, "classic", {"epochs": 5}, journal="j")
    assert Path("j").read_bytes() == finished


@pytest.fixture
def cluster(tmp_path):
    def start(*arguments):
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        more = [
            "--dashboard-address",
            "127.0.0.1:0",
            "--scheduler-file",
            tmp_path / "scheduler.json",
        ]
        return subprocess.Popen(command + more, stderr=subprocess.DEVNULL)

    from distributed import Client

    processes = [start("scheduler", "--port", "0")]
    processes += [start("worker", "--nthreads", "1", "--no-nanny") for _ in range(2)]
    try:
        with Client(scheduler_file=tmp_path / "scheduler.json", timeout=60) as client:
            client.wait_for_workers(2, 60)
            yield client, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.filterwarnings("ignore")
def test_on_a_dask_cluster(cli, file, cluster):
    client, workers = cluster
    command = (
        "sweep",
        file,
        "--recipe",
        "classic",
        "--lambda",
        "0,1,3",
        "--folds",
        2,
        "--epochs",
        20,
    )
    assert cli.json(*command, "--scheduler", client.scheduler.address) == cli.json(*command)

    data, model = (
        fastmlp.read_data(file),
        fastmlp.Classifier(8, epochs=3, ensemble=3, random_state=0),
    )
    expected = model.fit(data.X, data.y).predict_proba(data.X)
    with client.as_current(), joblib.parallel_config("dask"):
        assert_array_equal(model.fit(data.X, data.y).predict_proba(data.X), expected)

        def kill_a_worker(text):
            if text.startswith("1 of"):
                time.sleep(4)  # long enough for Dask to drop copies that it thinks are spare
                holders = next(
                    held for key, held in client.who_has().items() if "loads" in str(key)
                )
                os.kill(client.run(os.getpid)[holders[0]], signal.SIGKILL)

        survived = fastmlp.sweep(data, GRID, "classic", SETTINGS, folds=3, progress=kill_a_worker)
    assert any(worker.poll() for worker in workers)
    assert survived.table() == fastmlp.sweep(data, GRID, "classic", SETTINGS, folds=3).table()


def test_a_winner_is_scored_with_its_own_rows(file):
    data = fastmlp.read_data(file)
    result = fastmlp.sweep(data, {"rows": [0.1, 0.25]}, "classic", SETTINGS)
    assert (result.best.settings, result.outcome.training.rows) == ({"rows": 0.25}, 100)


def test_ties_and_failures_are_said(cli, file):
    out = cli("sweep", file, "--recipe", "classic", "--epochs", 3, "--rows", "9999,1,320")
    assert "2 settings tie" in out
    assert [line.split()[-1] for line in out.splitlines()[1:4]] == ["failed", "best", "tie"]
