"""The rows that a fit loses to missing values, and the columns that cost them."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Bools
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.imputation import count_missing
from shrinkwise.regression.sums.rows import Roles

IMPUTE_REMEDY = "To keep the rows that lack a predictor, use missing='impute'."


@dataclass(frozen=True)
class IncompleteRows:
    """Counts among the rows that have any weight. Adding two gives those of both."""

    by_column: dict[str, int]
    lost: int
    used: int

    @classmethod
    def of(cls, roles: Roles, rows: Columns, used: Bools) -> IncompleteRows:
        """Those of one block."""
        lost = ~used & ~roles.is_weightless(rows)
        counts = zip(
            roles.required, count_missing(rows, roles.required, lost).tolist(), strict=True
        )
        by_column = {name: count for name, count in counts if count}
        return cls(by_column, int(np.count_nonzero(lost)), int(np.count_nonzero(used)))

    def __add__(self, other: IncompleteRows) -> IncompleteRows:
        by_column = Counter(self.by_column) + Counter(other.by_column)
        return IncompleteRows(dict(by_column), self.lost + other.lost, self.used + other.used)

    def can_impute(self, roles: Roles) -> bool:
        """Whether any column that costs rows is only a predictor."""
        return bool(self.by_column.keys() - set(roles.never_imputed))

    def refuse_losing_most(self, roles: Roles) -> None:
        """Raise if more than half of the rows are lost, since the rest may be unlike them."""
        if self.lost <= self.used:
            return
        remedy = IMPUTE_REMEDY
        if not self.can_impute(roles):
            remedy = "missing='impute' fills in only predictors, so it would not keep them."
        raise ShrinkwiseError(
            f"Missing values would cost {self.lost:,} of the {self.lost + self.used:,} rows: "
            f"{count_listing(self.by_column)}. {remedy} To fit the {self.used:,} complete rows "
            "alone, use missing='drop'."
        )


def count_listing(counts: dict[str, int]) -> str:
    """Columns with their numbers of rows, the largest first."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    return listing([f"{name!r} ({count:,})" for name, count in ranked], shown=8)
