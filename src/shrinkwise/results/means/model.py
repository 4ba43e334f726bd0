"""What is saved of a fit to many noisy estimates, and its schema."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self, TypeVar

from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.pooling.inference import PooledInference
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.means.components import ComponentTables
from shrinkwise.results.means.summary import describe_model
from shrinkwise.results.pooling.tables import PooledTables
from shrinkwise.results.saved.file import Schema
from shrinkwise.results.saved.means import read_rule, write_rule
from shrinkwise.results.saved.means_format_1 import means_from_format_1
from shrinkwise.results.saved.pooled import read_pooled, write_pooled
from shrinkwise.views.summary import Summary


@dataclass(frozen=True, repr=False)
class StoredPrior(ShrinkageRule, PooledTables, ComponentTables):
    """All of a `MeansModel` but its predictions, which are themselves fits."""

    pooled: PooledInference | None = None  # which a model of format 1 lacks

    @classmethod
    def of(cls, rule: ShrinkageRule, pooled: PooledInference | None) -> Self:
        """A rule that has its draws, for users to call."""
        return replace(cls(**vars(rule)), pooled=pooled)

    @property
    def columns(self) -> list[str]:
        """The columns that a new table needs."""
        return self.layout.input_columns

    @property
    def text_columns(self) -> list[str]:
        """The columns that hold labels rather than numbers."""
        return self.layout.text_columns

    def summary(self) -> Summary:
        """What the model is and which columns it reads."""
        return describe_model(self, self.pooled)

    def __repr__(self) -> str:
        return f"<MeansModel: {self.method}, fitted to {self.fitted_units:,} units>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _pooled(self) -> PooledInference | None:
        return self.pooled

    @property
    def _outcomes(self) -> tuple[str, ...]:
        return self.layout.outcomes

    @property
    def _as_rule(self) -> ShrinkageRule:
        return self


Model = TypeVar("Model", bound=StoredPrior)


def schema_of(kind: type[Model]) -> Schema[Model]:
    """How such a model is written and read."""

    def write(model: Model) -> Json:
        return write_rule(model) | write_pooled(model.pooled)

    def read(saved: Field) -> Model:
        rule = read_rule(saved)
        return kind.of(rule, read_pooled(saved, rule))

    return Schema("means", write, read, [means_from_format_1])
