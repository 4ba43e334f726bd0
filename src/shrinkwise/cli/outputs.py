"""Where a command's results go: the terminal, a table, a report and a saved model."""

import json
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from shrinkwise.cli import console
from shrinkwise.cli.bundles import panel
from shrinkwise.cli.destinations import Destination, check_destinations
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.request import InputTable

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwise.views.report.page import Page
    from shrinkwise.views.summary import Summary

_option = panel("Output")

Save = Annotated[Path | None, _option("FILE.json", "Save the model, for `shrinkwise predict`.")]
Compare = Annotated[bool, _option(None, "Add every method's estimated error.", "--compare")]
Verbatim = Annotated[
    bool, _option(None, "In CSV, put no ' before text such as =1+1.", "--verbatim")
]


@dataclass(frozen=True)
class CommandResult:
    """What a command has to hand over.

    Attributes
    ----------
    summary : Summary
    table : callable
        Makes the table, which may be costly, and is not always wanted.
    input : InputTable
    save : callable, optional
        Writes the model to a path.
    page : callable, optional
        Makes the report's page, which loads matplotlib, and is not always wanted either.
    labels : tuple of str
        Columns of the table that are text, however they look.
    is_previewed : bool
        Whether the first rows are printed for a user who asked for no table.
    is_reported : bool
        Whether the report shows the table, rather than its page's own.
    """

    summary: "Summary"
    table: Callable[[], "pd.DataFrame"]
    input: InputTable
    save: Callable[[Path], None] | None = None
    page: Callable[[], "Page"] | None = None
    labels: tuple[str, ...] = ()
    is_previewed: bool = True
    is_reported: bool = True


@dataclass(frozen=True)
class OutputOptions:
    """The destinations that all commands offer."""

    out: Annotated[
        str | None,
        _option(
            "FILE", "Write the table: .csv, .xlsx, .parquet, or - to print CSV.", "--out", "-o"
        ),
    ] = None
    report: Annotated[Path | None, _option("FILE.html", "Write a page to share.")] = None
    json: Annotated[bool, _option(None, "Print the summary as JSON.", "--json")] = False
    verbatim: Verbatim = False

    @property
    def table_file(self) -> Path | None:
        """The file that --out names, unless it is standard output."""
        return None if self.out is None or self.out == "-" else Path(self.out)

    def check(self, inputs: Iterable[str | None], save: Path | None, streamed: bool) -> None:
        """Refuse, before any work, an output that could not or should not be written.

        `streamed` says that the table will come a part at a time.
        """
        from shrinkwise.data.files.write import check_streamed_output, format_of

        if self.out == "-" and self.json:
            raise ShrinkwiseError("--json and --out - both use standard output. Name a file.")
        out = self.table_file
        destinations = []
        if out is not None:
            destinations.append(Destination("--out", out, holds_table=True, may_be_folder=streamed))
        if self.report is not None:
            destinations.append(Destination("--report", self.report))
        if save is not None:
            destinations.append(Destination("--save", save))
        check_destinations(destinations, [name for name in inputs if name is not None])
        if out is not None:
            format_of(out)
            if streamed:
                check_streamed_output(out)

    def deliver(self, result: CommandResult, command: str, save: Path | None = None) -> None:
        """Write the files, and only then print, so that a closed pipe loses none of them."""
        from shrinkwise.cli.preview import preview
        from shrinkwise.data.files.csv_output import ByteSink, write_csv
        from shrinkwise.data.files.write import write_table

        summary = _with_rows_left_out(result.summary, result.input)
        with console.progress("Writing"):
            if save is not None:
                assert result.save is not None
                result.save(save)
            if self.table_file is not None:
                write_table(result.table(), self.table_file, result.labels, self.verbatim)
            if self.report is not None:
                _write_report(result, summary, self.report, command)
        if self.json:
            print(json.dumps(summary.to_dict(), indent=1))
        elif self.out == "-":
            print(summary, file=sys.stderr)
            sink: ByteSink = _TerminalSink() if sys.stdout.isatty() else sys.stdout.buffer
            write_csv(result.table(), sink, self.verbatim)
        elif self.out is None and result.is_previewed:
            print(f"{summary}\n\n{preview(result.table(), result.labels)}")
            print("\n--out FILE writes every row and column.")
        else:
            print(summary)


def _with_rows_left_out(summary: "Summary", table: InputTable) -> "Summary":
    if not table.left_out:
        return summary
    values: dict[str, object] = {"rows_not_read": sum(table.left_out.values())}
    return for_command_line(summary, {"Not read": table.left_out_text}, values=values)


def _write_report(result: CommandResult, summary: "Summary", path: Path, command: str) -> None:
    from shrinkwise.views.report.page import write_report

    notes = "; ".join(result.input.notes)
    summary = for_command_line(summary, facts={"File": notes} if notes else {})
    assert result.page is not None
    table = result.table() if result.is_reported else None
    write_report(result.page(), path, command, summary=summary, table=table)


class _TerminalSink:
    """Standard output, for CSV whose cells must not steer the terminal that shows them."""

    def write(self, lines: memoryview) -> None:
        from shrinkwise.views.text import printable

        print(*map(printable, str(lines, "utf-8").split("\n")), sep="\n", end="")


def for_command_line(
    summary: "Summary",
    facts: dict[str, str] | None = None,
    tables: "dict[str, pd.DataFrame] | None" = None,
    values: dict[str, object] | None = None,
) -> "Summary":
    """The summary with more parts, and with options in place of the library's keywords."""
    # The answer and the facts name the user's columns and units, and no keywords.
    return summary.extended(facts, tables, values=values).reworded(console.with_option_names)
