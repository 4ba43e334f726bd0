"""The steps that `means`, `rates`, `groups` and `predict` share: read, fit, decide, deliver."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated

from shrinkwise.cli import console
from shrinkwise.cli.bundles import panel
from shrinkwise.cli.decisions import DecisionOptions
from shrinkwise.cli.inputs import InputOptions
from shrinkwise.cli.outputs import CommandResult, Compare, OutputOptions, Save, for_command_line
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.request import ColumnKind, ReadRequest

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwise.results.means.fit import MeansFit
    from shrinkwise.views.report.page import Page
    from shrinkwise.views.summary import Summary

_option = panel("Output")

Coefficients = Annotated[
    bool, _option(None, "Add all of the centre's coefficients, with intervals.", "--coefficients")
]


@dataclass(frozen=True)
class MeansJob:
    """Everything about a command but what it fits."""

    source: InputOptions
    decisions: DecisionOptions
    outputs: OutputOptions
    save: Save = None
    compare: Compare = False
    score: Annotated[
        str | None, _option("FILE", "Score the fit against the same units' later data.")
    ] = None
    coefficients: Coefficients = False
    ratio: Annotated[
        bool, _option(None, "The estimates are log ratios: draw the forest as ratios.", "--ratio")
    ] = False

    def run(
        self,
        command: str,
        request: ReadRequest,
        shrink: "Callable[[pd.DataFrame], MeansFit]",
        makes_groups: bool = False,
    ) -> None:
        """Read the columns of `request`, fit them with `shrink`, and hand over the result.

        The result has the input's rows, unless `shrink` `makes_groups` of them.
        """
        from shrinkwise.cli.result_table import as_typed
        from shrinkwise.results.pooling.words import coefficients_caption, for_display

        source, outputs, decisions = self.source, self.outputs, self.decisions
        streams_out = source.is_streamed and not makes_groups
        outputs.check([source.file, self.score], self.save, streams_out)
        question = decisions.question(streams_out)
        if self.ratio and outputs.report is None:
            raise ShrinkwiseError("--ratio is for the forest plot of a report. Add --report.")
        kinds = {**request.if_present, **request.columns}
        labels = tuple(name for name, kind in kinds.items() if kind is ColumnKind.LABEL)
        named = {} if makes_groups else decisions.columns()
        wanted = replace(request, columns={**named, **request.columns})
        repeats_input = bool(outputs.out or outputs.report) and not makes_groups
        with source.open(wanted, repeats_input) as table:
            with console.progress("Fitting"):
                from shrinkwise.results.means.answers.methods import answer_to

                fit = shrink(table.data)
                answer, tables = answer_to(fit, question), {}
                if self.compare:
                    tables["Estimated error by method"] = fit.compare()
                if self.coefficients:
                    tables[coefficients_caption(fit.model)] = for_display(fit.coefficients())
                summary = for_command_line(answer.summary(), tables=tables)
            if self.score is not None:
                summary = self._scored(summary, fit, request)

            @functools.cache
            def rows() -> "pd.DataFrame":
                results = answer.table()
                return results if makes_groups else as_typed(results, table)

            def page() -> "Page":
                from shrinkwise.views.report.means import MeansPage

                return MeansPage(fit, self.ratio or None, answer.highlights(rows()))

            result = CommandResult(summary, rows, table, fit.save, page, labels)
            outputs.deliver(result, command, self.save)

    def _scored(self, summary: "Summary", fit: "MeansFit", request: ReadRequest) -> "Summary":
        later = replace(self.source, file=str(self.score), sheet=None, lines=None, scheduler=None)
        with later.open(request, repeats_input=False) as table:
            score = fit.score(table.data)
        text = (
            f"total squared error {score['tse']:.4g} against {self.score}, where the raw estimates "
            f"have {score['raw_tse']:.4g}"
        )
        if score["raw_tse"] > 0:
            text += f" (ratio {score['ratio']:.3f})"
        return for_command_line(summary, {"Score": text}, values={"score": score.to_dict()})
