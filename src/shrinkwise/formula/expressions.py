"""The arithmetic inside a formula. It is checked against an allow-list and never run as code."""

from __future__ import annotations

import ast
import copy
import functools
import keyword
import operator
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError, suggest
from shrinkwise.data.dates import DATE_PARTS, day_of
from shrinkwise.formula.columns import Columns

# The mean and standard deviation behind each center() or scale(), by the code of its argument.
Scalings = Mapping[str, tuple[float, float]]

TERM_FUNCTIONS = ("s", "C", "factor", "poly", "offset")
_SCALINGS = ("center", "scale", "standardize")
_UFUNCS = "log log2 log10 log1p exp expm1 sqrt cbrt square abs sign floor ceil sin cos tan tanh"
_FUNCTIONS: dict[str, tuple[Any, int]] = {  # each with its number of arguments
    **{name: (getattr(np, name), 1) for name in _UFUNCS.split()},
    **{name: (getattr(np, name), 1) for name in ("arcsin", "arctan", "arcsinh")},
    **{name: (getattr(np, name), 2) for name in ("power", "minimum", "maximum")},
    **{name: (part, 1) for name, part in DATE_PARTS.items()},
    **dict.fromkeys(_SCALINGS, (None, 1)),
    "I": (lambda values: values, 1),
    "clip": (np.clip, 3),
    "where": (np.where, 3),
}
_OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: np.logical_and,
    ast.BitOr: np.logical_or,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.logical_not,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_CONSTANTS = {"True": True, "False": False, "TRUE": True, "FALSE": False}
_DEEPEST = 100  # levels of nesting, well within Python's own limit on recursion
_LARGEST_CONSTANT = 1e308  # about the largest float

_RESERVED = "|".join(word for word in keyword.kwlist if word not in _CONSTANTS)
_HIDDEN = re.compile(
    r"`(?:\\.|[^`\\])+`|\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'"
    rf"|(?<![\w.%])(?:{_RESERVED}|_hidden\d+_)(?![\w.%])"
    r"|(?<![\w.])[^\W\d][\w.]*\.\d[\w.]*"  # R's names for repeated columns, such as x.1
    r"|(?<!\w)\w*[^\x00-\x7f\W]\w*",  # Python would fold µ or ² in a name into other signs
    re.DOTALL,
)
_PLACEHOLDER = re.compile(r"_hidden(\d+)_")


def mask(text: str) -> tuple[str, list[str]]:
    """Swap quoted names, strings and Python's keywords for plain names, and R's ^ for **."""
    hidden: list[str] = []

    def hide(match: re.Match[str]) -> str:
        hidden.append(match[0])
        return f"_hidden{len(hidden) - 1}_"

    return _HIDDEN.sub(hide, text).replace("^", "**"), hidden


def unmask(text: str, hidden: Sequence[str]) -> str:
    """Put back what `mask` took out."""
    return _PLACEHOLDER.sub(lambda match: hidden[int(match[1])], text)


def quote(name: str) -> str:
    """A column's name as a formula spells it."""
    plain = name.isascii() and all(map(str.isidentifier, name.split(".")))
    if plain and name not in _CONSTANTS and not _HIDDEN.search(name):
        return name
    return "`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`"


