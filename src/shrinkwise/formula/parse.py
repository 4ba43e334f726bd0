"""From a formula's text to its terms. This is the only module that imports formulaic."""

from __future__ import annotations

import ast
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.types import ASTNode, Token

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.garbage import collection_paused
from shrinkwise.core.limits import MAX_FORMULA_CHARACTERS, MAX_WIDE_COLUMNS
from shrinkwise.formula.atoms import Atom, read_atom
from shrinkwise.formula.expressions import (
    Expression,
    function_name,
    mask,
    parse_tree,
    tree_code,
    unmask,
)

_PARSER = DefaultFormulaParser(include_intercept=False)
_MOST_PRODUCTS = 2 * MAX_WIDE_COLUMNS  # tried while expanding, repeats included
_HIGHEST_ORDER = 20  # of the interactions that a power of a sum may ask for
_CURVED_DOT = re.compile(r"(?<![\w.])s\s*(?=\(\s*\.\s*[-,)])")  # the s of s(.) or s(. - id)


Term = tuple[Atom, ...]
_Terms = dict[frozenset[Atom], Term]  # in order, and a:b is b:a


@dataclass(frozen=True)
class Formula:
    """A response, if there is one, and terms in order of degree."""

    response: Expression | None
    terms: tuple[Term, ...]
    has_intercept: bool
    removed: tuple[Atom, ...]  # named but in no term, as in `. - id`
    offsets: tuple[Expression, ...] = ()
    trials: Expression | None = None  # if the response is R's cbind(successes, failures)

    @functools.cached_property
    def atoms(self) -> list[Atom]:
        """Each atom once."""
        return list(dict.fromkeys(atom for term in self.terms for atom in term))

    @functools.cached_property
    def simple_atoms(self) -> list[Atom]:
        """The same, with an atom that has parts replaced by them."""
        return list(dict.fromkeys(part for atom in self.atoms for part in atom.parts or [atom]))

    @functools.cached_property
    def columns(self) -> list[str]:
        """The columns in the response and the terms."""
        names = list(self.response.columns) if self.response else []
        names += [name for atom in self.atoms for name in atom.argument.columns]
        names += [name for offset in self.offsets for name in offset.columns]
        return list(dict.fromkeys(names))


def term_label(term: Term) -> str:
    """A term's name in results."""
    return ":".join(atom.label for atom in term)


@collection_paused()
def parse(text: str, columns: Sequence[str] = ()) -> Formula:
    """Read a formula. Its `.` stands for the `columns` not in a response, spline or offset."""
    syntax = _read(_checked(text))
    if not syntax.has_dot:
        return _expand(text, ())

    def with_dot(atoms: Iterable[Atom]) -> Formula:
        own = [atom.argument for atom in atoms if atom.is_spline or atom.is_offset]
        taken = {
            name for each in (syntax.response, syntax.trials, *own) if each for name in each.columns
        }
        others = (Expression.column(name) for name in columns if name not in taken)
        return _expand(text, tuple((Atom.plain(column),) for column in others))

    formula = with_dot(syntax.atoms.values())
    straight = [atom for atom in formula.removed if atom.is_spline]
    if not (syntax.dot_bends and straight):
        return formula
    formula = with_dot(atom for atom in syntax.atoms.values() if atom not in straight)
    lines = (Atom.plain(atom.argument) for atom in straight)  # s(.) - s(x) leaves x as it is
    return replace(formula, terms=_replaced(formula.terms, lines))


def _replaced(terms: Iterable[Term], atoms: Iterable[Atom]) -> tuple[Term, ...]:
    """The terms, with these atoms in place of those that have the same labels."""
    new = {atom: atom for atom in atoms}
    return tuple(tuple(new.get(atom, atom) for atom in term) for term in terms)


def parse_part(text: str, whole: Formula) -> Formula:
    """Read a formula for some of the terms of `whole`. Its `.` stands for them all."""
    return _expand(text, whole.terms if uses_all_columns(text) else ())


def response_of(text: str) -> Expression:
    """The response of a formula that must have one."""
    response = _read(_checked(text)).response
    if response is None:
        raise ShrinkwiseError(f"The formula {text!r} has no response. Write it as 'y ~ a + b'.")
    return response


