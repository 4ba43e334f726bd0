"""Units given as summaries of their rows: a mean, a standard deviation and a count."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field
from shrinkwise.data.arguments import Bound
from shrinkwise.data.table import FIX_CELLS, Table
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.numbers import LARGEST, gather, refuse
from shrinkwise.estimates.units import Units

# The `Units.statistics` of such units: the variance of a row of weight 1, its degrees of freedom,
# and the rows' total weight.
SUMMARY_STATISTICS = ("variance", "freedom", "weight")
RANK_SCORE = "rank score"  # the rows' mean of it, which only `groups` can know

_LARGEST_COUNT = 1e15


def read_summaries(
    table: Table,
    y: Floats,
    sds: Sequence[Bound],
    counts: Sequence[Bound],
    weights: Sequence[Bound],
    scores: Sequence[Bound],
) -> Units:
    """Units with their own standard errors, which may be 0 until a likelihood moderates them.

    One row, no spread and a missing standard deviation are all ordinary. A missing count is a
    missing standard error.
    """
    sd, count = gather(table, sds)[0], gather(table, counts)[0]
    refuse(
        table, sd < 0, sds, "a negative standard deviation", "Check that it is the right column."
    )
    refuse(table, sd > LARGEST, sds, "an infinite or huge standard deviation", FIX_CELLS)
    is_count = (count == 0) | ((count >= 1) & (count < _LARGEST_COUNT)) | np.isnan(count)
    fix = "Give the number of observations behind each estimate."
    refuse(table, ~is_count, counts, "something other than a count", fix)

    weight = gather(table, weights)[0] if weights else count
    weight = np.where(count > 0, weight, np.nan)
    has_spread = (count > 1) & ~np.isnan(sd)
    variance = np.where(has_spread, sd**2, 0)
    statistics = {"variance": variance, "freedom": np.where(has_spread, count - 1, 0)}
    statistics["weight"] = weight
    if scores:
        statistics[RANK_SCORE] = gather(table, scores)[0]
    return Units.of(y, np.sqrt(variance / weight), statistics=statistics)


def require_summaries(likelihood: Field, columns: UnitColumns) -> None:
    """Refuse a saved likelihood of summaries whose columns read something else."""
    is_summary = set(SUMMARY_STATISTICS) <= set(columns.statistics)
    likelihood.require(is_summary, "go with standard deviations and counts")
