"""A fit's summary: one structure behind the text, the notebook view, the JSON and the report."""

from __future__ import annotations

import html
import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinkwise.views.text import format_cell, format_table, printable

_WIDTH = 96


class Summary(str):
    """The text of a summary, with its parts as attributes.

    Attributes
    ----------
    heading, finding : str
        What was fitted, and the result in plain words.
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
    ) -> Summary:
        margin = max(map(len, facts), default=0) + 2
        sections = [
            printable(heading),
            _wrap(finding),
            "\n".join(_wrap(text, label.ljust(margin)) for label, text in facts.items()),
            *(f"{printable(name)}\n{format_table(table)}" for name, table in tables.items()),
            "\n".join(_wrap(note, "- ") for note in notes),
        ]
        self = super().__new__(cls, "\n\n".join(filter(None, sections)))
        self.heading, self.finding, self.facts = heading, finding, dict(facts)
        self.tables, self.notes, self.values = dict(tables), tuple(notes), dict(values)
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.heading, self.finding, self.facts, self.tables, self.notes, self.values

    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        """The summary as plain JSON values; numbers that are not finite become None."""
        tables = {
            name: table.reset_index(drop=isinstance(table.index, pd.RangeIndex)).to_dict("records")
            for name, table in self.tables.items()
        }
        parts = {"heading": self.heading, "finding": self.finding, **self.values}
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
            f"<h5>{escape(name)}</h5>{table.to_html(float_format=format_cell, na_rep='')}"
            for name, table in self.tables.items()
        )
        notes = "".join(f"<li>{escape(note)}</li>" for note in self.notes)
        # The classes keep MathJax away from dollar signs in users' text.
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><h4>{escape(self.heading)}</h4>'
            f"<p>{escape(self.finding)}</p><table>{facts}</table>{tables}<ul>{notes}</ul></div>"
        )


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
