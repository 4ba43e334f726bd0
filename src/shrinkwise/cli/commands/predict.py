"""`shrinkwise predict`: apply a saved model to new rows."""

from typing import Annotated, Any

from typer import Argument, Context

from shrinkwise.cli import console
from shrinkwise.cli.bundles import given, panel
from shrinkwise.cli.decisions import DecisionOptions
from shrinkwise.cli.inputs import InputOptions
from shrinkwise.cli.means_job import MeansJob
from shrinkwise.cli.named_columns import of_kind
from shrinkwise.cli.outputs import CommandResult, OutputOptions, for_command_line
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.request import ColumnKind, ReadRequest


def predict(
    context: Context,
    model: Annotated[str, Argument(metavar="MODEL", help="A JSON file written by --save.")],
    source: InputOptions,
    decisions: DecisionOptions,
    outputs: OutputOptions,
    level: Annotated[
        float | None, panel("Output")("P", "Of a regression's prediction intervals; 0.95.")
    ] = None,
) -> None:
    """Apply a saved model to new rows, which have the columns that it was fitted on.

    \b
    Examples:
      shrinkwise predict prior.json todays_tests.csv --prob-above 0
      shrinkwise predict wages.json next_month.xlsx --out predicted.xlsx
    """
    from shrinkwise.results.loading import load

    saved: Any = load(model)
    is_regression = hasattr(saved, "predict_table")
    makes_groups = not is_regression and saved.layout.grouping is not None
    outputs.check([model, source.file], None, source.is_streamed and not makes_groups)
    kinds = of_kind(ColumnKind.NUMBER, saved.columns) | of_kind(
        ColumnKind.LABEL, saved.text_columns
    )
    request = ReadRequest({name: kinds[name] for name in saved.columns}, if_present=kinds)
    if not is_regression:
        if level is not None:
            raise ShrinkwiseError("This model keeps the --level that it was fitted with.")
        MeansJob(source, decisions, outputs).run(context.obj, request, saved.predict, makes_groups)
    elif decisions != DecisionOptions() or outputs.report is not None:
        raise ShrinkwiseError(f"{model!r} is a regression, which takes no --report or decisions.")
    else:
        _predict_response(saved, source, request, outputs, given(level=level))


def _predict_response(
    model: Any,
    source: InputOptions,
    request: ReadRequest,
    outputs: OutputOptions,
    options: dict[str, Any],
) -> None:
    from shrinkwise.cli.result_table import as_typed

    with source.open(request, repeats_input=True) as table:
        with console.progress("Predicting"):
            rows = as_typed(model.predict_table(table.data, **options), table)
        # Counting a streamed table would cost another pass.
        facts = {} if source.is_streamed else {"Rows": _statuses(rows.iloc[:, -1])}
        result = CommandResult(for_command_line(model.summary(), facts), lambda: rows, table)
        outputs.deliver(result, command="")


def _statuses(status: Any) -> str:
    extrapolated, missing = (status == "extrapolated").sum(), (status == "missing value").sum()
    text = f"{len(status) - missing:,} predicted"
    text += f", {extrapolated:,} of them beyond a spline's range" if extrapolated else ""
    return f"{text}; {missing:,} left empty for a missing value"
