"""The options that put a question to a fit."""

import math
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated

from shrinkwise.cli.bundles import panel
from shrinkwise.cli.named_columns import number_or_name, of_kind
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.request import ColumnKind

if TYPE_CHECKING:
    from shrinkwise.results.means.answers.question import Question

_option = panel("Decisions")

_NUMBERS_OR_COLUMNS = "prob_above", "above", "below", "benchmark"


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

    def columns(self) -> dict[str, ColumnKind]:
        """The columns that these options name."""
        thresholds = [
            each for each in (self.prob_above, self.above, self.below) if each != "target"
        ]
        numbers = map(number_or_name, [*thresholds, self.benchmark])
        regions = of_kind(ColumnKind.LABEL, self.benchmark_by)
        return regions | of_kind(ColumnKind.NUMBER, self.weights, *numbers)

    def question(self, streamed: bool) -> "Question":
        """Refuse an option that would have no effect, or needs every unit in memory."""
        from shrinkwise.results.means.answers.question import Question

        options = asdict(self)
        for name in _NUMBERS_OR_COLUMNS:
            options[name] = value = number_or_name(word := options[name])
            if isinstance(value, float) and not math.isfinite(value):
                raise ShrinkwiseError(f"{_spelt(name)} {word} must be a finite number.")
        if isinstance(options["benchmark"], str) != (self.benchmark_by is not None):
            raise ShrinkwiseError(
                "--benchmark takes one number or, with --benchmark-by REGION, the column that "
                "holds each region's total."
            )
        question = Question(outcome=options.pop("on"), spell=_spelt, **options)
        if streamed and question.ranks:
            raise ShrinkwiseError(
                "--ranks needs every unit in memory. Read one file instead of a folder, or use "
                "--top, --bottom, --fdr or --prob-above."
            )
        return question


def _spelt(keyword: str) -> str:
    return "--on" if keyword == "outcome" else f"--{keyword.replace('_', '-')}"
