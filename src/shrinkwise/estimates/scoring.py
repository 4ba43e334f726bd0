"""Total squared error against a later period."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import InMemory
from shrinkwise.core.errors import ShrinkwiseError, warn
from shrinkwise.data.levels import level_label
from shrinkwise.estimates.model import MeansModel
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.estimates.scales import Beta
from shrinkwise.estimates.units import Units

_FEW_TRIALS = 10


def score_against(
    model: MeansModel, fitted: Batch, estimate: Floats, data: Any, columns: dict[str, Any]
) -> pd.Series:
    """Score the cells that both periods observed."""
    source = model.layout.for_scoring().open(data, columns)[1]
    if not isinstance(source, InMemory):
        raise ShrinkwiseError("score() needs the later period in memory: call .compute() on it.")
    later, units = source.whole, fitted.units
    if isinstance(model.ensemble.scale, Beta):
        estimate = np.arcsin(np.sqrt(estimate))
    else:
        estimate = model.ensemble.working_estimate(units).T

    if len(fitted.ids.columns) and len(later.ids.columns):
        keys = [pd.MultiIndex.from_frame(each.ids.map(level_label)) for each in (fitted, later)]
        places = keys[0].get_indexer(keys[1])
    elif len(later.units) == len(units):
        places = np.arange(len(units))
    else:
        raise ShrinkwiseError(
            f"The later period has {len(later.units):,} units and the fit {len(units):,}. "
            "Give both an id=, or the same rows in the same order."
        )
    second, places = later.units.take(places >= 0), places[places >= 0]
    both = second.seen & units.seen[places]
    if not both.any():
        raise ShrinkwiseError("No unit is observed in both periods. Check that the ids match.")
    tse, raw = (
        float(((second.y - values[places]) ** 2 - second.se**2)[both].sum())
        for values in (estimate, units.y)
    )
    if second.trials.shape[1]:
        _warn_of_few_trials(second, both)
    ratio = tse / raw if raw > 0 else np.nan
    return pd.Series({"tse": tse, "raw_tse": raw, "ratio": ratio, "units": both.any(axis=1).sum()})


def _warn_of_few_trials(later: Units, scored: Bools) -> None:
    """1 / (4 · trials) overstates the arcsine's variance for few trials, and those weigh most."""
    noise = np.where(scored, later.se**2, 0).sum(axis=1)
    few = (later.trials[:, 0] < _FEW_TRIALS) & scored.any(axis=1)
    if noise[few].sum() > 0.1 * noise.sum():
        warn(
            f"{few.sum():,} unit(s) have fewer than {_FEW_TRIALS} trials in the later period. Too "
            "much noise is taken off for them, so both scores are too low and may be negative; "
            "their difference still holds. Leave those units out of the later period."
        )
