"""Imports point down, lazy ones too, and the backend's insides stay inside."""

import ast
import graphlib
import re

from helpers import ROOT

SOURCE = ROOT / "src/fastmlp"
# From the top. A part may import only those on later lines. docs/engine.md says what each is for.
LEVELS = [
    "__main__",
    "cli",
    "digits",
    "report gradcheck",
    "estimators sklearn reading",
    "training",
    "exports",
    "model",
    "encoding",
    "nn",
    "backend",
    "io",
    "data",
    "memory",
    "arrays errors files locking",
]
LEVEL = {part: level for level, line in enumerate(LEVELS) for part in line.split()}
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
    if path != SOURCE / "__init__.py"
}


def imports(module):
    names = []
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                names.append(inner if inner.removeprefix("fastmlp.") in MODULES else node.module)
    assert "fastmlp" not in names or module.startswith("cli"), f"{module} imports the public names"
    return {name.removeprefix("fastmlp.") for name in names if name.startswith("fastmlp.")}


def test_imports_point_down():
    upward = [
        (module, other)
        for module in MODULES
        for other in imports(module)
        if (own := module.split(".")[0]) != (theirs := other.split(".")[0])
        and LEVEL[theirs] <= LEVEL[own]
    ]
    assert upward == []


def test_no_imports_run_in_a_circle():
    graphlib.TopologicalSorter({module: imports(module) for module in MODULES}).prepare()


def test_only_the_face_of_the_backend_is_used():
    for module in (name for name in MODULES if not name.startswith("backend")):
        allowed = {"backend.language", "backend.backprop"} if module.startswith("nn.") else set()
        assert {name for name in imports(module) if name.startswith("backend.")} <= allowed, module


def test_backpropagation_is_only_the_equations():
    text = MODULES["backend.backprop"].read_text(encoding="utf-8")
    assert not re.search(r"thread|barrier|tile|rank|slice|True|False|\bif\b", text)
    assert f"```py\n{text}```" in (ROOT / "docs/exercise.md").read_text(encoding="utf-8")
