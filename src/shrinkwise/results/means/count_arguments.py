"""The arguments of `rates` that say what was counted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.arguments import Arguments, ColumnArgument, ColumnsArgument
from shrinkwise.estimates.learning import LearnLikelihood
from shrinkwise.estimates.likelihoods.counts import DEFAULT_ADDED_COUNT
from shrinkwise.estimates.likelihoods.exact.binomial import learn_counts
from shrinkwise.estimates.likelihoods.exact.poisson import learn_poisson
from shrinkwise.estimates.reading.columns import UnitColumns
from shrinkwise.estimates.reading.counts.exposure import LARGEST_SIZE, SMALLEST_SIZE, EventColumns
from shrinkwise.estimates.reading.counts.suppression import checked_range
from shrinkwise.estimates.reading.counts.trials import CountColumns


class BoundCounts(NamedTuple):
    """The columns, whether results are flat, and the way to the likelihood."""

    columns: UnitColumns
    flat: bool
    learn_likelihood: LearnLikelihood


@dataclass(frozen=True)
class CountArguments:
    """As the user gave them."""

    successes: ColumnsArgument | None
    trials: ColumnArgument | None
    events: ColumnsArgument | None
    exposure: ColumnArgument | None
    per: float
    suppressed: Sequence[int] | None
    c: float

    def bind(self, arguments: Arguments) -> BoundCounts:
        """As successes in trials, or as events over exposure."""
        is_binomial = self.successes is not None or self.trials is not None
        is_poisson = self.events is not None or self.exposure is not None
        if is_binomial == is_poisson:
            raise ShrinkwiseError(
                "Give one pair: successes= and trials=, for a share of a total, or events= and "
                "exposure=, for counts over time at risk or against an expected count."
            )
        return self._binomial(arguments) if is_binomial else self._poisson(arguments)

    def _binomial(self, arguments: Arguments) -> BoundCounts:
        if not isinstance(self.c, Real) or not 0 < float(self.c) < np.inf:
            raise ShrinkwiseError(f"c={self.c!r} must be a positive number, such as c=0.25.")
        if not np.array_equal(self.per, 1):
            raise ShrinkwiseError(
                "per= goes with events= and exposure=; successes in trials give a share from 0 to "
                "1. Leave it out or, if successes are rare, give them as events."
            )
        values, flat = arguments.outcomes("successes", self.successes)
        if self.trials is None:
            raise ShrinkwiseError("trials= is needed: a column name, an array or a number.")
        trials = arguments.column("trials", self.trials)
        columns = CountColumns(values, trials, suppressed=checked_range(self.suppressed))
        return BoundCounts(columns, flat, partial(learn_counts, columns, float(self.c)))

    def _poisson(self, arguments: Arguments) -> BoundCounts:
        if not isinstance(self.per, Real) or not SMALLEST_SIZE <= float(self.per) <= LARGEST_SIZE:
            raise ShrinkwiseError(f"per={self.per!r} must be a positive number, such as per=1000.")
        if not np.array_equal(self.c, DEFAULT_ADDED_COUNT):
            raise ShrinkwiseError("c= is for categories of successes=. Leave it out with events=.")
        values, flat = arguments.outcomes("events", self.events)
        if self.exposure is None:
            raise ShrinkwiseError("exposure= is needed: a column name, an array or a number.")
        exposure, per = arguments.column("exposure", self.exposure), float(self.per)
        columns = EventColumns(values, exposure, per, suppressed=checked_range(self.suppressed))
        return BoundCounts(columns, flat, partial(learn_poisson, columns))
