"""Users copy the scripts in the recipe folders, so those may use only the public API."""

import ast
from pathlib import Path

import pytest

import gecobench

ROOT = Path(__file__).parents[1]
FOLDERS = ("dataset_build", "training", "evaluation", "figures")
SCRIPTS = sorted(path for folder in FOLDERS for path in (ROOT / folder).rglob("*.py"))


def names_used(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            yield f"{node.value.id}.{node.attr}"


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_script_imports_no_internals(script):
    used = names_used(ast.parse(script.read_text(encoding="utf-8")))
    ours = {name for name in used if name.startswith(("gecobench.", "tests."))}
    assert ours <= {f"gecobench.{name}" for name in gecobench.__all__}
