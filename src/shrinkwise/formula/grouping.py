"""Terms such as (1|school), which name factors whose effects are shrunk."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.formula.expressions import Expression, mask, parse_tree, unmask

_NAME = re.compile(r"[\w.]+")
_WRAPPED_NAME = re.compile(r"(?:C|factor|as\.factor)\(\s*([\w.]+)\s*\)")


@dataclass(frozen=True)
class GroupingTerm:
    """A factor with a level for each combination of some columns."""

    columns: tuple[str, ...] = field(compare=False)
    key: frozenset[str]  # a:b is b:a

    @classmethod
    def of(cls, *columns: str) -> GroupingTerm:
        """The factor of these columns."""
        return cls(tuple(dict.fromkeys(columns)), frozenset(columns))

    @property
    def label(self) -> str:
        """Its name in results."""
        return ":".join(self.columns)


def split_grouping(text: str) -> tuple[str, tuple[GroupingTerm, ...]]:
    """A formula without its grouping terms, and those. As in lme4, (1|a/b) is (1|a) + (1|b:a)."""
    if not isinstance(text, str) or "|" not in text:  # the parser refuses what is not text
        return text, ()
    masked, hidden = mask(text)
    terms: list[GroupingTerm] = []
    rest, done = "", 0
    for start, stop in _bracketed_terms(masked):
        slopes, bar, factor = masked[start + 1 : stop - 1].partition("|")
        if not bar or slopes.count("(") != slopes.count(")"):
            continue
        written = unmask(masked[start:stop], hidden)
        if slopes.strip() != "1":
            raise ShrinkwiseError(
                f"{written} asks for random slopes, which are not offered. Write "
                f"(1|{unmask(factor.strip('| '), hidden)}) for an effect of each level, and give "
                "the slope as an ordinary term."
            )
        before, after = masked[:start].rstrip()[-1:], masked[stop:].lstrip()[:1]
        if before not in ("", "~", "+") or after not in ("", "+", "-"):
            raise ShrinkwiseError(f"{written} must be added on its own, as in '~ x + (1|g)'.")
        terms += _factors(factor.lstrip("|"), hidden, written)
        head = masked[done:start].rstrip()
        rest += head.removesuffix("+") if before == "+" else head + " 1"
        done = stop
    return unmask(rest + masked[done:], hidden), tuple(dict.fromkeys(terms))


def _bracketed_terms(text: str) -> Iterator[tuple[int, int]]:
    """The spans of the outermost brackets, but for those of a function's call."""
    depth = start = 0
    for bracket in re.finditer(r"[(){}]", text):
        if bracket[0] in "({":
            start, depth = start if depth else bracket.start(), depth + 1
        elif (depth := depth - 1) == 0 and text[start] == "(":
            is_call = _NAME.fullmatch(text[:start].rstrip()[-1:])
            if not is_call:
                yield start, bracket.end()


def _factors(text: str, hidden: list[str], written: str) -> Iterator[GroupingTerm]:
    outer: tuple[str, ...] = ()
    for part in _WRAPPED_NAME.sub(r"\1", text).split("/"):
        outer = (*(_column(name.strip(), hidden, written) for name in part.split(":")), *outer)
        yield GroupingTerm.of(*outer)


def _column(name: str, hidden: list[str], written: str) -> str:
    if _NAME.fullmatch(name):
        expression = Expression.of(parse_tree(unmask(name, hidden)))
        if expression.is_column:
            return expression.columns[0]
    raise ShrinkwiseError(
        f"{written} must name columns, as in (1|school), (1|district/school) or (1|country:device)."
        " For crossed factors write (1|a) + (1|b), and put backticks around a name with spaces."
    )
