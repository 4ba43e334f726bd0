"""Options that turn a fit into decisions: added columns, and totals for the summary."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any

from shrinkwise.cli.bundles import given, panel
from shrinkwise.core.errors import ShrinkwiseError, listing, suggest

if TYPE_CHECKING:
    from shrinkwise.results.means import MeansFit

_option = panel("Decisions")


@dataclass
class Decided:
    """Columns to add to the table, and parts to add to the summary."""

    # One value per unit, by outcome (None for all) and name.
    columns: dict[tuple[str | None, str], Any] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    tables: dict[str, Any] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Decisions:
    """What to work out from the posterior."""

    prob_above: Annotated[
        float | None, _option("X", "Add the probability that the truth is above X.")
    ] = None
    prob_wrong_sign: Annotated[
        bool, _option(None, "Add the probability of a wrong sign.", "--prob-wrong-sign")
    ] = False
    ranks: Annotated[bool, _option(None, "Add ranks with intervals.", "--ranks")] = False
    top: Annotated[int | None, _option("K", "Select the top K; add the chance of being there.")] = (
        None
    )
    bottom: Annotated[int | None, _option("K", "The same for the bottom K.")] = None
    fdr: Annotated[float | None, _option("P", "Select at this false discovery rate.")] = None
    above: Annotated[float | None, _option("X", "For --fdr: a discovery is above X; 0.")] = None
    below: Annotated[float | None, _option("X", "For --fdr: a discovery is below X.")] = None
    total: Annotated[
        bool, _option(None, "Total the selected units, or all, with an interval.", "--total")
    ] = False
    benchmark: Annotated[
        float | None, _option("TOTAL", "Add estimates adjusted to sum to a known total.")
    ] = None
    weights: Annotated[
        str | None, _option("COLUMN", "Each unit's weight in --total and --benchmark.")
    ] = None
    on: Annotated[str | None, _option("OUTCOME", "The outcome to select, rank or benchmark.")] = (
        None
    )

    @property
    def selects(self) -> bool:
        """Whether some units are picked out."""
        return bool(given(top=self.top, bottom=self.bottom, fdr=self.fdr))

    def check(self, streamed: bool) -> None:
        """Refuse an option that would have no effect, or needs every unit in memory."""
        if streamed and (self.selects or self.ranks or self.benchmark is not None):
            raise ShrinkwiseError(
                "Ranks, selection and --benchmark need every unit in memory. Read one file instead "
                "of a folder, or use --prob-above."
            )
        if self.fdr is not None and given(top=self.top, bottom=self.bottom):
            raise ShrinkwiseError(
                "--fdr and --top or --bottom are two ways to select. Give one; --ranks adds ranks."
            )
        if self.total and self.top is not None and self.bottom is not None:
            raise ShrinkwiseError(
                "--total would add the top units to the bottom ones. Give --top or --bottom."
            )
        for option, value in (("--prob-above", self.prob_above), ("--benchmark", self.benchmark)):
            if value is not None and not math.isfinite(value):
                raise ShrinkwiseError(f"{option} {value} must be a finite number.")
        if given(above=self.above, below=self.below) and self.fdr is None:
            raise ShrinkwiseError(
                "--above and --below say what a discovery is, for --fdr. Add it, or ask for a "
                "probability with --prob-above."
            )
        if self.weights is not None and not self.total and self.benchmark is None:
            raise ShrinkwiseError("--weights is for --total and --benchmark. Add one of them.")
        if self.on is not None and not (self.selects or self.ranks or self.benchmark is not None):
            raise ShrinkwiseError("--on is for selecting, --ranks and --benchmark. Add one.")

    def of(self, fit: "MeansFit") -> Decided:
        """Work out the decisions that involve all units at once."""
        if self == Decisions():
            return Decided()
        decided, outcomes = Decided(), list(fit.model.layout.outcomes)
        weights: Any = self.weights
        if self.ranks or given(top=self.top, bottom=self.bottom):
            for outcome in outcomes if self.on is None else [self._one(outcomes)]:
                ranks = fit.ranks(outcome, top=self.top, bottom=self.bottom)
                decided.columns |= {(outcome, name): ranks[name].to_numpy() for name in ranks}
        if self.benchmark is not None:
            outcome = self._one(outcomes)
            adjusted = fit.benchmark(self.benchmark, weights, outcome)
            decided.columns[outcome, "benchmarked"] = adjusted["estimate"].to_numpy()
            for part in ("sd", "lower", "upper"):
                decided.columns[outcome, f"benchmarked_{part}"] = adjusted[part].to_numpy()
        if self.selects:
            selected = self._select(fit, self._one(outcomes), decided)
            weights = selected if weights is None else _weights_if(selected, fit, weights)
        if self.total:
            self._total(fit, weights, decided)
        return decided

    def _one(self, outcomes: list[str]) -> str:
        if self.on is None and len(outcomes) > 1:
            raise ShrinkwiseError(
                f"Say which outcome to decide on, with --on: {listing(outcomes)}."
            )
        names = [name for name in outcomes if self.on in (None, str(name))]
        if not names:
            raise ShrinkwiseError(f"There is no outcome {self.on!r}. {suggest(self.on, outcomes)}")
        return names[0]

    def _select(self, fit: "MeansFit", outcome: str, decided: Decided) -> Any:
        rule = given(
            top=self.top, bottom=self.bottom, fdr=self.fdr, above=self.above, below=self.below
        )
        if self.top is not None and self.bottom is not None:
            selected = fit.select(outcome=outcome, top=self.top)
            selected = selected | fit.select(outcome=outcome, bottom=self.bottom)
        else:
            selected = fit.select(outcome=outcome, **rule)
        count = int(selected.sum())
        words = ", ".join(f"{name} {value:g}" for name, value in rule.items())
        decided.columns[None, "selected"] = selected
        decided.facts["Selected"] = f"{count:,} of {fit.n_units:,} units, on {outcome}: {words}"
        decided.values["selected"] = count
        return selected

    def _total(self, fit: "MeansFit", weights: Any, decided: Decided) -> None:
        import pandas as pd

        parts = ("raw", "estimate", "sd", "lower", "upper")
        totals = {}
        for outcome in fit.model.layout.outcomes:
            total = fit.total(weights, outcome)
            totals[str(outcome)] = {part: getattr(total, part) for part in parts}
        caption = f"Total of {'the selected' if self.selects else 'all'} units"
        caption += f", weighted by {self.weights}" if self.weights else ""
        decided.tables[caption] = pd.DataFrame.from_dict(totals, "index").rename_axis("outcome")
        decided.values["total"] = totals


def by_row(fit: "MeansFit", values: Any) -> Any:
    """A value for each row of the table, from one for each unit."""
    units = fit.unit_of_row
    return values if units is None else values[units]


def _weights_if(selected: Any, fit: "MeansFit", column: str) -> Any:
    """The column's number on each row of a selected unit, and 0 on the others."""
    import numpy as np

    from shrinkwise.data.table import Table

    return np.where(by_row(fit, selected), Table.of(fit.table()).numbers(column), 0.0)
