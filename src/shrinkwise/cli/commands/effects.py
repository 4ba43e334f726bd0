"""`shrinkwise effects`: from the two arms of each study to a table for `shrinkwise means`."""

from typing import Annotated

from shrinkwise.cli import console
from shrinkwise.cli.bundles import given, panel
from shrinkwise.cli.inputs import InputOptions
from shrinkwise.cli.named_columns import of_kind
from shrinkwise.cli.outputs import CommandResult, OutputOptions, Verbatim
from shrinkwise.data.files.request import ColumnKind, ReadRequest

_column = panel("Columns")
_ARM = "EVENTS TOTAL, EVENTS EXPOSURE or MEAN SD N, as the measure needs."


def effects(
    source: InputOptions,
    measure: Annotated[
        str,
        _column(
            "NAME",
            "log-odds-ratio, log-risk-ratio, risk-difference, log-rate-ratio, difference, "
            "standardised-difference or lift.",
        ),
    ],
    treated: Annotated[list[str], _column("COLUMNS", f"The treated arm: {_ARM}")],
    control: Annotated[list[str], _column("COLUMNS", "The control arm, likewise.")],
    id: Annotated[str | None, _column("COLUMN", "Names the studies.")] = None,
    out: Annotated[
        str,
        panel("Output")(
            "FILE",
            "Write the table: .csv, .xlsx or .parquet. By default, print CSV.",
            "--out",
            "-o",
        ),
    ] = "-",
    verbatim: Verbatim = False,
) -> None:
    """Turn the two arms of each study into an effect and its standard error.

    \b
    Examples:
      shrinkwise effects trials.csv --measure log-odds-ratio \\
          --treated deaths_t n_t --control deaths_c n_c --out effects.csv
      shrinkwise means effects.csv --estimate effect --se se --report trials.html
    """
    from shrinkwise.cli.result_table import as_typed
    from shrinkwise.data.table import free_name
    from shrinkwise.results.pooling.effects import MEASURE_COLUMN
    from shrinkwise.results.pooling.effects import effects as compute_effects
    from shrinkwise.views.summary import Summary

    outputs = OutputOptions(out, verbatim=verbatim)
    outputs.check([source.file], None, source.is_streamed)
    request = ReadRequest(
        of_kind(ColumnKind.LABEL, id) | of_kind(ColumnKind.NUMBER, treated, control)
    )
    with source.open(request, repeats_input=True) as table:
        with console.progress("Computing"):
            keywords = given(measure=measure, treated=treated, control=control, id=id)
            rows = compute_effects(table.data, **keywords)
            effect, se = rows.columns[-2:]
            rows = rows.assign(**{free_name(MEASURE_COLUMN, rows.columns): measure})
        finding = f"To pool them, run shrinkwise means with --estimate {effect} --se {se}."
        summary = Summary(f"Effects: {measure}", finding, {}, {}, [], {})
        labels = (id,) if id else ()
        result = CommandResult(summary, lambda: as_typed(rows, table), table, labels=labels)
        outputs.deliver(result, command="")