@dataclass(frozen=True, slots=True)
class Expression:
    """A column, or a calculation on columns. Two are equal when their `code` is."""

    code: str
    calculation: ast.expr | None = field(compare=False, repr=False)  # None for a column
    columns: tuple[str, ...] = field(compare=False, repr=False)

    @classmethod
    def column(cls, name: str) -> Expression:
        """The expression that is one column."""
        return cls(quote(name), None, (name,))

    @classmethod
    def of(cls, node: ast.expr) -> Expression:
        """Wrap a tree from `parse_tree`, having checked it against the allow-list."""
        code = tree_code(node)
        columns = tuple(dict.fromkeys(_allowed_columns(node, code)))
        if not columns:
            raise ShrinkwiseError(f"{code} in the formula names no column.")
        return cls(code, None if isinstance(node, ast.Name) else node, columns)

    @classmethod
    def parse(cls, text: str) -> Expression:
        """Read one expression."""
        return cls.of(parse_tree(text))

    @classmethod
    def joint(cls, parts: Sequence[Expression]) -> Expression:
        """The inputs of a term that has several. It names their columns, and has no value."""
        if len(parts) == 1:
            return parts[0]
        columns = tuple(dict.fromkeys(name for part in parts for name in part.columns))
        code = ", ".join(part.code for part in parts)
        return cls(code, ast.Tuple([part.node for part in parts]), columns)

    @property
    def is_column(self) -> bool:
        """Whether nothing is calculated."""
        return self.calculation is None

    @property
    def node(self) -> ast.expr:
        """Its syntax tree."""
        return self.calculation or ast.Name(self.columns[0])

    @property
    def label(self) -> str:
        """The name shown in results."""
        return self.code if self.calculation else self.columns[0]

    def scaled_parts(self) -> list[Expression]:
        """The arguments of each center() and scale()."""
        if self.is_column:
            return []
        calls = (node for node in ast.walk(self.node) if function_name(node) in _SCALINGS)
        return [Expression.of(call.args[0]) for call in calls if isinstance(call, ast.Call)]

    def compared_with_text(self) -> list[str]:
        """The columns that are compared with a string, and so hold labels."""
        pairs = () if self.is_column else map(_text_comparison, ast.walk(self.node))
        return [pair[0] for pair in pairs if pair]

    def used_as_dates(self) -> list[str]:
        """The columns that are given to month() and its like, or compared with a date."""
        names = []
        for node in () if self.is_column else ast.walk(self.node):
            if isinstance(node, ast.Call) and function_name(node) in DATE_PARTS:
                names += [each.id for each in node.args if isinstance(each, ast.Name)]
            elif isinstance(node, ast.Compare) and not _text_comparison(node):
                sides = [node.left, *node.comparators]
                if any(map(_is_date, sides)):
                    names += [each.id for each in sides if isinstance(each, ast.Name)]
        return names

    def evaluate(self, rows: Columns, scalings: Scalings) -> Floats:
        """The value in each row, NaN where an input is missing. Only results are checked."""
        if self.is_column:
            return rows.numbers(self.columns[0])
        with np.errstate(all="ignore"):
            values = _evaluate(self.node, rows, scalings)
        missing = rows.missing(self.columns)
        undefined = ~(np.isfinite(values) | missing)
        if undefined.any():
            problem = f"a value for which {self.code} is not a finite number"
            fix = "Correct or remove those rows, or change the transform."
            rows.table.refuse(undefined, self.columns[0], problem, fix)
        return np.where(missing, np.nan, values) if missing.any() else values


def parse_tree(text: str) -> ast.expr:
    """Python's syntax tree for `text`, in which each name is a column's or a function's own."""
    masked, hidden = mask(text)
    if "#" in masked:
        raise ShrinkwiseError(f"Put backticks around a name that holds '#', in {text!r}.")
    try:
        return _restore(ast.parse(" ".join(masked.split()), mode="eval").body, hidden, 0)
    except (SyntaxError, RecursionError, MemoryError, UnicodeError) as error:
        raise ShrinkwiseError(
            f"Cannot read {text.strip()[:200]!r} in the formula. Check its brackets, and put "
            "backticks around a column name with spaces or signs, as in `net income`."
        ) from error


def tree_code(node: ast.expr) -> str:
    """The one spelling of a tree."""
    node = copy.deepcopy(node)
    functions = {id(each.func) for each in ast.walk(node) if isinstance(each, ast.Call)}
    for each in ast.walk(node):
        if isinstance(each, ast.Name) and id(each) not in functions:
            each.id = quote(each.id)
    return ast.unparse(node)


