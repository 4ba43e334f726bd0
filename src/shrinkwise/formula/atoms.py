"""What a formula's terms multiply: an expression, alone or inside s(), C(), poly() or offset()."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from shrinkwise.core.errors import ShrinkwiseError, suggest
from shrinkwise.formula.expressions import (
    TERM_FUNCTIONS,
    Expression,
    function_name,
    parse_tree,
    tree_code,
)

_OPTIONS = {
    "s": ("knots", "intervals", "degree", "k", "bs", "by"),
    "C": ("reference", "levels"),
    "poly": ("degree", "raw"),
}


@dataclass(frozen=True, slots=True)
class Atom:
    """What a term multiplies: an expression, alone or inside s(), C() or poly()."""

    label: str
    argument: Expression = field(compare=False)
    function: str | None = field(default=None, compare=False)
    options: dict[str, Any] = field(default_factory=dict, compare=False)
    parts: tuple[Atom, ...] = field(default=(), compare=False)  # of s(a, b) or s(x, by=g)
    may_bend: bool = field(default=False, compare=False)  # it came from s(.)
    may_pair: bool = field(default=False, compare=False)  # it came from s(.)^2

    def __hash__(self) -> int:
        return hash(self.label)  # twice as quick as the generated one, which a wide formula feels

    @classmethod
    def plain(cls, expression: Expression) -> Atom:
        """An expression with no function around it."""
        return cls(expression.label, expression)

    @classmethod
    def indicator(cls, name: str) -> Atom:
        """The atom that marks the rows in which a column is missing."""
        return cls(f"missing({name})", Expression.column(name), "missing")

    @property
    def is_indicator(self) -> bool:
        """Whether it marks missing values."""
        return self.function == "missing"

    @property
    def is_spline(self) -> bool:
        """Whether it is written s()."""
        return self.function == "s"

    @property
    def is_polynomial(self) -> bool:
        """Whether it is written poly()."""
        return self.function == "poly"

    @property
    def is_offset(self) -> bool:
        """Whether it is written offset(), and so is added with no coefficient."""
        return self.function == "offset"

    @property
    def is_declared_factor(self) -> bool:
        """Whether it is written C() or factor(). A column of text is a factor without that."""
        return self.function == "C"


def read_atom(text: str, is_name: bool) -> Atom:
    """The atom that one token spells. `is_name` says that it was read as a bare name."""
    if is_name and not set(text) & set("`'\""):
        return Atom.plain(Expression.column(text))
    tree = parse_tree(text)
    function = function_name(tree)
    if function not in TERM_FUNCTIONS or not isinstance(tree, ast.Call):
        return Atom.plain(Expression.of(tree))
    label, function = tree_code(tree), "C" if function == "factor" else function
    given = {str(option.arg): option.value for option in tree.keywords}
    if function == "offset" and (given or len(tree.args) != 1):
        raise ShrinkwiseError(f"{label} takes one column or calculation, as in offset(log(size)).")
    if len(tree.args) == 2 and function != "s":
        given[_OPTIONS[function][0]] = tree.args[1]
    elif function == "s" and len(tree.args) + ("by" in given) > 2:
        raise ShrinkwiseError(
            f"{label} has too many columns. Write s(x) for a curve, s(a, b) for a surface or "
            "s(x, by=g) for a curve in each level, and name any options."
        )
    elif len(tree.args) != 1 and (function != "s" or not tree.args):
        raise ShrinkwiseError(f"{label} takes one column. Name its options, or use several terms.")
    for name in given:
        if name not in _OPTIONS[function]:
            hint = suggest(name, _OPTIONS[function])
            raise ShrinkwiseError(f"{label} has no option {name!r}. {hint}")
    by = given.pop("by", None)
    options = {name: _literal(value, label) for name, value in given.items()}
    if function == "s" and (by or len(tree.args) == 2):
        parts = _parts(label, tree.args, by)
        argument = Expression.joint([part.argument for part in parts])
        return Atom(label, argument, function, options, parts)
    return Atom(label, Expression.of(tree.args[0]), function, options)


def _parts(label: str, numbers: Sequence[ast.expr], by: ast.expr | None) -> tuple[Atom, ...]:
    """A spline for each number of s(a, b) or s(x, by=g), and then any factor."""
    if any(isinstance(node, ast.Constant) for node in (*numbers, by)):
        raise ShrinkwiseError(
            f"{label} takes columns, with no quotes around them. Name its options, as in k=10."
        )
    parts = [Atom(f"{each.code} in {label}", each, "s") for each in map(Expression.of, numbers)]
    if by is not None:
        factor = read_atom(tree_code(by), is_name=False)
        if factor.function not in (None, "C"):
            raise ShrinkwiseError(f"In {label}, by= takes a column of levels.")
        parts.append(replace(factor, function="C"))
    if parts[0].argument == parts[1].argument:
        raise ShrinkwiseError(f"{label} has the same column twice. Write it once, as in s(x).")
    return tuple(parts)


def _literal(node: ast.expr, label: str) -> Any:
    if isinstance(node, ast.Call):
        values = [*node.args, *(option.value for option in node.keywords)]
        if function_name(node) == "c":
            return [_literal(value, label) for value in values]
        if function_name(node) in ("Treatment", "contr.treatment") and len(values) == 1:
            return _literal(values[0], label)
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError) as error:
        raise ShrinkwiseError(
            f"The options of {label} must be written out as numbers, quoted text or lists."
        ) from error
