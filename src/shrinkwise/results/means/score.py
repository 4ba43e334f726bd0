"""Total squared error against a later period."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Ints
from shrinkwise.core.blocks import InMemory
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.arguments import ColumnsArgument
from shrinkwise.data.levels import level_label
from shrinkwise.data.source import Data
from shrinkwise.estimates.reading.counts.suppression import is_suppressed
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.rule import ShrinkageRule, finished


def score_against(
    rule: ShrinkageRule, fitted: Batch, data: Data | None, columns: Mapping[str, ColumnsArgument]
) -> pd.Series:
    """Score the cells that both periods reported."""
    layout, tables = rule.layout.for_scoring().open(data, columns)
    if not isinstance(tables, InMemory):
        raise ShrinkwiseError("score() needs the later period in memory: call .compute() on it.")
    likelihood, units = rule.likelihood, fitted.units
    batch = finished(layout.read(tables.whole), layout, likelihood)
    places = _places(fitted, batch)
    later, places = batch.units.take(places >= 0), places[places >= 0]
    both = later.seen & ~is_suppressed(later) & (units.seen & ~is_suppressed(units))[places]
    if not both.any():
        raise ShrinkwiseError("No unit is observed in both periods. Check that the ids match.")
    likelihood.check_later_period(later, both)
    estimate = likelihood.on_data_scale(rule.ensemble.working_estimate(units)).T
    tse, raw = (
        float(((later.y - values[places]) ** 2 - later.se**2)[both].sum())
        for values in (estimate, units.y)
    )
    ratio, scored = tse / raw if raw > 0 else np.nan, np.count_nonzero(both.any(axis=1))
    return pd.Series({"tse": tse, "raw_tse": raw, "ratio": ratio, "units": scored})


def _places(fitted: Batch, later: Batch) -> Ints:
    """Each later unit's place among the fitted ones, or −1."""
    if len(fitted.ids.columns) and len(later.ids.columns):
        keys = [pd.MultiIndex.from_frame(each.ids.map(level_label)) for each in (fitted, later)]
        return keys[0].get_indexer(keys[1])
    if len(later.units) != len(fitted.units):
        raise ShrinkwiseError(
            f"The later period has {len(later.units):,} units and the fit {len(fitted.units):,}. "
            "Give both an id=, or the same rows in the same order."
        )
    return np.arange(len(fitted.units))
