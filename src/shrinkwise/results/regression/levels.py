"""Absorbed and shrunk factors, and two clusterings, as users name them."""

from __future__ import annotations

import re
from collections.abc import Sequence

from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.data.table import Table
from shrinkwise.formula.grouping import GroupingTerm, split_grouping
from shrinkwise.regression.glm.outcome import Outcome
from shrinkwise.regression.inference.covariance import CR2, ErrorKind
from shrinkwise.regression.sums.rows import Roles

_MOST_CLUSTERINGS = 2


def combined_columns(name: str) -> list[str]:
    """Those of "a:b", or of "a^b" as in fixest."""
    return re.split(r"\s*[:^]\s*", name)


def split_clusters(
    cluster: ColumnArgument | Sequence[str] | None, table: Table
) -> tuple[ColumnArgument | None, str | None]:
    """The first clustering and any second. A list may also hold each row's label."""
    if not isinstance(cluster, list | tuple) or not all(isinstance(at, str) for at in cluster):
        return cluster, None
    are_columns = len(cluster) < len(table.columns) and set(cluster) <= set(map(str, table.columns))
    if not cluster or (len(cluster) > _MOST_CLUSTERINGS and not are_columns):
        return cluster, None
    first, *others = dict.fromkeys(map(str, cluster))
    if len(others) >= _MOST_CLUSTERINGS:
        raise ShrinkwiseError(
            f"cluster= takes one or two columns, not {listing([first, *others])}. Of columns that "
            "nest in each other, give only the coarsest."
        )
    return first, others[0] if others else None


def absorbed_terms(
    absorb: str | Sequence[str] | None, shrunk: Sequence[GroupingTerm], table: Table
) -> tuple[GroupingTerm, ...]:
    """The factors of `absorb=`, of which "a:b" has a level for each combination."""
    names = [] if absorb is None else [absorb] if isinstance(absorb, str) else absorb
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
        raise ShrinkwiseError(
            "absorb= takes the names of columns, as in absorb=['firm', 'year'], so that new rows "
            "can be predicted. Add the labels to the table."
        )
    columns = set(map(str, table.columns))
    parts = ([str(name)] if name in columns else combined_columns(name) for name in names)
    terms = tuple(dict.fromkeys(GroupingTerm.of(*each) for each in parts))
    if both := [term.label for term in terms if term in shrunk]:
        raise ShrinkwiseError(
            f"{both[0]!r} is in absorb=, which does not shrink its effects, and in (1|{both[0]}), "
            "which does. Keep one."
        )
    return terms


def without_factors(
    wanted: str | list[str] | None, option: str, roles: Roles
) -> str | list[str] | None:
    """The terms of `sub` or `keep`, less any (1|g), which every model has."""

    def terms_of(text: str) -> str:
        text, named = split_grouping(text)
        if foreign := [term.label for term in named if term not in roles.shrunk]:
            raise ShrinkwiseError(
                f"{option}= has (1|{foreign[0]}), which the formula lacks. Add it there: every "
                "model has the formula's (1|g) terms."
            )
        return text

    return list(map(terms_of, wanted)) if isinstance(wanted, list) else wanted and terms_of(wanted)


def refuse_cr2(errors: ErrorKind | None, roles: Roles) -> None:
    """It is defined for one clustering of least squares."""
    if errors is CR2 and (roles.second_cluster or roles.shrunk):
        other = "two cluster columns" if roles.second_cluster else "a (1|g) term"
        raise ShrinkwiseError(f"se='cr2' is not offered with {other}. Leave se= out, for CR1.")


def refuse_factors(outcome: Outcome, roles: Roles) -> None:
    """Only least squares can partial them out."""
    if roles.factors:
        label = roles.factors[0].label
        named = "absorb=" if roles.absorbed else f"(1|{label})"
        raise ShrinkwiseError(
            f"{named} is for least squares, but "
            f"{outcome.label!r} is read as {outcome.family.name}. Pass family='gaussian' for a "
            "linear model; or, for each level's adjusted rate, use groups(adjust=); "
            "or, with few levels, make it an ordinary factor with C()."
        )


def without_coefficients(aliased: Sequence[str], absorbs: bool) -> list[str]:
    """The aliased columns, and the intercept if an absorbed factor's effects include it."""
    return ["Intercept", *aliased] if absorbs else list(aliased)
