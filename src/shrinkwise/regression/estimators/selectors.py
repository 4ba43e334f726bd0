"""The ways to come by a sub-model."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from shrinkwise.regression.estimators.paths import PenaltyPaths
from shrinkwise.regression.estimators.penalties import LASSO, Penalty
from shrinkwise.regression.estimators.restriction import DroppedTerms, Restriction
from shrinkwise.regression.estimators.subsets import best_terms
from shrinkwise.regression.sums.fold_grams import Held


class Selection(NamedTuple):
    """A sub-model, and whether no search for it was cut short."""

    restriction: Restriction
    is_exact: bool = True


@dataclass(frozen=True)
class GivenSubModel:
    """The user's sub-model, which is the same on any rows."""

    restriction: Restriction
    name: ClassVar[str] = "given"
    is_searched: ClassVar[bool] = False
    penalty: ClassVar[None] = None

    def select(self, paths: PenaltyPaths, point: int, held: Held) -> Selection:
        """The sub-model as it was given."""
        return Selection(self.restriction)

    def describe(self, selection: Selection) -> str:
        """How the sub-model came about."""
        return "given"


@dataclass(frozen=True)
class BestSubset:
    """The terms with the least n log RSS + price(n) × columns."""

    name: str
    price: Callable[[int], float]
    is_searched: ClassVar[bool] = True
    penalty: ClassVar[None] = None

    def select(self, paths: PenaltyPaths, point: int, held: Held) -> Selection:
        """Search on the rows outside `held`."""
        solver = paths.validation.solver(held)
        terms, is_exact = best_terms(solver, self.price(solver.count))
        return Selection(DroppedTerms.all_but(solver.working, terms), is_exact)

    def describe(self, selection: Selection) -> str:
        """How the sub-model came about."""
        if selection.is_exact:
            return f"chosen by {self.name.upper()}, exact search"
        return f"chosen by {self.name.upper()}, stepwise search with swaps, not proven best"


@dataclass(frozen=True)
class LassoSupport:
    """The terms that the lasso leaves a coefficient, at a point that has to be tuned."""

    name: ClassVar[str] = "lasso"
    is_searched: ClassVar[bool] = True
    penalty: ClassVar[Penalty] = LASSO

    def select(self, paths: PenaltyPaths, point: int, held: Held) -> Selection:
        """Fit the lasso to the rows outside `held`."""
        working = paths.validation.working
        terms = working.shrunk_columns.terms[paths.at_point(LASSO, point, held).nonzero[:, 0]]
        return Selection(DroppedTerms.all_but(working, terms.tolist()))

    def describe(self, selection: Selection) -> str:
        """How the sub-model came about."""
        return "chosen by the lasso"


Selector = GivenSubModel | BestSubset | LassoSupport


def _akaike_price(rows: int) -> float:
    return 2.0


AIC, BIC, LASSO_SUPPORT = (
    BestSubset("aic", _akaike_price),
    BestSubset("bic", math.log),
    LassoSupport(),
)
SELECTORS: dict[str, Selector] = {AIC.name: AIC, BIC.name: BIC, LASSO_SUPPORT.name: LASSO_SUPPORT}