def columns_named(text: str) -> list[str]:
    """The column names that a formula spells out."""
    syntax = _read(_checked(text))
    arguments = (atom.argument for atom in syntax.atoms.values())
    expressions = [syntax.response, syntax.trials, *arguments]
    return list(dict.fromkeys(name for each in expressions if each for name in each.columns))


def uses_all_columns(text: str) -> bool:
    """Whether the formula has a `.`, which stands for all other columns."""
    return _read(_checked(text)).has_dot


@dataclass(frozen=True)
class _Syntax:
    response: Expression | None
    trials: Expression | None
    steps: list[Any]  # formulaic's tokens and nodes, operands before their operator
    atoms: dict[str, Atom]  # by token
    has_dot: bool
    dot_bends: bool  # it is written s(.)


def _checked(text: object) -> str:
    if not isinstance(text, str):
        raise ShrinkwiseError(f"A formula is text such as 'y ~ a + b', not {text!r}.")
    if len(text) > MAX_FORMULA_CHARACTERS:
        raise ShrinkwiseError(
            f"The formula has {len(text):,} characters; the limit is {MAX_FORMULA_CHARACTERS:,}. "
            "Write 'y ~ .' for all other columns."
        )
    return text


@functools.lru_cache(maxsize=64)
def _read(text: str) -> _Syntax:
    masked, hidden = mask(text)
    left, _, right = masked.partition("~") if "~" in masked else ("", "", masked)
    if re.search(rf"{_CURVED_DOT.pattern}\([^()]*,", right):
        raise ShrinkwiseError(
            "s(.) takes no options. To size one curve, add it: s(.) + s(x, k=30)."
        )
    right, curved_dots = _CURVED_DOT.subn("", right)
    response = trials = None
    if left.strip():
        tree = parse_tree(unmask(left.strip().removeprefix("{").removesuffix("}"), hidden))
        if function_name(tree) == "cbind":
            tree, trials = _successes_and_trials(tree)
        elif isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.Add) and "{" not in left:
            raise ShrinkwiseError(
                f"A formula has one response. For a sum, write I({tree_code(tree)}) ~ ..."
            )
        response = Expression.of(tree)
    try:
        pending, steps = [_PARSER.get_ast(f"1 + {right}")], []
    except (FormulaicError, SyntaxError, RecursionError, MemoryError, ValueError) as error:
        reason = unmask(str(error).partition("\n")[0].rstrip("."), hidden)
        raise ShrinkwiseError(
            f"Cannot read the formula {text[:200]!r}: {reason[:200]}. Write it as 'y ~ a + b', "
            "with backticks around a name that has spaces or signs."
        ) from error
    while pending:  # a long sum is too deep a tree for recursion
        steps.append(pending.pop())
        pending.extend(getattr(steps[-1], "args", ()))
    steps.reverse()
    atoms = {
        step.token: read_atom(unmask(step.token, hidden), step.kind is Token.Kind.NAME)
        for step in steps
        if isinstance(step, Token) and step.kind is not Token.Kind.VALUE
    }
    has_dot = any(isinstance(step, ASTNode) and step.operator.symbol == "." for step in steps)
    return _Syntax(response, trials, steps, atoms, has_dot, dot_bends=curved_dots > 0)


def _successes_and_trials(cbind: ast.expr) -> tuple[ast.expr, Expression]:
    match cbind:
        case ast.Call(args=[successes, failures], keywords=[]):
            return successes, Expression.of(ast.BinOp(successes, ast.Add(), failures))
    raise ShrinkwiseError("Write successes of trials as 'cbind(successes, failures) ~ ...'.")


@functools.lru_cache(maxsize=64)
def _expand(text: str, dot: tuple[Term, ...]) -> Formula:
    syntax = _read(text)
    if syntax.dot_bends:
        dot = _replaced(dot, (replace(term[0], may_bend=True) for term in dot if len(term) == 1))
    stack: list[Any] = []
    for step in syntax.steps:
        if isinstance(step, Token):
            atom = syntax.atoms.get(step.token)
            stack.append({frozenset([atom]): (atom,)} if atom else step.token)
        elif step.operator.symbol == ".":
            stack.append({frozenset(term): term for term in dot})
        else:
            right = stack.pop()
            left = stack.pop() if len(step.args) == 2 else {}
            stack.append(_combine(step.operator.symbol, _as_terms(left), right))
        if isinstance(stack[-1], dict):
            _check_count(len(stack[-1]) - 1, MAX_WIDE_COLUMNS + len(syntax.atoms))
    found = _as_terms(stack.pop())
    terms = tuple(sorted(_with_levels(filter(None, found.values())), key=len))
    _check_count(len(terms), MAX_WIDE_COLUMNS)
    used = set(itertools.chain.from_iterable(terms))
    removed = tuple(atom for atom in syntax.atoms.values() if atom not in used)
    offsets = list(dict.fromkeys(term for term in terms for atom in term if atom.is_offset))
    if crossed := [term for term in offsets if len(term) > 1]:
        raise ShrinkwiseError(
            f"An offset cannot be in the interaction {term_label(crossed[0])}. Add it on its own."
        )
    terms = tuple(term for term in terms if term not in offsets)
    added = tuple(term[0].argument for term in offsets)
    return Formula(syntax.response, terms, frozenset() in found, removed, added, syntax.trials)


