"""The decisions that a summary, a table or a report is asked for."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from shrinkwise.core.errors import ShrinkwiseError, suggest
from shrinkwise.data.arguments import ColumnArgument, ColumnsArgument
from shrinkwise.estimates.rule import ShrinkageRule
from shrinkwise.results.means.regions import Totals
from shrinkwise.results.means.selection import discovery_threshold
from shrinkwise.results.means.thresholds import Threshold


class DecisionKeywords(TypedDict, total=False):
    """The fields of `Question` that users pass. `MeansFit.summary` documents them."""

    top: int | None
    bottom: int | None
    fdr: float | None
    above: ColumnArgument | float | None
    below: ColumnArgument | float | None
    prob_above: ColumnsArgument | None
    prob_wrong_sign: bool
    ranks: bool
    total: bool
    benchmark: Totals | None
    benchmark_by: ColumnArgument | None
    weights: ColumnArgument | None
    outcome: str | int | None


@dataclass(frozen=True)
class Question:
    """Options that fit together. `spell` writes one's name as this user would."""

    top: int | None = None
    bottom: int | None = None
    fdr: float | None = None
    above: ColumnArgument | None = None
    below: ColumnArgument | None = None
    prob_above: ColumnsArgument | None = None
    prob_wrong_sign: bool = False
    ranks: bool = False
    total: bool = False
    benchmark: Totals | None = None
    benchmark_by: ColumnArgument | None = None
    weights: ColumnArgument | None = None
    outcome: str | int | None = None
    spell: Callable[[str], str] = "{}=".format

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Question:
        """From a Python user's keywords."""
        known = DecisionKeywords.__annotations__
        for name in keywords.keys() - known.keys():
            raise ShrinkwiseError(f"{name}= is not a decision. {suggest(name, known)}")
        return cls(**keywords)

    def __post_init__(self) -> None:
        if problem := self._problem():
            spelt = {name: self.spell(name) for name in DecisionKeywords.__annotations__}
            raise ShrinkwiseError(problem.format_map(spelt))

    @property
    def ends(self) -> dict[str, int]:
        """How many are wanted at the "top" and at the "bottom", of those that were given."""
        counts = {"top": self.top, "bottom": self.bottom}
        return {end: count for end, count in counts.items() if count is not None}

    @property
    def selects(self) -> bool:
        """Whether some units are picked out."""
        return bool(self.ends) or self.fdr is not None

    @property
    def needs_all_units(self) -> bool:
        """Whether a unit's result depends on the other units."""
        return self.selects or self.ranks or self.benchmark is not None

    def discovery(self, rule: ShrinkageRule) -> Threshold:
        """What a true value must lie beyond, to be a discovery at the rate `fdr`."""
        return discovery_threshold(rule, self.fdr, self.above, self.below, self.spell)

    def _problem(self) -> str | None:
        """Why an option would have no effect, or an unclear one."""
        thresholds = [each for each in (self.above, self.below) if each is not None]
        if self.fdr is not None and self.ends:
            return (
                "{fdr} and {top} or {bottom} are two ways to select. Give one; {ranks} adds ranks."
            )
        if self.total and len(self.ends) > 1:
            return "{total} would add the top units to the bottom ones. Give {top} or {bottom}."
        if thresholds and self.fdr is None:
            return (
                "{above} and {below} say what a discovery is, for {fdr}. Add it, or ask for a "
                "probability with {prob_above}."
            )
        if len(thresholds) > 1:
            return "{fdr} takes {above} or {below}, not both."
        if self.benchmark_by is not None and self.benchmark is None:
            return "{benchmark_by} is for {benchmark}. Add it."
        if self.benchmark_by is None and isinstance(self.benchmark, str | Mapping):
            return "{benchmark} is one number, unless {benchmark_by} says what the regions are."
        if self.weights is not None and not self.total and self.benchmark is None:
            return "{weights} is for {total} and {benchmark}. Add one of them."
        if self.outcome is not None and not self.needs_all_units:
            return "{outcome} is for selecting, {ranks} and {benchmark}. Add one."
        return None
