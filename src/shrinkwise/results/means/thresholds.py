"""What true values are compared with: one number for all units, or each unit's own."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.arguments import ColumnsArgument, as_array, names_in
from shrinkwise.estimates.fitting.options import per_outcome
from shrinkwise.estimates.posterior.ensemble import Ensemble
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.results.means.unit_values import finite_array, finite_column, per_unit

TARGET = "target"  # stands for what each unit is shrunk toward


@dataclass(frozen=True)
class Threshold:
    """As the user gave it to `option`, for a fit with so many outcomes."""

    option: str
    given: ColumnsArgument
    outcomes: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "given", copy(self.given))  # a lazy result reads it later

    @property
    def is_array_of_units(self) -> bool:
        """Whether it is matched to the units by position, and so needs them all at hand."""
        if names_in(self.given) is not None:
            return False
        return as_array(self.option, self.given).shape not in ((), (1,), (self.outcomes,))

    def of(self, batch: Batch, ensemble: Ensemble) -> Floats:
        """(outcomes,) if all units share it, and otherwise (units, outcomes)."""
        names = names_in(self.given)
        if names == (TARGET,):
            self._refuse_ambiguity(batch)
            return ensemble.targets(batch.units)
        if names is not None:
            fix = "Give every unit a finite threshold."
            columns = [finite_column(batch, self.option, each, "no value", fix) for each in names]
        elif self.is_array_of_units:
            columns = [
                finite_array(batch, self.option, each, "a finite number") for each in self._columns
            ]
        else:
            return per_outcome(self.option, self.given, self.outcomes)
        if len(columns) not in (1, self.outcomes):
            raise ShrinkwiseError(
                f"{self.option}= has {len(columns)} columns. Give one, or one for each of the "
                f"{self.outcomes} outcome(s)."
            )
        return np.column_stack(
            [per_unit(batch, columns[at % len(columns)], at) for at in range(self.outcomes)]
        )

    @property
    def _columns(self) -> list[ColumnsArgument]:
        """A Series keeps its labels, so that they can be checked."""
        if isinstance(self.given, pd.DataFrame):
            return [column for _, column in self.given.items()]
        array = as_array(self.option, self.given)
        return list(array.T) if array.ndim == 2 else [self.given]

    def _refuse_ambiguity(self, batch: Batch) -> None:
        if batch.table is not None and TARGET in batch.table.columns:
            raise ShrinkwiseError(
                f"{self.option}={TARGET!r} could mean each unit's shrinkage target, or the column "
                f"{TARGET!r}. Rename the column, or pass fit.target or the column as an array."
            )
