"""The manual's examples run, and the source lines that it quotes are real."""

import re
import shlex
from pathlib import Path

import pytest

from fastmlp.nn.activations import ACTIVATIONS
from fastmlp.nn.losses import OUTPUTS
from helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REAL_FILES = {"ex4data1.mat": "exercise", "ex4weights.mat": "exercise"}
REAL_FILES |= {"titanic_train.csv": "tables", "titanic_test.csv": "tables"}


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)
    return [(language, code) for language, code in found if language in languages]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "python", "console")], ids=lambda p: p.name
)
def test_examples_run(page, cli, request, monkeypatch):
    """`python` blocks are executed. In `console` blocks, each line shown must be in the output."""
    monkeypatch.setitem(ACTIVATIONS, "softplus", None)  # so that what a page adds is removed again
    monkeypatch.setitem(OUTPUTS, "quartic", OUTPUTS["linear"])
    scope = {"__name__": "example"}
    for language, code in blocks(page, "python", "console"):
        for name, folder in REAL_FILES.items():
            if name in code and not Path(name).exists():
                Path(name).symlink_to(request.getfixturevalue("data") / folder / name)
        if language == "python":
            exec(code, scope)
            continue
        for example in code.split("$ fastmlp ")[1:]:
            command, *shown = example.splitlines()
            output = cli(*shlex.split(command))
            assert all(line in output for line in shown), output


def test_quoted_source_is_current():
    """Those that name their file. test_architecture.py checks the one file that is quoted whole."""
    quotes = [code for page in PAGES for _, code in blocks(page, "py") if code.startswith("# ")]
    assert quotes
    for code in quotes:
        for line in map(str.strip, code.splitlines()):
            if line.startswith("# "):
                source = (ROOT / "src/fastmlp" / line[2:]).read_text(encoding="utf-8")
            else:
                assert line in source


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / link).exists(), link
