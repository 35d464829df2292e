"""No output replaces what is in use, a failed write is an error, and nothing stays broken."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from helpers import python

QUICK = "--epochs", 2, "--ensemble", 1
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and limits")


@pytest.fixture
def frame(cli):
    x = np.random.default_rng(0).normal(size=400)
    frame = pl.DataFrame({"x": x, "label": np.where(x > 0, "Łódź", "Oslo")})
    frame.write_csv("a.csv")
    return frame


def run(*arguments, environment=None, **options):
    command = [sys.executable, "-m", "fastmlp", *map(str, arguments)]
    return subprocess.run(
        command, env=os.environ | (environment or {}), stderr=subprocess.PIPE, **options
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train folder -o folder/p.parquet", "also an input"),
        ("train m.checkpoint -o m", "also an input"),
        ("train x-images-idx3 -o x-labels-idx1", "also an input"),
        ("sweep m.trials --epochs 1,2 -o m", "also an input"),
        ("sweep a.csv --epochs 1,2 -o s --page ./s", "also another output"),
        ("sweep a.csv --epochs 1,2 -o s --page s.trials", "also another output"),
    ],
)
def test_an_output_replaces_no_file_in_use(cli, frame, command, message):
    Path("folder").mkdir()
    (
        frame.write_parquet("folder/p.parquet"),
        frame.write_csv("m.checkpoint"),
        frame.write_csv("m.trials"),
    )
    Path("x-images-idx3").write_bytes(b"\0\0\x08\x03" + b"\0\0\0\x02" * 3 + bytes(range(8)))
    Path("x-labels-idx1").write_bytes(b"\0\0\x08\x01\0\0\0\x02\0\1")
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert message in cli.error(*command.split())
    assert before == {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@posix
def test_standard_output_is_appended_to_and_checked(cli, frame):
    import resource

    cli("train", "a.csv", *QUICK, "-o", "m")
    Path("log").write_text("keep\n")
    with Path("log").open("a") as log:
        run("predict", "m", "a.csv", "-o", "/dev/stdout", stdout=log, check=True)
    assert Path("log").read_bytes().startswith(b"keep\nprediction")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))

    for command, unbuffered in ("predict", "1"), ("evaluate", "1"), ("evaluate", ""):
        with Path("out").open("w") as out:
            done = run(
                command,
                "m",
                "a.csv",
                environment={"PYTHONUNBUFFERED": unbuffered},
                stdout=out,
                preexec_fn=limit,
            )
        assert (done.returncode, done.stderr.splitlines()[-1]) == (1, b"error: File too large")


def test_a_narrow_code_page(frame):
    done = run(
        "train",
        "a.csv",
        *QUICK,
        "-o",
        "m",
        environment={"PYTHONIOENCODING": "cp1252"},
        stdout=subprocess.PIPE,
    )
    assert done.returncode == 0
    assert b"\\u0141" in done.stdout


@pytest.mark.parametrize("content", ['{"ab": [1', "[]", '{"ab": [1]}'])
def test_a_damaged_trials_file_is_named_and_kept(cli, frame, content):
    Path("s.trials").write_text(content)
    assert "s.trials is a damaged" in cli.error("sweep", "a.csv", "--epochs", "1,2", "-o", "s")
    assert Path("s.trials").read_text() == content


def test_stale_temporary_files_go(cli, frame):
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    stale = [Path(f".{name}.{ended.pid}-0123abcd.part") for name in ("m", "m.checkpoint")]
    kept = [Path(f".m.{os.getpid()}-0123abcd.part"), Path(".m.mine.part")]
    for path in stale + kept:
        path.touch()
    cli("train", "a.csv", *QUICK, "-o", "m")
    assert sorted(Path().glob(".*")) == sorted(kept)


def test_a_damaged_kernel_cache_costs_a_compilation(tmp_path):
    code = "import fastmlp; print(fastmlp.Network([4, 3]).forward([[1, 2, 3, 4]]))"
    expected = python(code, NUMBA_CACHE_DIR=tmp_path).stdout
    for number, path in enumerate(sorted(tmp_path.rglob("*.nbc"))):
        content = bytearray(path.read_bytes())
        content[len(content) // 2 : len(content) // 2 + 999] = bytes(999)
        path.write_bytes(content)
        if number == 0:
            os.truncate(next(tmp_path.rglob("*.nbi")), 9)
    again = python(code, NUMBA_CACHE_DIR=tmp_path)
    assert (again.stdout, "compiling" in again.stderr) == (expected, True)
    assert "compiling" not in python(code, NUMBA_CACHE_DIR=tmp_path).stderr


@posix
def test_a_full_kernel_cache_costs_a_compilation(tmp_path):
    code = """
        import resource, fastmlp
        resource.setrlimit(resource.RLIMIT_FSIZE, (99, 99))
        assert fastmlp.Network([4, 3]).forward([[1, 2, 3, 4]]).shape == (1, 3)
    """
    python(code, NUMBA_CACHE_DIR=tmp_path, PYTHONDONTWRITEBYTECODE=1)
