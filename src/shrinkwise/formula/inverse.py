"""Undoing the transform of a response, such as log(wage) or sqrt(count + 1)."""

from __future__ import annotations

import ast
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.formula.expressions import Expression, Scalings, function_name, tree_code

Step = Callable[[Floats], Floats]


@dataclass(frozen=True)
class _UndoRoot:
    power: float

    def __call__(self, values: Floats) -> Floats:
        return np.maximum(values, 0) ** (1 / self.power)


_EXPONENTIALS: dict[str | None, Step] = {
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda values: 10.0**values,
    "log1p": np.expm1,
}
_INVERSES: dict[str | None, Step] = {
    **_EXPONENTIALS,
    "sqrt": _UndoRoot(0.5),
    "cbrt": lambda values: values**3,
    "arcsinh": np.sinh,
}


@dataclass(frozen=True)
class Inverse:
    """The steps from a response back to `original`: a column, or a ratio such as price / area."""

    original: Expression
    steps: tuple[Step, ...]

    @classmethod
    def of(cls, response: Expression, scalings: Scalings) -> Inverse:
        """Undo the response from the outside in, as far as that can be done."""
        node, steps = response.node, []
        while peeled := _peel(node, scalings):
            node, step = peeled
            if step is not None:
                steps.append(step)
        return cls(Expression.of(node), tuple(steps))

    @property
    def is_complete(self) -> bool:
        """Whether the original is a column, or columns combined with nothing left around them."""
        node = self.original.node
        if any(isinstance(part, ast.Call) for part in ast.walk(node)):
            return False
        if len(self.original.columns) == 1:
            return isinstance(node, ast.Name)
        return not isinstance(node, ast.BinOp) or all(map(_has_column, (node.left, node.right)))

    @property
    def is_linear(self) -> bool:
        """Whether the inverse of a mean is the mean of the inverse."""
        return not any(
            isinstance(step, _UndoRoot) or step in _INVERSES.values() for step in self.steps
        )

    @property
    def is_exponential(self) -> bool:
        """Whether the outermost transform is a log."""
        return bool(self.steps) and self.steps[0] in _EXPONENTIALS.values()

    def __call__(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            for step in self.steps:
                values = step(values)
        return values


def _has_column(node: ast.expr) -> bool:
    return any(isinstance(part, ast.Name) for part in ast.walk(node))


def _peel(node: ast.expr, scalings: Scalings) -> tuple[ast.expr, Step | None] | None:
    """What the outermost operation acts on, and the step that undoes it."""
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        return node.operand, np.negative
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.UAdd):
        return node.operand, None
    if isinstance(node, ast.BinOp):
        return _peel_arithmetic(node)
    if not isinstance(node, ast.Call):
        return None
    name, inner = function_name(node), node.args[0]
    if name == "I":
        return inner, None
    if name == "power":
        return _peel_arithmetic(ast.BinOp(inner, ast.Pow(), node.args[1]))
    if name in ("center", "scale", "standardize") and tree_code(inner) in scalings:
        mean, sd = scalings[tree_code(inner)]
        return inner, lambda values: mean + values * (1.0 if name == "center" else sd)
    return (inner, _INVERSES[name]) if name in _INVERSES else None


def _peel_arithmetic(node: ast.BinOp) -> tuple[ast.expr, Step] | None:
    match node.op, _constant(node.left), _constant(node.right):
        case ast.Add(), None, float(number):
            return node.left, lambda values: values - number
        case ast.Add(), float(number), None:
            return node.right, lambda values: values - number
        case ast.Sub(), None, float(number):
            return node.left, lambda values: values + number
        case ast.Sub(), float(number), None:
            return node.right, lambda values: number - values
        case ast.Mult(), None, float(number) if number:
            return node.left, lambda values: values / number
        case ast.Mult(), float(number), None if number:
            return node.right, lambda values: values / number
        case ast.Div(), None, float(number):
            return node.left, lambda values: values * number
        case ast.Pow(), None, float(number) if 0 < number < 1:
            return node.left, _UndoRoot(number)
    return None


def _constant(node: ast.expr) -> float | None:
    match node:
        case ast.Constant(int() | float() as number):
            return float(number)
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as number)):
            return -float(number)
        case ast.BinOp(ast.Constant(int() | float() as top), ast.Div(), bottom):
            divisor = _constant(bottom)
            return top / divisor if divisor else None
    return None
