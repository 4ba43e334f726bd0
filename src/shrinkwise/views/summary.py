"""A fit's summary: one structure behind the text, the notebook view, the JSON and the report."""

from __future__ import annotations

import html
import json
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.views.legends import legend_of, with_p_values_as_text
from shrinkwise.views.text import format_cell, format_table, printable

_WIDTH = 96


@dataclass(frozen=True)
class Passage:
    """One part of an answer.

    Attributes
    ----------
    text : str
        A sentence or a few.
    table : DataFrame, optional
        The units or terms that they speak of: a few rows of text, ready to show, names first.
        Its index means nothing.
    key : str
        What the table's columns mean.
    """

    text: str
    table: pd.DataFrame | None = None
    key: str = ""


class Summary(str):
    """The text of a summary, with its parts as attributes.

    Attributes
    ----------
    heading : str
        What was fitted.
    answer : tuple of Passage
        What was found and how sure it is, in plain words. It comes first, and its first passage
        is the headline. A saved model has none.
    finding : str
        What the method did and gained. It follows the answer.
    facts : dict of str to str
        The method, the rows used and left out, how the input was read.
    tables : dict of str to DataFrame
        Small tables by caption.
    notes : tuple of str
        Diagnostics and caveats.
    values : dict
        The numbers behind the text, for scripts.
    """

    heading: str
    answer: tuple[Passage, ...]
    finding: str
    facts: dict[str, str]
    tables: dict[str, pd.DataFrame]
    notes: tuple[str, ...]
    values: dict[str, Any]

    def __new__(
        cls,
        heading: str,
        finding: str,
        facts: Mapping[str, str],
        tables: Mapping[str, pd.DataFrame],
        notes: Sequence[str],
        values: Mapping[str, Any],
        answer: Sequence[Passage] = (),
    ) -> Summary:
        margin = max(map(len, facts), default=0) + 2
        sections = [
            printable(heading),
            *map(_as_text, answer),
            _wrap(finding),
            "\n".join(_wrap(text, label.ljust(margin)) for label, text in facts.items()),
            *(_captioned(name, table) for name, table in tables.items()),
            "\n".join(_wrap(note, "- ") for note in notes),
        ]
        self = super().__new__(cls, "\n\n".join(filter(None, sections)))
        self.heading, self.finding, self.facts = heading, finding, dict(facts)
        self.tables, self.notes, self.values = dict(tables), tuple(notes), dict(values)
        self.answer = tuple(answer)
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        parts = self.facts, self.tables, self.notes, self.values, self.answer
        return self.heading, self.finding, *parts

    def __repr__(self) -> str:
        return str(self)

    def extended(
        self,
        facts: Mapping[str, str] | None = None,
        tables: Mapping[str, pd.DataFrame] | None = None,
        values: Mapping[str, Any] | None = None,
        answer: Sequence[Passage] = (),
    ) -> Summary:
        """With more of these parts after its own."""
        return Summary(
            self.heading,
            self.finding,
            {**self.facts, **(facts or {})},
            {**self.tables, **(tables or {})},
            self.notes,
            {**self.values, **(values or {})},
            [*self.answer, *answer],
        )

    def reworded(self, reword: Callable[[str], str]) -> Summary:
        """With its finding and its notes put in other words."""
        finding, notes = reword(self.finding), [reword(note) for note in self.notes]
        return Summary(
            self.heading, finding, self.facts, self.tables, notes, self.values, self.answer
        )

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain JSON values; numbers that are not finite become None."""
        tables = {
            name: table.reset_index(drop=isinstance(table.index, pd.RangeIndex)).to_dict("records")
            for name, table in self.tables.items()
        }
        answer = [_as_dict(passage) for passage in self.answer]
        parts = {"heading": self.heading, "answer": answer, "finding": self.finding, **self.values}
        parts |= {"facts": self.facts, "tables": tables, "notes": self.notes}
        text = json.dumps(parts, default=_as_json)
        return json.loads(text, parse_constant=lambda _: None)

    def _repr_html_(self) -> str:
        escape = html.escape
        facts = "".join(
            f'<tr><th>{escape(label)}</th><td style="text-align:left">{escape(text)}</td></tr>'
            for label, text in self.facts.items()
        )
        tables = "".join(
            f"<h5>{escape(name)}</h5>"
            + with_p_values_as_text(table).to_html(float_format=format_cell, na_rep="")
            + _small(legend_of(table))
            for name, table in self.tables.items()
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        answer = "".join(map(_as_html, self.answer))
        # The classes keep MathJax away from dollar signs in users' text.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(self.heading)}</h4>{answer}'
            f"<p>{escape(self.finding)}</p><table>{facts}</table>{tables}<ul>{notes}</ul></div>"
        )


def _captioned(caption: str, table: pd.DataFrame) -> str:
    parts = (
        printable(caption),
        format_table(with_p_values_as_text(table)),
        _wrap(legend_of(table), "  "),
    )
    return "\n".join(filter(None, parts))


def _as_text(passage: Passage) -> str:
    if passage.table is None:
        return _wrap(passage.text)
    rows = _aligned(passage.table)
    return "\n\n".join(filter(None, [_wrap(passage.text), rows, _wrap(passage.key)]))


def _aligned(table: pd.DataFrame) -> str:
    """Names to the left, and all else to the right."""
    names, *others = ([printable(cell) for cell in (name, *cells)] for name, cells in table.items())
    columns = [[name.ljust(max(map(len, names))) for name in names]]
    columns += [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in others]
    return "\n".join("  " + "  ".join(row) for row in zip(*columns, strict=True))


def _as_html(passage: Passage) -> str:
    rows = "" if passage.table is None else passage.table.to_html(index=False)
    return f"<p>{html.escape(passage.text)}</p>{rows}{_small(passage.key)}"


def _small(text: str) -> str:
    return f"<p><small>{html.escape(text)}</small></p>" if text else ""


def _as_dict(passage: Passage) -> dict[str, object]:
    rows = [] if passage.table is None else passage.table.to_dict("records")
    return {"text": passage.text, "table": rows, "key": passage.key}


def _as_json(value: object) -> object:
    if isinstance(value, np.generic | np.ndarray | pd.Series | pd.Index):
        return value.tolist()
    return str(value)


def _wrap(text: str, lead: str = "") -> str:
    return textwrap.fill(
        printable(text),
        _WIDTH,
        initial_indent=lead,
        subsequent_indent=" " * len(lead),
        break_on_hyphens=False,
        break_long_words=False,
    )
