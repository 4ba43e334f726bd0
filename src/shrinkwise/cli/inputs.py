"""The table that a command reads: its options, and a cluster if one is asked for."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument

from shrinkwise.cli import console
from shrinkwise.cli.bundles import panel
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.files.request import (
    DECIMAL_MARKS,
    ColumnKind,
    InputTable,
    ReadRequest,
    RowFilter,
)

_option = panel("Reading the file")
_CONNECT_SECONDS = 10  # a scheduler that is up answers well within this

DateOrder = Annotated[
    str | None, _option("dmy|mdy|ymd", "The order in dates such as 01/02/2024, if in doubt.")
]


class DecimalMark(StrEnum):
    POINT = "point"
    COMMA = "comma"


class PercentUnit(StrEnum):
    POINTS = "points"
    FRACTION = "fraction"


class BracketSign(StrEnum):
    NEGATIVE = "negative"
    POSITIVE = "positive"


class QuoteRule(StrEnum):
    IGNORE = "ignore"
    TRUST = "trust"


@dataclass(frozen=True)
class InputOptions:
    """A file, and the options that settle what it leaves open."""

    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="Text, Excel, Parquet, Stata, SPSS or SAS; a folder of Parquet files; or - for "
            "standard input.",
        ),
    ]
    where: Annotated[
        list[str] | None, _option("CONDITION", "Keep these rows, as in \"level == 'school'\".")
    ] = None
    na: Annotated[
        list[str] | None, _option("CODE", "Stands for a missing value; or COLUMN=CODE.", "--na")
    ] = None
    flag: Annotated[
        list[str] | None, _option("MARK", "Ignore after a number, as the p of 2738 p.")
    ] = None
    sheet: Annotated[str | None, _option("NAME", "The sheet, if several fit.")] = None
    lines: Annotated[
        str | None, _option("FIRST-LAST", "Read only these, header included: 3-40 or 1,3-.")
    ] = None
    decimal: Annotated[
        DecimalMark | None, _option("point|comma", "The decimal mark, if in doubt.")
    ] = None
    percent: Annotated[
        PercentUnit | None, _option("points|fraction", "Read 12% as 12 or 0.12.")
    ] = None
    brackets: Annotated[
        BracketSign | None, _option("negative|positive", "What (0.3) is, if in doubt.")
    ] = None
    quotes: Annotated[
        QuoteRule | None, _option("ignore|trust", "Whether quotes enclose cells, if in doubt.")
    ] = None
    keep_totals: Annotated[
        bool, _option(None, "Rows that look like totals are data.", "--keep-totals")
    ] = False
    keep_codes: Annotated[
        bool, _option(None, "Far values such as -999 are data.", "--keep-codes")
    ] = False
    text: Annotated[list[str] | None, _option("COLUMN", "Categories that look like numbers.")] = (
        None
    )
    encoding: Annotated[str | None, _option("NAME", "If not UTF-8, UTF-16 or cp1252.")] = None
    scheduler: Annotated[str | None, _option("ADDRESS", "Run on this Dask cluster.")] = None

    @property
    def is_streamed(self) -> bool:
        """Whether Dask reads the table a part at a time."""
        return self.scheduler is not None or (self.file != "-" and Path(self.file).is_dir())

    @contextmanager
    def open(self, request: ReadRequest, repeats_input: bool) -> Iterator[InputTable]:
        """Yield the table. A streamed one can be computed only inside the block.

        Unless the output `repeats_input`, only the requested columns are streamed.
        """
        request = replace(
            request,
            columns={**request.columns, **dict.fromkeys(self.text or (), ColumnKind.TEXT)},
            sheet=self.sheet,
            encoding=self.encoding,
            decimal=DECIMAL_MARKS[self.decimal] if self.decimal else None,
            percent=self.percent,
            brackets=self.brackets,
            quotes=self.quotes,
            lines=self.lines,
            na=(*request.na, *(self.na or ())),
            flag=tuple(self.flag or ()),
            where=self._condition(),
            keep_totals=self.keep_totals or request.keep_totals,
            keep_codes=self.keep_codes,
        )
        with ExitStack() as stack:
            if self.is_streamed:
                table = self._stream(request, repeats_input, stack)
            else:
                from shrinkwise.data.files.read import read_table

                with console.progress("Reading"):
                    table = read_table(self.file, request)
            if table.notes:
                console.say(f"Read {self.file}: {'; '.join(table.notes)}.")
            yield table

    def _condition(self) -> RowFilter | None:
        if not self.where:
            return None
        from shrinkwise.formula.conditions import Condition

        bracketed = " and ".join(f"({each})" for each in self.where)
        return Condition.parse(bracketed if len(self.where) > 1 else self.where[0])

    def _stream(self, request: ReadRequest, repeats_input: bool, stack: ExitStack) -> InputTable:
        from shrinkwise.core.threads import thread_count
        from shrinkwise.data.files.cells.partitions import refined
        from shrinkwise.data.files.parquet import open_folder, reading_errors, require_dask

        for_single_files = {
            "--sheet": self.sheet,
            "--decimal": self.decimal,
            "--percent": self.percent,
            "--encoding": self.encoding,
            "--brackets": self.brackets,
            "--quotes": self.quotes,
            "--lines": self.lines,
            "--flag": self.flag,
        }
        for option, value in for_single_files.items():
            if value:
                raise ShrinkwiseError(f"{option} does not apply to streamed Parquet files.")
        dask = require_dask()
        named = dict.fromkeys(request.names, ColumnKind.NUMBER) | dict(request.columns)
        table = open_folder(Path(self.file), replace(request, columns=named), repeats_input)
        stack.enter_context(reading_errors(Path(self.file)))
        if self.scheduler is None:
            stack.enter_context(dask.config.set(scheduler="threads", num_workers=thread_count()))
        else:
            self._connect(stack)
        return refined(table, request)

    def _connect(self, stack: ExitStack) -> None:
        from dask.distributed import Client

        try:
            client = stack.enter_context(Client(self.scheduler, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError) as error:
            raise ShrinkwiseError(
                f"Cannot reach a Dask scheduler at {self.scheduler!r}: {error}"
            ) from error
        if not client.nthreads():
            console.say("The cluster has no workers yet; waiting for one.")
