"""Conditions on rows, such as `level == 'school' and pupils >= 30`."""

from __future__ import annotations

import ast
import functools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools
from shrinkwise.core.errors import ShrinkwiseError, suggest, warn
from shrinkwise.data.dates import read_days
from shrinkwise.data.files.request import ColumnKind
from shrinkwise.data.table import Table
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.expressions import Expression, mask, unmask

# As in R, & and | bind more loosely than a comparison. In Python, a > 1 & b is a > (1 & b).
_RESPELLINGS = {
    r"&+": " and ",
    r"\|+": " or ",
    r"~|!(?!=)": " not ",
    r"%in%\s*c?": " in ",
    r"(?<![=!<>])=(?!=)": "==",
}
_LOGIC = ("and", "or", "not", "in")
_MOST_COMPARED = 1_000  # labels, in the search for the one that was meant


@dataclass(frozen=True)
class _Comparison:
    """A formula's expression. It fails where a value is missing."""

    expression: Expression

    def holds(self, table: Table) -> Bools:
        rows = Columns.of(table, self.expression.columns)
        days = {name: read_days(table, name, None) for name in self.expression.used_as_dates()}
        return self.expression.evaluate(replace(rows, views=rows.views | days), {}) > 0


@dataclass(frozen=True)
class _Label:
    """That a column's text is a label, or has it as a part. An empty cell is the label ''."""

    column: str
    label: str
    is_part: bool = False

    def holds(self, table: Table) -> Bools:
        texts = table.series(self.column).astype("str").fillna("")
        found = texts.str.contains(self.label, regex=False) if self.is_part else texts == self.label
        return found.to_numpy(bool)


@dataclass(frozen=True)
class _Joined:
    """All of some tests, or any of them; or the opposite of that."""

    parts: tuple[_Test, ...]
    needs_all: bool = False
    is_negated: bool = False

    def holds(self, table: Table) -> Bools:
        join = np.logical_and if self.needs_all else np.logical_or
        result = functools.reduce(join, (part.holds(table) for part in self.parts))
        return ~result if self.is_negated else result


_Test = _Comparison | _Label | _Joined


@dataclass(frozen=True)
class Condition:
    """Comparisons in the formula language, joined by `and`, `or` and `not`."""

    text: str
    _test: _Test

    @classmethod
    def parse(cls, text: str) -> Condition:
        """Read a condition, which is checked like a formula and never run as code."""
        masked, hidden = mask(text)
        for at, word in enumerate(hidden):
            if word in _LOGIC:
                masked = masked.replace(f"_hidden{at}_", word)
        for pattern, spelling in _RESPELLINGS.items():
            masked = re.sub(pattern, spelling, masked)
        try:
            if "#" in masked:  # Python would drop the rest as a comment
                raise SyntaxError
            return cls(
                text, _test_of(ast.parse(" ".join(masked.split()), mode="eval").body, hidden)
            )
        except (SyntaxError, RecursionError, MemoryError) as error:
            raise ShrinkwiseError(
                f"Cannot read the condition {text[:200]!r}. Write it as in \"level == 'school' and "
                'pupils >= 30", with backticks around a column name that has spaces or signs.'
            ) from error

    @property
    def columns(self) -> dict[str, ColumnKind]:
        """The columns that it names, and how each is to be read."""
        kinds: dict[str, ColumnKind] = {}
        for leaf in _leaves(self._test):
            if isinstance(leaf, _Label):
                kinds.setdefault(leaf.column, ColumnKind.TEXT)
            else:
                kinds |= dict.fromkeys(leaf.expression.columns, ColumnKind.NUMBER)
        return kinds

    def holds(self, rows: pd.DataFrame) -> Bools:
        """Which rows meet it."""
        return self._test.holds(Table(rows))

    def warn_of_absent_labels(self, rows: pd.DataFrame) -> None:
        """Warn of a label that no row has, since a misspelt one would leave out nothing."""
        for leaf in _leaves(self._test):
            if isinstance(leaf, _Label) and leaf.label and not leaf.holds(Table(rows)).any():
                hint = suggest(leaf.label, rows[leaf.column].dropna().unique()[:_MOST_COMPARED])
                warn(f"No row has {leaf.label!r} in column {leaf.column!r}. {hint}")


def _leaves(test: _Test) -> Iterator[_Comparison | _Label]:
    if isinstance(test, _Joined):
        for part in test.parts:
            yield from _leaves(part)
    else:
        yield test


def _test_of(node: ast.expr, hidden: list[str]) -> _Test:
    def joined(parts: list[ast.expr], needs_all: bool = False, is_negated: bool = False) -> _Test:
        return _Joined(tuple(_test_of(part, hidden) for part in parts), needs_all, is_negated)

    match node:
        case ast.BoolOp(sign, parts):
            return joined(parts, needs_all=isinstance(sign, ast.And))
        case ast.UnaryOp(ast.Not(), part):
            return joined([part], is_negated=True)
        case ast.Compare(left, [ast.NotEq()], [right]):  # so that a missing value is unequal
            return joined([ast.Compare(left, [ast.Eq()], [right])], is_negated=True)
        case ast.Compare(left, [ast.NotIn()], [right]):
            return joined([ast.Compare(left, [ast.In()], [right])], is_negated=True)
        case ast.Compare(left, [ast.In()], [ast.List(choices) | ast.Tuple(choices)]) if choices:
            return joined([ast.Compare(left, [ast.Eq()], [each]) for each in choices])
        case ast.Compare(left, [ast.In()], [right]):
            is_part = unmask(ast.unparse(left), hidden)[0] in "'\""
            sides = (right, left) if is_part else (left, right)
            test = _test_of(ast.Compare(sides[0], [ast.Eq()], [sides[1]]), hidden)
            return replace(test, is_part=is_part) if isinstance(test, _Label) else test
    return _leaf(Expression.parse(unmask(ast.unparse(node), hidden)))


def _leaf(expression: Expression) -> _Test:
    match expression.node:
        case ast.Compare(ast.Name(column), [ast.Eq()], [ast.Constant(str(label))]):
            return _Label(column, unicodedata.normalize("NFC", label.strip()))
        case ast.Compare() | ast.Name() if not expression.scaled_parts():
            return _Comparison(expression)
    raise SyntaxError
