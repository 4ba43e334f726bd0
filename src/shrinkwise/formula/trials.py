"""R's way of writing successes of trials, cbind(successes, failures) ~ ..."""

from __future__ import annotations

import ast
import re

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.formula.expressions import Expression, mask, parse_tree, tree_code, unmask

_CBIND = re.compile(r"\s*cbind\s*\(")


def split_trials(text: str | None, column: str | None) -> tuple[str | None, Expression | None]:
    """The formula with successes for R's cbind(successes, failures), and what gives the trials."""
    masked, hidden = mask(text if isinstance(text, str) else "")
    left, _, right = masked.partition("~")
    if not _CBIND.match(left):
        return text, None if column is None else Expression.column(column)
    match parse_tree(unmask(left, hidden)):
        case ast.Call(ast.Name(), [successes, failures], []) if column is None:
            trials = Expression.of(ast.BinOp(successes, ast.Add(), failures))
            return f"{{{tree_code(successes)}}} ~{unmask(right, hidden)}", trials
    raise ShrinkwiseError(
        "Write successes of trials as 'cbind(successes, failures) ~ ...', or else as "
        "'successes ~ ...' with trials=."
    )
