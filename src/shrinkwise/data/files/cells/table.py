"""From a file's cells to a checked table: its own rows, those of them wanted, and their values."""

import re
from collections.abc import Mapping

import pandas as pd

from shrinkwise.core.arrays import Bools
from shrinkwise.core.errors import ShrinkwiseError, listing, warn
from shrinkwise.data.files.cells.body import Body, find_body
from shrinkwise.data.files.cells.codes import refuse_sentinels
from shrinkwise.data.files.cells.columns import convert, with_decimal_points
from shrinkwise.data.files.cells.kinds import has_text
from shrinkwise.data.files.header import locate, share_of_data, stand_in
from shrinkwise.data.files.request import ColumnKind, FileCells, InputTable, ReadRequest, RowFilter
from shrinkwise.data.files.spelling import excluding, quoted
from shrinkwise.data.margins import refuse_margin_as_error
from shrinkwise.data.table import Table
from shrinkwise.data.totals.search import KEEP_TOTALS, Totals, find_totals

_SHARE_UNSEEN = 0.2  # of a table's subtotals: those that its sums may fail to show
_MOST_LABELS_LISTED = 4  # beyond it, a condition names the word that they share


def interpret(cells: FileCells, request: ReadRequest) -> InputTable:
    """Convert the requested columns, with errors that name the line."""
    body = find_body(cells, request)
    header = list(body.frame.columns)
    if cells.layout is not None and not request.names:
        _refuse_data_as_header(header)
    kinds = request.kinds(header)
    positions = locate(kinds, header, body.other_headers)
    for name in request.standard_errors:
        headings = [row[positions[name]] for row in (header, *body.other_headers)]
        refuse_margin_as_error(name, headings)
    if body.frame.empty:
        raise ShrinkwiseError("The file has a header but no rows of data.")

    unnamed = {stand_in(at): at for at, name in enumerate(header) if not name}
    if request.other_kind is ColumnKind.ANY:  # each column must be told from the others
        unnamed |= {stand_in(at): at for at, name in enumerate(header) if name in header[:at]}
    as_typed, left_out = _renamed(body.frame, unnamed), dict(body.left_out)
    if request.where is not None:
        is_kept = _rows_kept(body, request.where, request)
        left_out[f"by the condition {request.where.text}"] = len(is_kept) - int(is_kept.sum())
        as_typed = as_typed.loc[is_kept]
    data = _renamed(as_typed, positions)
    unused = []
    if request.all_columns:
        if request.other_kind is ColumnKind.TERM:
            unused = [name for name, at in unnamed.items() if at not in positions.values()]
        others = [name for name in data.columns if name not in unused]
        kinds = dict.fromkeys(others, request.other_kind) | kinds
    columns = convert(data, kinds, body, request)
    data, notes = columns.frame, [*cells.notes, *columns.notes]
    if request.lines is not None:
        notes.append(f"only {data.index.name}s {request.lines}")

    if request.keep_totals:
        data.attrs[KEEP_TOTALS] = True
    elif totals := find_totals(Table(data), columns.amounts, request.outcome):
        _refuse_totals(data, totals, request)
    if not request.keep_codes:
        refuse_sentinels(data, columns.amounts, request)
    if unused:
        data = data.drop(columns=unused)
        notes += [f"{name} has no name and is not used" for name in unused]
    if columns.notation.decimal == "," or not columns.notation.decimal_is_known:
        labels = [at for name, at in positions.items() if name not in columns.amounts]
        as_typed = with_decimal_points(as_typed, labels, columns.notation.decimal_is_known)
    return InputTable(data, as_typed, tuple(notes), left_out)


def _refuse_data_as_header(header: list[str]) -> None:
    """Beside a label, numbers may also be headings, such as ages or doses."""
    fix = "Put the column names on its first line."
    if (share := share_of_data(header)) == 1:
        raise ShrinkwiseError(f"The file has no header row. {fix}")
    if 2 * share >= 1:
        warn(f"{listing(header)} are read as column names. Is that a row of data? {fix}")


def _renamed(frame: pd.DataFrame, positions: Mapping[str, int]) -> pd.DataFrame:
    """Rename columns by position, since a file's names may repeat."""
    header, names = frame.columns.tolist(), {at: name for name, at in positions.items()}
    renamed = [names.get(at, name) for at, name in enumerate(header)]
    return frame if renamed == header else frame.set_axis(renamed, axis=1)


def _rows_kept(body: Body, where: RowFilter, request: ReadRequest) -> Bools:
    """The condition comes first, so that nothing in a row that it leaves out is an error."""
    positions = locate(where.columns, list(body.frame.columns), body.other_headers)
    rows = pd.DataFrame({name: body.frame.iloc[:, at] for name, at in positions.items()})
    rows = convert(rows, where.columns, body, request).frame
    where.warn_of_absent_labels(rows)
    is_kept = where.holds(rows)
    if not is_kept.any():
        raise ShrinkwiseError(f"No row meets the condition {where.text}.")
    return is_kept


def _refuse_totals(data: pd.DataFrame, totals: Totals, request: ReadRequest) -> None:
    condition = _condition_without(data, totals)
    if request.where is not None:
        condition = f"({request.where.text}) and {condition}"
    message = (
        f"{totals.describe(Table(data))} To leave such rows out, add "
        f"{request.spell('where', condition)}; if they are real data, "
        f"{request.spell('keep_totals', True)}."
    )
    if totals.is_certain:
        raise ShrinkwiseError(message)
    warn(message)


def _condition_on_level(texts: pd.DataFrame, rows: Bools) -> str | None:
    """Many subtotals may share a code for their level, as do the few that have a single term."""
    for name, column in texts.items() if rows.sum() > _MOST_LABELS_LISTED else ():
        labels = column.astype("str").str.strip().fillna("")
        own = labels[rows].unique().tolist()
        if len(own) == 1 and (labels[~rows] == own[0]).sum() <= _SHARE_UNSEEN * rows.sum():
            return excluding(name, own)
    return None


def _condition_without(data: pd.DataFrame, totals: Totals) -> str:
    """A condition that the totals fail and all other rows meet, by their labels if possible."""
    unique = data.loc[:, ~data.columns.duplicated(keep=False)]
    texts = [name for name, column in unique.items() if has_text(column)]
    if not totals.labelled_in and (condition := _condition_on_level(unique[texts], totals.rows)):
        return condition
    for name in dict.fromkeys([*totals.labelled_in, *texts, *totals.summed_in]):
        column = unique[name]
        if name in texts and name not in totals.summed_in:
            column = column.astype("str").str.strip().fillna("")
        own, others = column[totals.rows].unique().tolist(), column[~totals.rows]
        if others.isin(own).any():
            continue
        word = re.search("(?i)total", str(own[0]))
        if word and len(own) > _MOST_LABELS_LISTED:
            has_word = column.str.contains(word[0], regex=False).to_numpy()
            if (has_word == totals.rows).all():
                return f"{word[0]!r} not in {quoted(name)}"
        break
    return excluding(name, own)
