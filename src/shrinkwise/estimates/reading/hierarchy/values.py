"""The values of a row per observation: numbers, yes or no, or counts with their exposure."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source, header
from shrinkwise.core.errors import check_choice
from shrinkwise.data.levels import as_number, factorize, find_levels
from shrinkwise.data.table import FIX_CELLS, Table
from shrinkwise.data.yes_no import GLANCED_ROWS, find_two_labels
from shrinkwise.estimates.reading.group_sums import read_weights
from shrinkwise.estimates.reading.numbers import LARGEST
from shrinkwise.formula.columns import Columns
from shrinkwise.mixed.links import (
    AUTO,
    GAUSSIAN,
    LINKS,
    CanonicalLink,
    Log,
    Logit,
    check_exposure_family,
)


class Values(NamedTuple):
    """Each row's mean, and its weight. A row that is not used has 0 for both."""

    mean: Floats
    weight: Floats | None  # None if all are 1


@dataclass(frozen=True)
class ValueColumns:
    """Where the values are, and what kind they are."""

    value: str
    weights: str | None
    exposure: str | None
    link: CanonicalLink | None
    labels: tuple[str, ...] = ()  # those that stand for no and for yes

    @classmethod
    def learn(
        cls,
        source: Source[Table],
        value: str,
        weights: str | None,
        exposure: str | None,
        family: str,
    ) -> ValueColumns:
        """By default, counts if there is an exposure, and yes or no if the values are."""
        check_choice("family", family, [AUTO, GAUSSIAN, *LINKS])
        if exposure:
            check_exposure_family(family, "For shares of trials, pass the trials as weights=.")
        columns = cls(value, weights, exposure, LINKS.get(Log.name if exposure else family))
        if not isinstance(columns.link, Log):
            columns = replace(columns, labels=labels_of(source, value))
        if family == AUTO and not (exposure or weights) and columns._is_yes_or_no(source):
            return replace(columns, link=LINKS[Logit.name])
        return columns

    @property
    def names(self) -> list[str]:
        """The columns read."""
        return [name for name in (self.value, self.weights, self.exposure) if name]

    def describe(self) -> list[str]:
        """Phrases on how they are read."""
        parts = [f"{self.labels[1]!r} counts as yes"] if self.labels else []
        sizes = {"weights": self.weights, "exposure": self.exposure}
        return parts + [f"{what} {name!r}" for what, name in sizes.items() if name]

    def read(self, table: Table) -> Values:
        """Checked values. A count becomes a rate, and its exposure a weight."""
        values = self._numbers(table)
        low, high = values.min(initial=0), values.max(initial=0)  # NaN if any is missing
        least, most = self.link.support if self.link else (-LARGEST, LARGEST)
        if not least <= low <= high <= min(most, LARGEST):
            self._refuse_impossible(table, values)
        weight = read_weights(table, self.weights, values[:, None]) if self.weights else None
        if self.exposure:
            exposure = read_weights(table, self.exposure, values[:, None], "exposure")
            fix = f"Correct {self.exposure!r} there, or remove those rows."
            table.refuse((values > 0) & (exposure == 0), self.value, "events but no exposure", fix)
            values = values / np.where(exposure > 0, exposure, 1)
            weight = exposure if weight is None else weight * exposure
        if np.isnan(low) and weight is None:
            weight = np.where(np.isnan(values), 0.0, 1.0)
        return Values(values if weight is None else np.where(weight > 0, values, 0), weight)

    def _numbers(self, table: Table) -> Floats:
        if not self.labels:
            return table.numbers(self.value)
        codes, labels = factorize(table.series(self.value), self.value)
        places = np.array([*find_levels(labels, self.labels), np.nan])[codes]
        fix = "Write each as {!r} or {!r}.".format(*self.labels)
        table.refuse(places < 0, self.value, "another label", fix)
        return places

    def _is_yes_or_no(self, source: Source[Table]) -> bool:
        def others(table: Table) -> int:
            values = self._numbers(table)
            return int(np.count_nonzero((values != 0) & (values != 1) & ~np.isnan(values)))

        return not others(header(source).rows(0, GLANCED_ROWS)) and not source.reduce(others)

    def _refuse_impossible(self, table: Table, values: Floats) -> None:
        problem = "an infinite value, or a huge one,"
        table.refuse(np.abs(values) > LARGEST, self.value, problem, FIX_CELLS)
        if self.link:
            low, high = self.link.support
            fix = (
                "Binomial rows are 0 or 1, or shares with their trials as weights=. Poisson rows "
                "are counts. For other numbers, use family='gaussian'."
            )
            problem = f"a value that is impossible for family={self.link.name!r}"
            table.refuse((values < low) | (values > high), self.value, problem, fix)


def labels_of(source: Source[Table], value: str) -> tuple[str, ...]:
    """The two words of a column of yes and no. A number beside a word is a slip, not a label."""
    if not Columns.of(header(source), [value]).is_text(value):
        return ()
    labels = find_two_labels(source, value)
    return labels if all(each.isalpha() or as_number(each) is None for each in labels) else ()
