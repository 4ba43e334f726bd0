"""The regions of a benchmark, each with its units and its known total."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.data.levels import factorize, find_levels, level_label
from shrinkwise.estimates.fitting.options import per_outcome
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.results.means.unit_values import checked_array, finite_column, per_unit, table_of

Totals: TypeAlias = float | str | Mapping[Any, float] | pd.Series

_REPEAT = "Repeat each region's total in all of its rows."


class Region(NamedTuple):
    """Units whose weighted sum is known."""

    name: str | None  # None for all units together
    units: Ints
    total: float


def regions(batch: Batch, totals: Totals, by: ColumnArgument | None, outcome: int) -> list[Region]:
    """One for each label of `by`, or one for all."""
    if by is None:
        if isinstance(totals, str | Mapping):
            raise ShrinkwiseError("total= is one number, unless by= says what the regions are.")
        return [Region(None, np.arange(len(batch.units)), per_outcome("total", totals, 1)[0])]
    codes, labels = _codes(batch, by)
    codes = per_unit(batch, codes, outcome)
    order = np.argsort(codes, kind="stable")
    members = np.split(order, np.cumsum(np.bincount(codes, minlength=len(labels)))[:-1])
    named = {label: units for label, units in zip(labels, members, strict=True) if len(units)}
    if isinstance(totals, str):
        known = _from_column(batch, totals, named, outcome)
    else:
        known = _from_mapping(totals, list(named))
    return list(map(Region, named, named.values(), known))


def uneven_totals(column: str, labels: list[str]) -> ShrinkwiseError:
    """The error for regions whose rows disagree about their total."""
    named = listing(list(map(repr, labels)))
    return ShrinkwiseError(f"Column {column!r} varies within {named}. {_REPEAT}")


def _codes(batch: Batch, by: ColumnArgument) -> tuple[Ints, list[str]]:
    if isinstance(by, str):
        table = table_of(batch, "by")
        codes, labels = factorize(table.series(by), by)
        table.refuse(codes < 0, by, "no region", "Give every unit one.")
        return codes, labels
    values = checked_array(batch, "by", by, "a region", lambda: np.asarray(by, object))
    codes, labels = factorize(pd.Series(values), "by")
    if (codes < 0).any():
        raise ShrinkwiseError(
            f"by= has no region at position {codes.argmin()}. Give every unit one."
        )
    return codes, labels


def _from_column(batch: Batch, name: str, members: Mapping[str, Ints], outcome: int) -> Floats:
    values = per_unit(batch, finite_column(batch, "total", name, "no total", _REPEAT), outcome)
    if uneven := [label for label, units in members.items() if np.ptp(values[units])]:
        raise uneven_totals(name, uneven)
    return values[[units[0] for units in members.values()]]


def _from_mapping(totals: object, labels: list[str]) -> Floats:
    if not isinstance(totals, Mapping | pd.Series):
        raise ShrinkwiseError(
            "With by=, total= gives each region's own: a dict or Series by region, or a column."
        )
    keys, values = (
        [level_label(key) for key, _ in totals.items()],
        [each for _, each in totals.items()],
    )
    if len(set(keys)) < len(keys):
        raise ShrinkwiseError("total= names a region twice. Give each one total.")
    places = find_levels(labels, keys)
    known = pd.to_numeric(pd.Series([*values, np.nan]), errors="coerce").to_numpy(float)[places]
    if absent := [repr(labels[at]) for at in np.flatnonzero(~np.isfinite(known))]:
        raise ShrinkwiseError(f"total= has no finite number for {listing(absent)}. Add it.")
    return known
