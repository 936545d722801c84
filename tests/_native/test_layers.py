"""Compiled code imports one way too. import-linter, which checks the Python, cannot read it."""

import re
from pathlib import Path

import pytest

NATIVE = Path(__file__).parents[2] / "src" / "fastlsq" / "_native"
FOLDERS = ["runtime", "dense", "many", "local", "sparse"]


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_folder_imports_only_from_those_before_it(folder):
    allowed = tuple(f"_native.{name}" for name in FOLDERS[: FOLDERS.index(folder) + 1])
    imports = [
        (path.name, module)
        for path in (NATIVE / folder).rglob("*.p[xy]*")
        if path.suffix != ".pyc"
        for module in re.findall(r"^\s*(?:from|c?import) fastlsq\.([\w.]+)", path.read_text(), re.M)
    ]
    assert imports
    assert [each for each in imports if not each[1].startswith(allowed)] == []


def test_every_folder_has_its_place():
    assert {path.parent.name for path in NATIVE.glob("*/__init__.py")} == set(FOLDERS)
