"""Options that turn a fit into decisions: added columns, and totals for the summary."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from shrinkwise.cli.bundles import given, panel
from shrinkwise.cli.named_columns import number_or_name, of_kind
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.request import ColumnKind

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwise.core.arrays import Bools, Floats
    from shrinkwise.results.means.fit import MeansFit
    from shrinkwise.views.result_columns import UnitResult

_option = panel("Decisions")

# What each column of `fit.benchmark` is called in the table.
_BENCHMARK_PARTS = {
    "estimate": "benchmarked",
    "sd": "benchmarked_sd",
    "lower": "benchmarked_lower",
    "upper": "benchmarked_upper",
}


@dataclass
class DecisionResults:
    """Columns to add to the table, and parts to add to the summary."""

    columns: "list[UnitResult]" = field(default_factory=list)
    facts: dict[str, str] = field(default_factory=dict)
    tables: "dict[str, pd.DataFrame]" = field(default_factory=dict)
    values: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class DecisionOptions:
    """What to work out from the posterior."""

    prob_above: Annotated[
        str | None,
        _option(
            "X", "Add the probability that the truth is above X: a number, target or a column."
        ),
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
    above: Annotated[
        str | None, _option("X", "For --fdr: a discovery is above X; 0 if signed.")
    ] = None
    below: Annotated[str | None, _option("X", "For --fdr: a discovery is below X.")] = None
    total: Annotated[
        bool, _option(None, "Total the selected units, or all, with an interval.", "--total")
    ] = False
    benchmark: Annotated[
        str | None, _option("TOTAL", "Add estimates adjusted to sum to a known total.")
    ] = None
    benchmark_by: Annotated[
        str | None, _option("COLUMN", "Regions; --benchmark is then the column of their totals.")
    ] = None
    weights: Annotated[
        str | None, _option("COLUMN", "Each unit's weight in --total and --benchmark.")
    ] = None
    on: Annotated[str | None, _option("OUTCOME", "The outcome to select, rank or benchmark.")] = (
        None
    )

    @property
    def selects_by_rank(self) -> bool:
        """Whether the top or the bottom units are picked out."""
        return self.top is not None or self.bottom is not None

    @property
    def selects(self) -> bool:
        """Whether some units are picked out."""
        return self.selects_by_rank or self.fdr is not None

    @property
    def needs_all_units(self) -> bool:
        """Whether a unit's result depends on the other units."""
        return self.selects or self.ranks or self.benchmark is not None

    def columns(self) -> dict[str, ColumnKind]:
        """The columns that these options name."""
        thresholds = [
            each for each in (self.prob_above, self.above, self.below) if each != "target"
        ]
        numbers = map(number_or_name, [*thresholds, self.benchmark])
        regions = of_kind(ColumnKind.LABEL, self.benchmark_by)
        return regions | of_kind(ColumnKind.NUMBER, self.weights, *numbers)

    def check(self, streamed: bool) -> None:
        """Refuse an option that would have no effect, or needs every unit in memory."""
        if streamed and self.needs_all_units:
            raise ShrinkwiseError(
                "Ranks, selection and --benchmark need every unit in memory. Read one file instead "
                "of a folder, or use --prob-above."
            )
        if self.fdr is not None and self.selects_by_rank:
            raise ShrinkwiseError(
                "--fdr and --top or --bottom are two ways to select. Give one; --ranks adds ranks."
            )
        if self.total and self.top is not None and self.bottom is not None:
            raise ShrinkwiseError(
                "--total would add the top units to the bottom ones. Give --top or --bottom."
            )
        for option, value in (("--prob-above", self.prob_above), ("--benchmark", self.benchmark)):
            if isinstance(number := number_or_name(value), float) and not math.isfinite(number):
                raise ShrinkwiseError(f"{option} {value} must be a finite number.")
        if isinstance(number_or_name(self.benchmark), str) != (self.benchmark_by is not None):
            raise ShrinkwiseError(
                "--benchmark takes one number or, with --benchmark-by REGION, the column that "
                "holds each region's total."
            )
        if (self.above is not None or self.below is not None) and self.fdr is None:
            raise ShrinkwiseError(
                "--above and --below say what a discovery is, for --fdr. Add it, or ask for a "
                "probability with --prob-above."
            )
        if self.weights is not None and not self.total and self.benchmark is None:
            raise ShrinkwiseError("--weights is for --total and --benchmark. Add one of them.")
        if self.on is not None and not self.needs_all_units:
            raise ShrinkwiseError("--on is for selecting, --ranks and --benchmark. Add one.")

    def decide(self, fit: "MeansFit") -> DecisionResults:
        """Work out the decisions that involve all units at once."""
        results = DecisionResults()
        if self.ranks or self.selects_by_rank:
            self._add_ranks(fit, results)
        if self.benchmark is not None:
            self._add_benchmark(fit, self.benchmark, results)
        selected = self._add_selection(fit, results) if self.selects else None
        if self.total:
            self._add_totals(fit, selected, results)
        return results

    def _outcome(self, fit: "MeansFit") -> tuple[int, str]:
        """The position and the name of the outcome to decide on."""
        from shrinkwise.data.levels import find_outcome

        outcomes = fit.model.layout.outcomes
        position = find_outcome(self.on, outcomes, "--on")
        return position, outcomes[position]

    def _add_ranks(self, fit: "MeansFit", results: DecisionResults) -> None:
        from shrinkwise.views.result_columns import UnitResult

        outcomes = list(enumerate(fit.model.layout.outcomes))
        if self.on is not None:
            outcomes = [self._outcome(fit)]
        for position, outcome in outcomes:
            ranks = fit.ranks(outcome, top=self.top, bottom=self.bottom)
            for part, column in ranks.items():
                results.columns.append(UnitResult(part, position, column.to_numpy()))

    def _add_benchmark(self, fit: "MeansFit", total: str, results: DecisionResults) -> None:
        from shrinkwise.views.result_columns import UnitResult

        position, outcome = self._outcome(fit)
        adjusted = fit.benchmark(number_or_name(total), self.weights, outcome, self.benchmark_by)
        for name, part in _BENCHMARK_PARTS.items():
            results.columns.append(UnitResult(part, position, adjusted[name].to_numpy()))

    def _add_selection(self, fit: "MeansFit", results: DecisionResults) -> "Bools":
        from shrinkwise.results.means.decisions import require_signs
        from shrinkwise.views.result_columns import UnitResult

        _, outcome = self._outcome(fit)
        if self.fdr is not None and self.above is None and self.below is None:
            require_signs(fit.model.likelihood, "--fdr", "--above or --below")
        rule = given(
            top=self.top,
            bottom=self.bottom,
            fdr=self.fdr,
            above=number_or_name(self.above),
            below=number_or_name(self.below),
        )
        if self.top is not None and self.bottom is not None:
            selected = fit.select(outcome=outcome, top=self.top)
            selected = selected | fit.select(outcome=outcome, bottom=self.bottom)
        else:
            selected = fit.select(outcome=outcome, **rule)
        count = int(selected.sum())
        words = ", ".join(f"{name} {value}".removesuffix(".0") for name, value in rule.items())
        results.columns.append(UnitResult("selected", None, selected))
        results.facts["Selected"] = f"{count:,} of {fit.n_units:,} units, on {outcome}: {words}"
        results.values["selected"] = count
        return selected

    def _add_totals(
        self, fit: "MeansFit", selected: "Bools | None", results: DecisionResults
    ) -> None:
        import pandas as pd

        weights = self._weights_in_total(fit, selected)
        totals = {}
        for outcome in fit.model.layout.outcomes:
            total = fit.total(weights, outcome)
            totals[str(outcome)] = {
                "raw": total.raw,
                "estimate": total.estimate,
                "sd": total.sd,
                "lower": total.lower,
                "upper": total.upper,
            }
        caption = "Total of all units" if selected is None else "Total of the selected units"
        if self.weights:
            caption += f", weighted by {self.weights}"
        results.tables[caption] = pd.DataFrame.from_dict(totals, "index").rename_axis("outcome")
        results.values["total"] = totals

    def _weights_in_total(
        self, fit: "MeansFit", selected: "Bools | None"
    ) -> "str | Bools | Floats | None":
        """The weights as `fit.total` takes them, with 0 for the units that were not selected."""
        import numpy as np

        from shrinkwise.data.table import Table

        if selected is None:
            return self.weights
        if self.weights is None:
            return selected
        unit_of_row = fit.unit_of_row
        row_is_selected = selected if unit_of_row is None else selected[unit_of_row]
        return np.where(row_is_selected, Table.of(fit.table()).numbers(self.weights), 0.0)
