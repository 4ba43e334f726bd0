"""The interface of the columns that hold a unit's data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Self

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.core.schema import Field, Json
from shrinkwise.data.arguments import Arguments, Bound, ColumnsArgument
from shrinkwise.data.table import Table
from shrinkwise.estimates.units import Units


@dataclass(frozen=True)
class UnitColumns(ABC):
    """Where a table has the data of one kind of likelihood, and how they are checked."""

    main_option: ClassVar[str]  # the argument that gives `values`

    values: tuple[str, ...]  # the columns that results are named after

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The columns read."""

    @property
    @abstractmethod
    def statistics(self) -> tuple[str, ...]:
        """The keys of `Units.statistics` that `read` fills."""

    @property
    def size(self) -> tuple[str, Bound] | None:
        """The argument and the column of the units' sample size, if that is part of the data."""
        return None

    @abstractmethod
    def describe(self) -> str:
        """How the input is read, in words."""

    @abstractmethod
    def read(self, table: Table) -> Units:
        """A checked unit for each row."""

    def notes(self, units: Source[Units]) -> list[str]:
        """Sentences about how the rows were read."""
        return []

    @abstractmethod
    def as_input(self, units: Units, raw: Floats, se: Floats) -> dict[str, Floats]:
        """Columns that stand for the input, where that was arrays."""

    @abstractmethod
    def other_options(self, is_long: bool) -> list[str]:
        """The arguments besides `main_option` that `predict` may give anew."""

    @abstractmethod
    def rebound(
        self, arguments: Arguments, given: Mapping[str, ColumnsArgument], is_long: bool
    ) -> Self:
        """These columns, but for those of `other_options` that are `given`."""

    @abstractmethod
    def saved(self) -> Json:
        """Its fields in a saved model, but for `values`. The keys are file format."""

    @classmethod
    @abstractmethod
    def restored(cls, saved: Field, values: tuple[str, ...], is_long: bool) -> Self:
        """The inverse of `saved`, with every shape and value checked."""


def read_bound(saved: Field) -> Bound:
    """A saved column: its name, or one number for all rows."""
    return saved.text() if isinstance(saved.value, str) else saved.number()
