"""Every example in the docstrings and the manual runs, and the manual's links lead somewhere."""

import doctest
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

import fastlsq as fl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [import_module(f"fastlsq{name}") for name in ("", ".compat", ".plot", ".sklearn")]
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]


def failures(text, name, namespace):
    test = doctest.DocTestParser().get_doctest(text, namespace, name, name, 0)
    flags = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
    return doctest.DocTestRunner(optionflags=flags).run(test).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text = page.read_text()
    assert failures(text, page.name, {}) == 0
    for target in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("public", PUBLIC, ids=lambda public: public.__name__)
def test_docstring(public):
    assert public.__doc__
    assert failures(public.__doc__, public.__name__, {"fl": fl, "np": np}) == 0


def test_the_worked_example(tmp_path):
    command = [sys.executable, ROOT / "examples" / "ramp.py", tmp_path / "ramp.png"]
    subprocess.run(command, check=True, env=os.environ | {"MPLBACKEND": "agg"})
    assert (tmp_path / "ramp.png").read_bytes().startswith(b"\x89PNG")
