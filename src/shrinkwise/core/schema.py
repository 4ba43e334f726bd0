"""Checked reading of a saved model's JSON. Kernels check no bounds, so nothing is trusted."""

from __future__ import annotations

import math
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats

Json = dict[str, Any]

_LARGEST = 1e300  # leaves room to add two numbers
_SURROGATE = re.compile("[\ud800-\udfff]")  # which JSON can spell, but no file or terminal can hold


class SchemaError(Exception):
    """A field of a saved model is missing, or is not what the format allows."""


@dataclass(frozen=True)
class Field:
    """A JSON value and where it stands. Each method returns it as one type, or raises."""

    value: Any
    path: str = "model"

    def require(self, holds: object, requirement: str) -> None:
        """Raise unless it `holds`. The requirement completes "the field must …"."""
        if not holds:
            raise SchemaError(f"{self.path} must {requirement}")

    def __getitem__(self, key: str) -> Field:
        self.require(isinstance(self.value, dict) and key in self.value, f"have the field {key!r}")
        return Field(self.value[key], f"{self.path}.{key}")

    def optional(self, key: str) -> Field | None:
        """The field, or None if it is null."""
        field = self[key]
        return None if field.value is None else field

    def fields(self) -> dict[str, Field]:
        """An object whose keys are data."""
        self.require(isinstance(self.value, dict), "be an object")
        return {key: self[key] for key in self.value}

    def items(self, count: int | None = None) -> list[Field]:
        """A list, of `count` items if that is given."""
        self.require(isinstance(self.value, list), "be a list")
        self.require(count in (None, len(self.value)), f"have {count} item(s)")
        return [Field(item, f"{self.path}[{at}]") for at, item in enumerate(self.value)]

    def text(self) -> str:
        """A string."""
        self.require(isinstance(self.value, str) and not _SURROGATE.search(self.value), "be text")
        return self.value

    def texts(self, count: int | None = None) -> tuple[str, ...]:
        """A list of strings."""
        return tuple(item.text() for item in self.items(count))

    def names(self, count: int | None = None) -> tuple[str, ...]:
        """A list of strings that all differ."""
        names = self.texts(count)
        self.require(len(set(names)) == len(names), "not repeat a name")
        return names

    def choice(self, choices: Collection[str]) -> str:
        """One of some strings."""
        self.require(self.text() in choices, f"be one of {', '.join(map(repr, choices))}")
        return self.value

    def flag(self) -> bool:
        """True or false."""
        self.require(isinstance(self.value, bool), "be true or false")
        return self.value

    def whole(self, low: int = 0, high: int = 2**63 - 1) -> int:
        """An integer from `low` to `high`."""
        holds = type(self.value) is int and low <= self.value <= high
        self.require(holds, f"be a whole number from {low} to {high}")
        return self.value

    def number(self, low: float = -_LARGEST, high: float = _LARGEST) -> float:
        """A number from `low` to `high`."""
        holds = type(self.value) in (int, float) and low <= self.value <= high
        self.require(holds, f"be a number from {low:g} to {high:g}")
        return float(self.value)

    def positive(self, high: float = _LARGEST) -> float:
        """A number above 0."""
        self.require(self.number(0, high) > 0, "be above 0")
        return float(self.value)

    def fraction(self) -> float:
        """A number strictly between 0 and 1."""
        self.require(self.positive(1) < 1, "be below 1")
        return float(self.value)

    def array(
        self, shape: Sequence[int | None], low: float = -_LARGEST, high: float = _LARGEST
    ) -> Floats:
        """Nested lists of numbers from `low` to `high`. None in `shape` allows any length."""
        wanted = " × ".join("n" if size is None else str(size) for size in shape)
        try:
            cells = np.array(self.value, object)
        except ValueError as error:
            raise SchemaError(f"{self.path} must have the shape {wanted}") from error
        if cells.shape[-1:] == (0,):  # an empty list does not show the lengths inside it
            inner = [size or 0 for size in shape[cells.ndim :]]
            cells = cells.reshape(*cells.shape, *inner)
        fits = cells.ndim == len(shape) and all(
            size in (None, found) for size, found in zip(shape, cells.shape, strict=True)
        )
        self.require(fits, f"have the shape {wanted}")
        holds = all(type(cell) in (int, float) and low <= cell <= high for cell in cells.flat)
        self.require(holds, f"hold numbers from {low:g} to {high:g}")
        return cells.astype(np.float64)

    def shares(self, count: int | None = None) -> Floats:
        """Positive numbers that add up to 1."""
        shares = self.array([count], 0, 1)
        self.require(shares.all() and math.isclose(shares.sum(), 1), "be positive and add up to 1")
        return shares
