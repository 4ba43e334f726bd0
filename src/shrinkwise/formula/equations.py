"""Linear equations in a model's coefficients, such as "log(labor) + log(capital) = 1"."""

from __future__ import annotations

import ast
import itertools
import re
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.formula.design import Design
from shrinkwise.formula.expressions import quote

# Text, several texts, or the pair (R, r).
Equations: TypeAlias = str | Sequence[str] | tuple[ArrayLike, ArrayLike]

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_UNKNOWN_NAME = re.compile(r"`[^`]*`|[^\s=+\-*/,;()\[]*(?:\([^)]*\)|\[[^]]*\])*")


def read_equations(
    given: Equations, design: Design, aliased: Sequence[str]
) -> tuple[Floats, Floats]:
    """R and r of Rβ = r, where β is the intercept and then the design's coefficients."""
    names = ["Intercept", *design.names]
    in_model = np.array([name not in aliased for name in names])
    in_model[0] &= design.has_intercept
    texts = [given] if isinstance(given, str) else given
    if isinstance(texts, Sequence) and texts and all(isinstance(text, str) for text in texts):
        reader = _Reader(design, in_model)
        rows = np.vstack([reader.equations(str(text)) for text in texts])
        matrix, values = rows[:, :-1], -rows[:, -1]
    else:
        matrix, values = _from_arrays(given, in_model)
    if not (np.isfinite(matrix).all() and np.isfinite(values).all() and matrix.any(axis=1).all()):
        raise ShrinkwiseError("Each equation needs a coefficient, and only finite numbers.")
    if absent := [repr(names[at]) for at in np.flatnonzero(matrix.any(axis=0) & ~in_model)]:
        raise ShrinkwiseError(
            f"The equations name {listing(absent)}, which the model leaves out as constant or "
            "collinear. Remove the terms that it repeats, or write the equation without it."
        )
    return matrix, values


def _from_arrays(given: object, in_model: np.ndarray) -> tuple[Floats, Floats]:
    count = np.count_nonzero(in_model)
    try:
        left, right = given if isinstance(given, tuple) else (given, 0.0)
        left = np.atleast_2d(np.array(left, dtype=float))
        values = np.broadcast_to(np.array(right, dtype=float).ravel(), len(left))
        matrix = np.zeros((len(left), len(in_model)))
        matrix[:, in_model] = left.reshape(len(left), count)
    except (TypeError, ValueError) as error:
        raise ShrinkwiseError(
            "Write equations as text, such as 'a + b = 1', or as a pair (R, r) in which R has a "
            f"column for each of the {count} coefficients and r has a number for each row of R."
        ) from error
    return matrix, values


class _Reader:
    """Reads each side of an equation as rows of multipliers, with the constant last."""

    def __init__(self, design: Design, in_model: np.ndarray) -> None:
        self.width = len(in_model) + 1
        # A term stands for all its coefficients, so that "region = 0" tests a whole factor.
        self.places = {
            label: [at + 1 for at in design.columns_of(term) if in_model[at + 1]]
            for term, label in enumerate(design.labels)
        }
        self.places = {label: places for label, places in self.places.items() if places}
        if design.has_intercept:
            self.places |= {"(Intercept)": [0], "Intercept": [0]}
        self.places |= {name: [at + 1] for at, name in enumerate(design.names)}
        self.spellings = {quote(name): name for name in self.places}
        self.spellings |= {name: name for name in self.places if not re.fullmatch(_NUMBER, name)}

    def equations(self, text: str) -> Floats:
        code, rows = self._as_code(text), []
        try:
            for equation in filter(str.strip, re.split(r"[,;\n]", code)):
                trees = [ast.parse(side.strip(), mode="eval") for side in re.split("==?", equation)]
                sides = [self._linear(tree.body) for tree in trees]
                differences = [left - right for left, right in itertools.pairwise(sides)]
                rows += differences or sides
            return np.vstack(rows)
        except (SyntaxError, ValueError, OverflowError, RecursionError) as error:
            raise ShrinkwiseError(
                f"Cannot read {text[:200]!r} as linear equations. Write sums of coefficients "
                "times numbers, as in 'a + 2 * b = 1, c = d'."
            ) from error

    def _as_code(self, text: str) -> str:
        """The text with each coefficient as its number in quotes: a name may hold any sign."""
        longest_first = sorted(self.spellings, key=len, reverse=True)
        groups = "|".join(f"({_loosely(spelling)})" for spelling in longest_first) or "(?!)"
        token = re.compile(rf"(?:{groups})(?![\w.\[(:])|{_NUMBER}|[\s=+\-*/,;()]")
        self.found: list[list[int]] = []
        parts, at = [], 0
        while at < len(text):
            match = token.match(text, at)
            if match is None:
                unknown = _UNKNOWN_NAME.match(text, at)
                name = (unknown[0] if unknown else "") or text[at]
                raise ShrinkwiseError(
                    f"{text[:200]!r} names {name!r}, which is not a coefficient of the model. "
                    f"{suggest(name, self.places)}"
                )
            if match.lastindex:
                parts.append(f"'{len(self.found)}'")
                self.found.append(self.places[self.spellings[longest_first[match.lastindex - 1]]])
            else:
                parts.append(match[0])
            at = match.end()
        return re.sub(r"([\d.]) *('\d+')", r"\1*\2", "".join(parts))  # 2 b is 2 * b

    def _linear(self, node: ast.expr) -> Floats:
        match node:
            case ast.Constant(str(number)):
                return np.array([np.eye(1, self.width, at)[0] for at in self.found[int(number)]])
            case ast.Constant(int() | float() as number):
                return float(number) * np.eye(1, self.width, self.width - 1)
            case ast.UnaryOp(ast.USub(), operand):
                return -self._linear(operand)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self._linear(operand)
            case ast.BinOp(first, sign, second):
                left, right = self._linear(first), self._linear(second)
                match sign:
                    case ast.Add():
                        return left + right
                    case ast.Sub():
                        return left - right
                    case ast.Mult() if not left[:, :-1].any():
                        return left[0, -1] * right
                    case ast.Mult() if not right[:, :-1].any():
                        return left * right[0, -1]
                    case ast.Div() if right[0, -1] and not right[:, :-1].any():
                        return left / right[0, -1]
        raise ValueError("not linear")


def _loosely(spelling: str) -> str:
    """A pattern for a name with any spaces around its signs, either quote, and ^ for **."""
    alike = {"**": r"(?:\*\*|\^)", "'": "['\"]"}
    words = re.findall(r"\w+|\*\*|\S", spelling)
    return " *".join(alike.get(word, re.escape(word)) for word in words)
