"""Checkpoints under kills, Ctrl-C and a full disk; and data that comes in blocks."""

import os
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import fastmlp
from fastmlp import memory
from fastmlp.data import dataset, sampling
from fastmlp.io import reading
from fastmlp.training import store
from fastmlp.training.loaders import BlockLoader
from helpers import passengers

TRAIN = [
    "train",
    "a.csv",
    "--epochs",
    "250",
    "--ensemble",
    "3",
    "--checkpoint-every",
    "0.03",
    "-o",
    "m",
]


def weights(path):
    return np.concatenate([net.parameters for net in fastmlp.load(path).networks])


@pytest.fixture
def unbroken(cli):
    X, y = passengers()
    X.assign(label=y).to_csv("a.csv", index=False)
    cli(*TRAIN[:-1], "whole")
    return weights("whole")


def start_and_wait_for_a_save():
    path = Path("m.checkpoint")
    before = path.stat().st_mtime_ns if path.exists() else 0
    process = subprocess.Popen(
        [sys.executable, "-m", "fastmlp", *TRAIN, "--resume"],
        stderr=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
    )
    while process.poll() is None and not (path.exists() and path.stat().st_mtime_ns > before):
        time.sleep(0.005)
    return process


@pytest.mark.skipif(sys.platform == "win32", reason="no such signals")
def test_kills_and_ctrl_c_lose_nothing(cli, unbroken):
    for delay in np.random.default_rng(0).uniform(0, 0.12, 3):
        process = start_and_wait_for_a_save()
        time.sleep(delay)
        process.kill()
        process.communicate()
        assert process.returncode == -signal.SIGKILL
    process = start_and_wait_for_a_save()
    process.send_signal(signal.SIGINT)
    said = process.communicate()[1].decode()
    assert process.returncode == 130, said
    assert "--resume" in said
    assert "Traceback" not in said

    assert "with epochs 250, not 251" in cli.error(*TRAIN, "--resume", "--epochs", 251)
    text = Path("a.csv").read_text()
    Path("a.csv").write_text(text.replace(",male,", ",female,", 9))
    assert "with other data" in cli.error(*TRAIN, "--resume")
    Path("a.csv").write_text(text)
    assert "Resuming" in cli.run(*TRAIN, "--resume").err
    assert_array_equal(weights("m"), unbroken)
    assert not Path("m.checkpoint").exists()


def test_a_resumed_network_does_not_change_its_recorded_state(cli, unbroken, monkeypatch):
    def stop(checkpoints, member, state):
        noted = checkpoints.state_of(member)
        assert not noted or len(noted["history"]["costs"]) == noted["history"]["evaluations"]
        calls.append(member)
        if len(calls) % 40 == 0:
            signal.raise_signal(signal.SIGINT)
        poll(checkpoints, member, state)

    calls, poll = [], fastmlp.Checkpoints.poll
    monkeypatch.setattr(fastmlp.Checkpoints, "poll", stop)
    for _ in range(2):
        assert cli.run(*TRAIN, "--resume", "--threads", 1).code == 130


def test_a_checkpoint_that_cannot_be_written_does_not_end_the_run(cli, unbroken):
    Path("m.checkpoint").mkdir()
    result = cli.run(*TRAIN)
    assert (result.code, result.err.count("cannot write m.checkpoint")) == (0, 1)
    assert_array_equal(weights("m"), unbroken)


def test_a_full_disk_keeps_the_last_checkpoint(cli, unbroken, monkeypatch):
    saves = []

    def fill_up(_):
        saves.append(1)
        if len(saves) > 3:
            raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert "cannot write m.checkpoint: No space" in cli.error(*TRAIN)
    assert "Resuming" in cli.run(*TRAIN, "--resume").err
    assert_array_equal(weights("m"), unbroken)


def test_resuming_the_second_run_by_time(cli, monkeypatch):
    X, y = passengers()
    X.assign(label=y).to_csv("a.csv", index=False)
    command = (
        "train",
        "a.csv",
        "--time",
        "booked",
        "--epochs",
        20,
        "--ensemble",
        2,
        "--threads",
        1,
        "-o",
    )
    cli(*command, "whole")
    poll = fastmlp.Checkpoints.poll

    def interrupt(checkpoints, member, state):
        if checkpoints._stage and member == 1 and state()["history"]["costs"]:
            signal.raise_signal(signal.SIGINT)
        poll(checkpoints, member, state)

    with monkeypatch.context() as patch:
        patch.setattr(fastmlp.Checkpoints, "poll", interrupt)
        assert cli.run(*command, "m").code == 130
    cli(*command, "m", "--resume")
    assert_array_equal(weights("m"), weights("whole"))


