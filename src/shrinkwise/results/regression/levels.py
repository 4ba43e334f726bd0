"""Absorbed and shrunk factors as users name them, and as they get them back."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError, listing, suggest
from shrinkwise.data.arguments import ColumnArgument
from shrinkwise.data.table import Table, free_name
from shrinkwise.formula.grouping import GroupingTerm, split_grouping
from shrinkwise.regression.glm.outcome import Outcome
from shrinkwise.regression.inference.covariance import CR2, ErrorKind, t_quantile
from shrinkwise.regression.levels.effects import LevelEffects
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
    are_columns = all(name in map(str, table.columns) for name in cluster)
    if not cluster or (len(cluster) > _MOST_CLUSTERINGS and not are_columns):
        return cluster, None
    if len(cluster) > len(table.columns):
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
        raise ShrinkwiseError(
            f"{'absorb=' if roles.absorbed else f'(1|{label})'} is for least squares, but "
            f"{outcome.label!r} is read as {outcome.family.name}. Pass family='gaussian' for a "
            f"linear model; or, for each level's adjusted rate, use groups(by={label!r}, "
            "adjust=...); or, with few levels, make it an ordinary factor with C()."
        )


def without_coefficients(aliased: Sequence[str], absorbs: bool) -> list[str]:
    """The aliased columns, and the intercept if an absorbed factor's effects include it."""
    return ["Intercept", *aliased] if absorbs else list(aliased)


def effect_table(
    levels: LevelEffects | None, name: str | None, intercept: float, level: float
) -> pd.DataFrame:
    """See `RegressionModel.effects`."""
    if levels is None:
        raise ShrinkwiseError(
            "This model has no (1|g) term and nothing absorbed, so it has no effects by level. "
            "Those of an ordinary factor are in coef."
        )
    labels = [each.grouping.label for each in levels.factors]
    if name is None and len(labels) > 1:
        raise ShrinkwiseError(f"Say which factor's effects: one of {listing(labels)}.")
    places = {frozenset(each.grouping.levels.columns): at for at, each in enumerate(levels.factors)}
    place = 0 if name is None else labels.index(name) if name in labels else None
    if place is None and (place := places.get(frozenset(combined_columns(str(name))))) is None:
        raise ShrinkwiseError(f"The model has no factor {name!r}. {suggest(name, labels)}")
    factor = levels.factors[place]
    estimate = factor.effects + (intercept if place == 0 and factor.is_absorbed else 0.0)
    half = t_quantile(levels.df, level) * factor.errors
    table = pd.DataFrame(
        {
            "estimate": estimate,
            "se": factor.errors,
            "lower": estimate - half,
            "upper": estimate + half,
            "rows": factor.counts,
        },
        factor.grouping.levels.index,
    )
    try:
        return table.sort_index()
    except TypeError:  # labels of mixed types have no order
        return table


def variance_series(levels: LevelEffects | None, noise_variance: float) -> pd.Series:
    """See `RegressionModel.variances`."""
    factors = levels.factors if levels else ()
    variances = {each.grouping.label: each.variance for each in factors if not each.is_absorbed}
    variances[free_name("residual", variances)] = (
        levels.noise_variance if levels else noise_variance
    )
    return pd.Series(variances, name="variance").rename_axis("factor")
