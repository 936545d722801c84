"""Immutable results, and the form in which they are pickled.

A pickle names the class by its public path and holds ``(format, {field: value})``, with only NumPy
arrays, built-in values and the user's own labels inside.
Changing a class's fields needs a new format number, a migration
in ``_migrate``, and a stored example under ``tests/stored``.
"""

import dataclasses
from typing import Any, ClassVar, TypeVar

import numpy as np

T = TypeVar("T")


def freeze(value: T) -> T:
    """Make an array, or those in a dictionary, read-only. Anything else passes through."""
    if isinstance(value, np.ndarray):
        value.setflags(write=False)
    elif isinstance(value, dict):
        for each in value.values():
            freeze(each)
    return value


def check_format(owner: object, found: int, known: int) -> None:
    if found > known:
        raise ValueError(
            f"this {type(owner).__name__} was stored in format {found} by a newer fastlsq; "
            f"this one reads formats up to {known}"
        )


class Stored:
    """The base of the frozen dataclasses that users may pickle."""

    __slots__ = ()
    __dataclass_fields__: ClassVar[dict[str, Any]]
    _FORMAT: ClassVar[int] = 1

    def __getstate__(self) -> tuple[int, dict[str, Any]]:
        fields = dataclasses.fields(self)
        return self._FORMAT, {field.name: getattr(self, field.name) for field in fields}

    def __setstate__(self, state: tuple[int, dict[str, Any]]) -> None:
        check_format(self, state[0], self._FORMAT)
        for name, value in self._migrate(*state).items():
            object.__setattr__(self, name, freeze(value))

    @classmethod
    def _migrate(cls, found: int, fields: dict[str, Any]) -> dict[str, Any]:
        """The fields of any earlier format, in today's."""
        return fields