def test_each_block_is_a_fair_sample_and_each_row_comes_once():
    supply = BlockLoader(
        100_003, np.array([0, 5, 100_002]), 9000, lambda rows: (None, rows), lambda: None
    )
    blocks = [order for _, order in supply.epoch(np.random.default_rng(0))]
    assert sorted(np.concatenate(blocks)) == sorted(set(range(100_003)) - {0, 5, 100_002})
    assert all(
        np.ptp(np.bincount(block * 10 // 100_003)) < 0.04 * len(block) / 10 for block in blocks
    )


@pytest.fixture
def sorted_rows(monkeypatch):
    """Rows sorted by label, with a class of one row at the end, and limits that make them large."""
    for module, name, size in (
        (reading, "LARGE_BYTES", 1),
        (memory, "BLOCK_BYTES", 2**20),
        (sampling, "_SAMPLE_ROWS", 3000),
        (dataset, "_LARGE_MAP", 1),
    ):
        monkeypatch.setattr(module, name, size)
    X = np.random.default_rng(0).normal(size=(40_000, 50)).astype(np.float32).round(2)
    y = X[:, :5].argmax(axis=1)
    X, y = X[np.argsort(y)], np.sort(y)
    y[-1] = 5
    return X, y


@pytest.mark.parametrize("form", ["npy", "csv", "parquet"])
def test_large_files_stream(cli, sorted_rows, form, monkeypatch):
    X, y = sorted_rows
    frame = pl.DataFrame(X[:, :6]).with_columns(
        label=y, side=np.where(X[:, 0] > 0, "up,\n", "down")
    )
    arguments = [form]
    if form == "npy":
        np.save("X.npy", X), np.save("y.npy", y)
        arguments = ["X.npy", "--labels", "y.npy"]
    elif form == "csv":
        frame.write_csv(form)
    else:
        Path(form).mkdir()
        (
            frame[:9000].write_parquet("parquet/0.parquet"),
            frame[9000:].write_parquet("parquet/1.parquet"),
        )
    result = cli.json(
        "train", *arguments, "--hidden", 32, "--epochs", 4, "--ensemble", 1, "-o", "m"
    )
    assert result["held_out"]["accuracy"] > 0.93
    assert len(fastmlp.load("m").target.labels) == 6
    streamed = (
        cli.json("evaluate", "m", *arguments, "--lambda", 9),
        cli("predict", "m", arguments[0]),
    )
    monkeypatch.setattr(reading, "LARGE_BYTES", 2**40)
    whole = cli.json("evaluate", "m", *arguments, "--lambda", 9)
    assert streamed[0].pop("constant") == pytest.approx(whole.pop("constant"))
    for exact in "classes", "held_out_in_training":
        assert streamed[0].pop(exact) == whole.pop(exact)
    assert streamed[0] == pytest.approx(whole, rel=1e-5)
    assert streamed[1] == cli("predict", "m", arguments[0])


def test_resuming_in_the_middle_of_a_streamed_epoch(cli, sorted_rows, monkeypatch):
    np.save("X.npy", sorted_rows[0]), np.save("y.npy", sorted_rows[1])
    command = "train", "X.npy", "--labels", "y.npy", "--hidden", 8, "--epochs", 3, "-o"
    cli(*command, "whole")
    fetched, fetch = [], store.Store._fetch

    def interrupt(*arguments):
        fetched.append(1)
        if len(fetched) == 12:
            signal.raise_signal(signal.SIGINT)
        return fetch(*arguments)

    monkeypatch.setattr(store.Store, "_fetch", interrupt)
    assert cli.run(*command, "m").code == 130
    cli(*command, "m", "--resume")
    assert_array_equal(weights("m"), weights("whole"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_estimators_do_not_copy_a_mapped_array(tmp_path, sorted_rows, dtype):
    np.save(tmp_path / "X.npy", np.tile(sorted_rows[0], (4, 1)).astype(dtype))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y, model = X[:, 0] + X[:, 1], fastmlp.Regressor(16, epochs=2, random_state=0)
    model.fit(X[:5000], y[:5000])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * X.size / 2
    assert model.score(X, y) > 0.98


def test_sweep_and_report_on_a_large_file(cli, sorted_rows):
    X, y = sorted_rows
    pl.DataFrame(X[:, :5]).with_columns(label=y).write_csv("a.csv")
    options = "--hidden 16 --ensemble 1 --epochs 3 --rows 0.05,1 -o m"
    result = cli.json("sweep", "a.csv", *options.split())
    assert result["trials"][0]["validation"] < result["trials"][1]["validation"]
    assert result["held_out"]["accuracy"] > 0.9
    cli("report", "m", "a.csv", "-o", "r.html")
    assert f"{result['held_out']['accuracy']:.2%}" in Path("r.html").read_text(encoding="utf-8")
