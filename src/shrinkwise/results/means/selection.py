"""What is asked of a selection, and one among the units of a Dask frame."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import Source, reduce_whole
from shrinkwise.core.errors import ShrinkwiseError, check_fraction
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.estimates.posterior.cutoff import Cutoff, find_cutoff
from shrinkwise.estimates.posterior.ensemble import Ensemble
from shrinkwise.estimates.posterior.zeros.evidence import has_signs
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.means.thresholds import Threshold

SIGNS = {"top": 1, "above": 1, "bottom": -1, "below": -1}


@dataclass(frozen=True)
class Selection:
    """The units whose score is below a cutoff, and the first few at it. It holds only counts."""

    score: Callable[[Batch], Floats]
    cutoff: Cutoff
    ties: Mapping[int | None, int] = field(default_factory=dict)  # those taken, by partition

    @classmethod
    def at_end(
        cls, batches: Source[Batch], ensemble: Ensemble, outcome: int, end: str, count: int
    ) -> Selection:
        """So many at the "top" or the "bottom". The order of the rows breaks ties."""

        def score(batch: Batch) -> Floats:
            return -SIGNS[end] * ensemble.estimates(batch.units)[:, outcome]

        def tied(batch: Batch) -> dict[int | None, int]:
            return {_partition(batch): int(np.count_nonzero(score(batch) == cutoff.score))}

        cutoff = find_cutoff(batches.map(score), lambda taken, _: taken <= count)
        ties, wanted = {}, count - cutoff.count_below
        if wanted:
            for partition, own in reduce_whole(batches, tied, operator.or_).items():
                ties[partition] = min(own, wanted)
                wanted -= ties[partition]
        return cls(score, cutoff, ties)

    @classmethod
    def at_rate(
        cls, batches: Source[Batch], ensemble: Ensemble, outcome: int, beyond: Threshold, fdr: float
    ) -> Selection:
        """The most units whose mean chance of being a false discovery is at most `fdr`."""

        def score(batch: Batch) -> Floats:
            return false_chances(ensemble, batch, outcome, beyond)

        return cls(
            score, find_cutoff(batches.map(score), lambda taken, false: false <= fdr * taken)
        )

    @property
    def count(self) -> int:
        """The number of units selected."""
        return self.cutoff.count_below + sum(self.ties.values())

    def of(self, batch: Batch) -> Bools:
        """Whether each unit of one partition is selected."""
        scores = self.score(batch)
        chosen = scores < self.cutoff.score
        tied = np.flatnonzero(scores == self.cutoff.score)
        chosen[tied[: self.ties.get(_partition(batch), 0)]] = True
        return chosen


def false_chances(ensemble: Ensemble, batch: Batch, outcome: int, beyond: Threshold) -> Floats:
    """Each unit's chance of not lying on the side of the threshold that its option names."""
    below, above = ensemble.sides(batch.units, beyond.of(batch, ensemble), selects=True)
    return 1 - (above if beyond.option == "above" else below)[:, outcome]


def _partition(batch: Batch) -> int | None:
    return None if batch.table is None else batch.table.partition


def discovery_threshold(
    rule: ShrinkageRule,
    fdr: float | None,
    above: ColumnArgument | None,
    below: ColumnArgument | None,
    spell: Callable[[str], str] = "{}=".format,
) -> Threshold:
    """What a true value must lie beyond, on the side that the threshold's option names."""
    likelihood = rule.likelihood
    option, given = ("above", above) if below is None else ("below", below)
    check_fraction("fdr", fdr, 0.1)
    if given is None and not has_signs(likelihood):  # "above 0" then says nothing about a unit
        low, high = likelihood.support
        raise ShrinkwiseError(
            f"Every true {likelihood.noun} lies between {low:g} and {high:g}, so {spell('fdr')} "
            f"needs a threshold. Say what makes a discovery with {spell('above')} or "
            f"{spell('below')}, such as the overall {likelihood.noun}, or 'target' for each "
            "unit's own."
        )
    return Threshold(option, 0.0 if given is None else given, len(rule.layout.outcomes))


def checked_ends(units: int, **counts: int | None) -> dict[str, int]:
    """Those of the counts that were given."""
    given = {name: count for name, count in counts.items() if count is not None}
    for name, count in given.items():
        if not isinstance(count, Integral) or not 1 <= count <= units:
            raise ShrinkwiseError(f"{name}={count!r} must be a whole number from 1 to {units:,}.")
    return given