def _with_levels(given: Iterable[Term]) -> list[Term]:
    """The terms, with g as a factor of its own before any s(x, by=g): levels differ in height."""
    terms = list(given)
    for atom in [atom for term in terms for atom in term if atom.parts]:
        factor = atom.parts[-1]
        if not factor.is_declared_factor or (atom,) not in terms:
            continue
        terms = list(_replaced(terms, [factor]))
        mains = (term[0] for term in terms if len(term) == 1 and term[0].function in (None, "C"))
        if all(main.argument != factor.argument for main in mains):
            terms.insert(terms.index((atom,)), (factor,))
    return terms


def _as_terms(operand: _Terms | str) -> _Terms:
    if operand == "1":
        return {frozenset(): ()}
    if isinstance(operand, str):
        raise ShrinkwiseError(
            f"The number {operand} cannot be a term. Put arithmetic inside I(), as in I(2 * x)."
        )
    return operand


def _combine(symbol: str, left: _Terms, operand: Any) -> _Terms:
    """Wilkinson's algebra, with the number of terms checked before each product is formed."""
    if symbol == "**":
        is_whole = isinstance(operand, str) and operand.isdigit()
        if not (is_whole and 0 < int(operand[:9]) <= _HIGHEST_ORDER):
            raise ShrinkwiseError(
                f"The power of a sum of terms is a whole number from 1 to {_HIGHEST_ORDER}."
            )
        if _has_bends(left) and int(operand) == 2:
            pairable = (replace(term[0], may_pair=True) for term in left.values() if len(term) == 1)
            return dict(zip(left, _replaced(left.values(), pairable), strict=True))
        if len(left) == 1 and not _has_bends(left):
            name = term_label(*left.values())
            raise ShrinkwiseError(f"For a power of a column, write I({name}**{operand}).")
        return functools.reduce(_product, [left] * int(operand))
    right = _as_terms(operand)
    if symbol == "+":
        left.update((key, term) for key, term in right.items() if key not in left)
        left.update((key, term) for key, term in right.items() if term and term[0].may_bend)
        return left
    if symbol == "-":
        return {key: term for key, term in left.items() if key not in right}
    if symbol == ":":
        return _product(left, right)
    if symbol == "*":
        return _product(left, right, margins=True)
    if symbol == "/":
        joint = tuple(dict.fromkeys(atom for term in left.values() for atom in term))
        return left | _product({frozenset(joint): joint}, right)
    raise ShrinkwiseError(f"The operator {symbol!r} is not known. Use +, -, :, *, / or **.")


def _product(left: _Terms, right: _Terms, margins: bool = False) -> _Terms:
    if _has_bends(left) or _has_bends(right):
        raise ShrinkwiseError(
            "s(.) cannot be multiplied out. Write s(.)^2 for the pairs that earn their place, or "
            "add a term such as s(x, by=g)."
        )
    _check_count(len(left) * len(right), _MOST_PRODUCTS)
    terms = left | right if margins else {}
    for first in left.values():
        for second in right.values():
            term = tuple(dict.fromkeys(first + second))
            terms.setdefault(frozenset(term), term)
    return terms


def _has_bends(terms: _Terms) -> bool:
    return any(atom.may_bend for term in terms.values() for atom in term)


def _check_count(count: int, most: int) -> None:
    if count > most:
        raise ShrinkwiseError(
            f"The formula expands to more than {MAX_WIDE_COLUMNS:,} terms, which is the limit. "
            "Use fewer columns or interactions."
        )
