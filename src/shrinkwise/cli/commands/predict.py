"""`shrinkwise predict`: apply a saved model to new rows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context

from shrinkwise.cli import console
from shrinkwise.cli.bundles import given, panel
from shrinkwise.cli.decisions import DecisionOptions
from shrinkwise.cli.inputs import DateOrder, InputOptions
from shrinkwise.cli.means_job import Coefficients, MeansJob
from shrinkwise.cli.named_columns import of_kind
from shrinkwise.cli.outputs import CommandResult, OutputOptions, for_command_line
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.request import ColumnKind, ReadRequest

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwise.results.means.fit import MeansModel
    from shrinkwise.results.regression import RegressionModel


def predict(
    context: Context,
    model: Annotated[str, Argument(metavar="MODEL", help="A JSON file written by --save.")],
    source: InputOptions,
    decisions: DecisionOptions,
    outputs: OutputOptions,
    level: Annotated[
        float | None, panel("Output")("P", "Of a regression's prediction intervals; 0.95.")
    ] = None,
    date_order: DateOrder = None,
    coefficients: Coefficients = False,
) -> None:
    """Apply a saved model to new rows, which have the columns that it was fitted on.

    \b
    Examples:
      shrinkwise predict prior.json todays_tests.csv --prob-above 0
      shrinkwise predict wages.json next_month.xlsx --out predicted.xlsx
    """
    from shrinkwise.results.loading import load
    from shrinkwise.results.regression import RegressionModel

    # Only the file says which of the two jobs this is, and each takes its own options.
    saved = load(model)
    if isinstance(saved, RegressionModel):
        outputs.check([model, source.file], None, source.is_streamed)
        if decisions != DecisionOptions() or outputs.report is not None:
            raise ShrinkwiseError(
                f"{model!r} is a regression, which takes no --report or decisions."
            )
        if coefficients:
            raise ShrinkwiseError("--coefficients is for a model of means, rates or groups.")
        _predict_response(saved, source, outputs, given(level=level, date_order=date_order))
    else:
        makes_groups = saved.layout.grouping is not None
        outputs.check([model, source.file], None, source.is_streamed and not makes_groups)
        if level is not None:
            raise ShrinkwiseError("This model keeps the --level that it was fitted with.")
        if date_order is not None:
            raise ShrinkwiseError("--date-order is for a regression, and this model is not one.")
        job = MeansJob(source, decisions, outputs, coefficients=coefficients)
        long = saved.layout.long
        request = replace(_request(saved), outcome=long.column if long else None)
        job.run(context.obj, request, saved.predict, makes_groups)


def _request(model: "MeansModel | RegressionModel") -> ReadRequest:
    """The columns that the model needs, and its ids if the file has them."""
    kinds = of_kind(ColumnKind.NUMBER, model.columns)
    kinds |= of_kind(ColumnKind.LABEL, model.text_columns)
    return ReadRequest({name: kinds[name] for name in model.columns}, if_present=kinds)


def _predict_response(
    model: "RegressionModel", source: InputOptions, outputs: OutputOptions, options: dict[str, Any]
) -> None:
    from shrinkwise.cli.result_table import as_typed

    # Each row is predicted by itself, so a total among them does no harm.
    with source.open(replace(_request(model), keep_totals=True), repeats_input=True) as table:
        with console.progress("Predicting"):
            rows = as_typed(model.predict_table(table.data, **options), table)
        # Counting a streamed table would cost another pass.
        facts = {} if source.is_streamed else {"Rows": _statuses(rows.iloc[:, -1])}
        result = CommandResult(for_command_line(model.summary(), facts), lambda: rows, table)
        outputs.deliver(result, command="")


def _statuses(status: "pd.Series") -> str:
    from shrinkwise.results.regression.predictions import EXTRAPOLATED, IMPUTED, MISSING, UNSEEN

    counts = status.value_counts()
    missing = counts.get(MISSING, 0)
    text = f"{len(status) - missing:,} predicted"
    phrases = {
        EXTRAPOLATED: "beyond the training range",
        UNSEEN: "with an unseen level",
        IMPUTED: "with an imputed value",
    }
    for name, phrase in phrases.items():
        if name in counts:
            text += f", {counts[name]:,} of them {phrase}"
    return f"{text}; {missing:,} left empty for a missing value"