def function_name(node: ast.AST) -> str | None:
    """The function that a node calls, without NumPy's prefix."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        return node.func.id.removeprefix("np.").removeprefix("numpy.")
    return None


def _restore(node: Any, hidden: list[str], depth: int) -> Any:
    if depth > _DEEPEST:
        raise RecursionError
    if isinstance(node, ast.Name | ast.Attribute):
        # A dotted name is np.log, or a column such as Sepal.Length: never an attribute.
        name = ast.unparse(node)
        if not all(map(str.isidentifier, name.split("."))):
            raise SyntaxError
        if name in _CONSTANTS:
            return ast.Constant(_CONSTANTS[name])
        name = unmask(name, hidden)
        if name[0] in "'\"":
            return ast.Constant(ast.literal_eval(name))
        return ast.Name(re.sub(r"\\([\\`])", r"\1", name[1:-1]) if name[0] == "`" else name)
    for label, child in ast.iter_fields(node):
        if isinstance(child, list):
            setattr(node, label, [_restore(each, hidden, depth + 1) for each in child if each])
        elif isinstance(child, ast.AST):
            setattr(node, label, _restore(child, hidden, depth + 1))
    return node


def _text_comparison(node: ast.AST) -> tuple[str, str, bool] | None:
    """For `column == "text"` or `!=`: the column, the text and whether they are to be equal."""
    match node:
        case ast.Compare(ast.Name(name), [ast.Eq() | ast.NotEq() as test], [ast.Constant(text)]):
            if isinstance(text, str):
                return name, text, isinstance(test, ast.Eq)
    return None


def _is_date(node: ast.AST) -> bool:
    match node:
        case ast.Constant(str(text)):
            return not np.isnan(day_of(text))
    return False


def _allowed_columns(node: ast.expr, code: str) -> Iterator[str]:
    """Yield the columns in a tree, and refuse whatever is not on the allow-list."""
    children: Sequence[ast.expr] = []
    match node:
        case ast.Name(name):
            yield name
        case ast.Constant(int() | float() as number) if abs(number) < _LARGEST_CONSTANT:
            pass
        case ast.Compare(left) if _text_comparison(node):
            children = [left]
        case ast.Compare(left, tests, others) if all(type(test) in _OPERATORS for test in tests):
            children = [side for side in (left, *others) if not _is_date(side)]
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            children = [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            children = [operand]
        case ast.Call(ast.Name(), children, options):
            _check_call(function_name(node) or "", len(children), bool(options), code)
        case _:
            raise ShrinkwiseError(
                f"{tree_code(node)} is not allowed in a formula, which may hold columns, numbers, "
                "arithmetic, comparisons and a few functions. Compute it as a column first."
            )
    for child in children:
        yield from _allowed_columns(child, code)


def _check_call(name: str, arguments: int, has_options: bool, code: str) -> None:
    if name in TERM_FUNCTIONS:
        raise ShrinkwiseError(f"{name}() makes a term of its own, so it cannot be used in {code}.")
    if name not in _FUNCTIONS:
        hint = suggest(name, [*TERM_FUNCTIONS, *_FUNCTIONS])
        if name in ("bs", "ns", "cr"):
            hint = "Write a spline as s(x), or s(x, knots=[...])."
        raise ShrinkwiseError(f"The function {name}() is not allowed in a formula. {hint}")
    wanted = _FUNCTIONS[name][1]
    if has_options or arguments != wanted:
        raise ShrinkwiseError(f"{name}() takes {wanted} unnamed argument(s), unlike in {code}.")


def _evaluate(node: Any, rows: Columns, scalings: Scalings) -> Floats:
    def value(child: ast.expr) -> Floats:
        return _evaluate(child, rows, scalings)

    result: Any
    if isinstance(node, ast.Name):
        result = rows.numbers(node.id)
    elif isinstance(node, ast.Constant):
        result = day_of(node.value) if isinstance(node.value, str) else node.value
    elif comparison := _text_comparison(node):
        column, text, equal = comparison
        result = (rows.series(column).astype(str) == text).to_numpy() == equal
    elif isinstance(node, ast.Compare):
        sides = [value(side) for side in (node.left, *node.comparators)]
        tests = zip(node.ops, sides, sides[1:], strict=False)
        outcomes = (_OPERATORS[type(test)](left, right) for test, left, right in tests)
        result = functools.reduce(np.logical_and, outcomes)
    elif isinstance(node, ast.BinOp):
        result = _OPERATORS[type(node.op)](value(node.left), value(node.right))
    elif isinstance(node, ast.UnaryOp):
        result = _OPERATORS[type(node.op)](value(node.operand))
    elif (name := function_name(node)) in _SCALINGS:
        mean, sd = scalings[tree_code(node.args[0])]
        result = (value(node.args[0]) - mean) / (1.0 if name == "center" else sd)
    else:
        result = _FUNCTIONS[name or ""][0](*map(value, node.args))
    return np.asarray(result, dtype=np.float64)
