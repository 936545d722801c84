"""A type checker learns something from every public result."""

import inspect
import typing
from functools import cached_property

import pytest

import fastlsq as fl

CLASSES = fl.Solution, fl.Factorization, fl.Fit, fl.PolynomialFit, fl.LocalFit, fl.Accumulator
# Their types belong to optional libraries.
FOREIGN = {"to_frame", "plot"}


def results(owner):
    yield from inspect.get_annotations(owner).items()
    for name, member in vars(owner).items():
        if isinstance(member, property | cached_property):
            member = getattr(member, "fget", None) or member.func
        if inspect.isfunction(member):
            yield name, member.__annotations__["return"] if name[0] != "_" else None


@pytest.mark.parametrize("owner", CLASSES, ids=lambda owner: owner.__name__)
def test_no_result_is_any(owner):
    public = {name: kind for name, kind in results(owner) if name[0] != "_" and name not in FOREIGN}
    assert public
    assert [name for name, kind in public.items() if kind in (typing.Any, "Any")] == []
