"""Reading files, whole commands, streaming and clusters.

python benchmarks/commands.py reading|commands|streaming|cluster
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import numpy as np
import polars as pl
import psutil
from scipy.io import loadmat, savemat

import fastmlp
from timing import DATA, FASTMLP, command, race, seconds, verdict
from workloads import MNIST


def reading():
    random = np.random.default_rng(0)

    def table(megabytes, width):
        rows = megabytes * 10**6 // (7 * width)
        frame = pl.DataFrame(random.normal(size=(rows, width)).round(3))
        return frame.with_columns(
            town=pl.Series(["Cork", "Bonn", "Nice"]).gather(random.integers(0, 3, rows)),
            label=random.integers(0, 2, rows),
        )

    for megabytes in 1, 500:
        works = {}
        for width in 20, 5000:
            frame = table(megabytes, width)
            frame.write_csv(f"{width}.csv")
            works[f"{width}.csv"] = pl.read_csv
        frame.write_parquet("5000.parquet")
        savemat(
            "a.mat",
            {"X": random.random((megabytes * 320, 400)), "y": np.arange(megabytes * 320) % 10},
        )
        del frame
        for name, alone in (works | {"5000.parquet": pl.read_parquet, "a.mat": loadmat}).items():
            times = race(
                {"ours": partial(fastmlp.read_data, name), "alone": partial(alone, name)}, 3, 0
            )
            limit = round(1.5 * times["alone"] + 0.3, 2)
            verdict(
                f"Read {name}, {megabytes} MB",
                times["ours"],
                " s",
                at_most=limit,
                detail=f"alone {times['alone']:.3f} s",
            )


def commands():
    titanic, adult = DATA / "tables/titanic_train.csv", DATA / "tables/adult-train.csv"
    train, test = (MNIST / f"{split}-images-idx3-ubyte.gz" for split in ("train", "t10k"))
    works = {
        "Titanic": (titanic, titanic, "--target", "Survived"),
        "Adult": (adult, adult, "--target", "-1"),
        "MNIST": (train, test),
    }
    for name, (data, other, *options) in works.items():
        verdict(f"train, {name}", command("train", data, *options, "-o", "m", rounds=1), " s")
        verdict(
            f"predict, {name}",
            command("predict", "m", other),
            " s",
            at_most=1 if name == "Titanic" else None,
        )
        verdict(f"evaluate, {name}", command("evaluate", "m", other, rounds=1), " s")
        verdict(
            f"report, {name}",
            command("report", "m", other, "-o", "r.html", rounds=2),
            " s",
            at_most=5,
        )
        verdict(f"export, {name}", command("export", "m", "-o", "m.onnx", rounds=1), " s")
    verdict("check", command("check", rounds=1), " s")


def watch(*arguments):
    """A process's seconds and its peak resident memory, mapped pages included."""
    process, start, most = (
        psutil.Popen([FASTMLP, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
        time.perf_counter(),
        0,
    )
    while process.poll() is None:
        most = max(most, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode == 0
    return time.perf_counter() - start, most / 1e6


def streaming():
    random, times = np.random.default_rng(0), {}
    for rows in 600_000, 6_000_000:
        X = np.lib.format.open_memmap("X.npy", "w+", np.float32, (rows, 100))
        for part in np.split(X, 10):
            part[:] = random.standard_normal(part.shape, np.float32)
        np.save("y.npy", y := X[:, :10].argmax(axis=1))
        X.flush()
        times[rows], memory = watch(
            "train", "X.npy", "--labels", "y.npy", "--epochs", "2", "--hidden", "128", "-o", "m"
        )
    verdict("Memory to train on 2.4 GB", memory, " MB", at_most=1000)
    verdict(
        "Memory to evaluate on it",
        watch("evaluate", "m", "X.npy", "--labels", "y.npy")[1],
        " MB",
        at_most=1000,
    )
    verdict("Memory to predict it", watch("predict", "m", "X.npy")[1], " MB", at_most=1000)
    verdict("Ten times the rows, time", times[6_000_000] / times[600_000], "x", at_most=12)
    model = fastmlp.Classifier(128, epochs=2, random_state=0)
    mapped, loaded = np.load("X.npy", mmap_mode="r"), np.array(X)
    times = race(
        {"mapped": partial(model.fit, mapped, y), "loaded": partial(model.fit, loaded, y)}, 1
    )
    detail = f"{times['mapped']:.1f} s against {times['loaded']:.1f} s"
    verdict(
        "Rows a second, of those in memory",
        100 * times["loaded"] / times["mapped"],
        "%",
        70,
        detail=detail,
    )


def cluster():
    from distributed import Client, LocalCluster
    from joblib import parallel_config

    data, times = fastmlp.read_data(MNIST / "t10k-images-idx3-ubyte.gz"), {}
    for count in 1, 2:
        with (
            LocalCluster(
                n_workers=count, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
            ) as workers,
            Client(workers),
            parallel_config("dask"),
        ):
            fastmlp.sweep(data, {"epochs": [1, 2, 3, 4]})  # the workers load their libraries
            grid = {
                "dropout": [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4],
                "lam": [0.0, 0.1, 1.0, 10.0],
            }
            times[count] = seconds(
                partial(fastmlp.sweep, data, grid, settings={"epochs": 10, "ensemble": 1})
            )
    verdict(
        "A sweep on two workers, over one",
        times[1] / times[2],
        "x",
        1.7,
        detail=f"{times[2]:.1f} s against {times[1]:.1f} s",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        {"reading": reading, "commands": commands, "streaming": streaming, "cluster": cluster}[
            sys.argv[1]
        ]()
