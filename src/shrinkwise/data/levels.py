"""A factor's levels, as labels that do not depend on how a file happened to type them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Ints
from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS

_MOST_COUNTED_CLASSES = 12  # more, such as ages up to "90+", are a measurement


def level_label(value: object) -> str:
    """One spelling for 3, 3.0 and "3"."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return str(value)


def as_number(label: str) -> float | None:
    """The finite number that a label spells, if any. True and false are 1 and 0."""
    try:
        number = float({"true": "1", "false": "0"}.get(label.casefold(), label))
    except ValueError:
        return None
    return number if np.isfinite(number) and "_" not in label else None


def is_top_coded(labels: Sequence[str]) -> bool:
    """Whether these are a few counts and an open class above them, as 0, 1, 2 and "3+" are."""
    counts = [int(label) for label in labels if label.isdecimal()]
    is_few = 0 < len(counts) == len(labels) - 1 < _MOST_COUNTED_CLASSES
    return is_few and f"{max(counts) + 1}+" in labels


def find_levels(labels: Sequence[str], levels: Sequence[str]) -> list[int]:
    """Each label's place in `levels`, by its text or else by its value; -1 if it has none."""
    places = {level: place for place, level in enumerate(levels)}
    if all(label in places for label in labels):
        return [places[label] for label in labels]
    by_value: dict[float | None, int] = {}
    for place, value in enumerate(map(as_number, levels)):
        is_ambiguous = value in by_value  # as 1 is, between the levels "1" and "01"
        if value is not None:
            by_value[value] = -1 if is_ambiguous else place
    return [places.get(label, by_value.get(as_number(label), -1)) for label in labels]


def number_values(values: pd.Series, name: str) -> tuple[Ints, pd.Index]:
    """Each row's code, -1 where missing, and the value of each code."""
    try:
        return pd.factorize(values)
    except TypeError as error:
        raise ShrinkwiseError(f"{name!r} holds lists or other objects, not labels.") from error


def factorize(values: pd.Series, name: str) -> tuple[Ints, list[str]]:
    """The same codes, and the label of each."""
    codes, distinct = number_values(values, name)
    return codes, [level_label(value) for value in distinct.tolist()]


def declared_order(values: pd.Series) -> tuple[str, ...] | None:
    """The labels of a categorical column's levels, in their order. None for any other column."""
    if not isinstance(values.dtype, pd.CategoricalDtype):
        return None
    return tuple(map(level_label, values.dtype.categories))


@dataclass(frozen=True)
class SeenLevels:
    """The levels of one factor in some rows. Adding two gives those of both."""

    name: str
    labels: frozenset[str]
    declared: tuple[str, ...] | None  # the order of a categorical column

    def __post_init__(self) -> None:
        if len(self.labels) > MAX_DESIGN_COLUMNS:
            raise ShrinkwiseError(
                f"{self.name!r} has more than {MAX_DESIGN_COLUMNS:,} levels, the limit on the "
                "columns of a design. For an effect of each level, write it as (1|g), which "
                "shrinks them, or in a regression pass it as absorb=, which does not. If it is an "
                "id, leave it out. If it should be numbers, correct the text in it."
            )

    def __add__(self, other: SeenLevels) -> SeenLevels:
        if not (self.labels and other.labels):
            return self if self.labels else other
        declared = self.declared if self.declared == other.declared else ()
        return SeenLevels(self.name, self.labels | other.labels, declared)

    def in_order(self) -> list[str]:
        """In the declared order, or by value if all are numbers, or else alphabetically."""
        if self.declared:
            return [label for label in self.declared if label in self.labels]
        labels = sorted(self.labels)
        values = {label: as_number(label) for label in labels}
        if None not in values.values():
            labels.sort(key=lambda label: values[label] or 0.0)
        return labels


def find_outcome(outcome: str | int | None, names: Sequence[str], option: str = "outcome=") -> int:
    """An outcome's position, from its name or its position. One alone needs neither."""
    if outcome is None and len(names) == 1:
        return 0
    if outcome is None:
        raise ShrinkwiseError(f"Say which outcome with {option}, one of {listing(names)}.")
    # A long table's outcomes may be named by numbers, and then the name wins.
    if (place := find_levels([level_label(outcome)], names)[0]) >= 0:
        return place
    if not isinstance(outcome, Integral) or not 0 <= outcome < len(names):
        raise ShrinkwiseError(f"There is no outcome {outcome!r}. {suggest(outcome, names)}")
    if _labels_clash_with_positions(names):
        raise ShrinkwiseError(
            f"There is no outcome {outcome!r}. These outcomes are labelled by numbers, so "
            f"{option} takes a label and never a position: one of {listing(names)}."
        )
    return int(outcome)


def _labels_clash_with_positions(names: Sequence[str]) -> bool:
    """Whether some outcome's label is the position of another, as 1 is among 1, 2 and 3."""
    places = find_levels([str(position) for position in range(len(names))], names)
    return any(place not in (-1, position) for position, place in enumerate(places))
