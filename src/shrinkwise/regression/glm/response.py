"""From the `family` asked for and the response's values to an outcome and the rows' roles."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.blocks import InMemory, Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.levels import SeenLevels, as_number, declared_order, factorize, level_label
from shrinkwise.data.table import FIX_CELLS
from shrinkwise.data.yes_no import GLANCED_ROWS, no_then_yes
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.expressions import Expression
from shrinkwise.mixed.links import AUTO, GAUSSIAN, check_exposure_family
from shrinkwise.regression.glm.families import BINOMIAL, POISSON, Family
from shrinkwise.regression.glm.outcome import Outcome
from shrinkwise.regression.sums.passes import TrainingRows
from shrinkwise.regression.sums.rows import Roles, read_weights

_ZERO_AND_ONE = ("0", "1")
_SUMS_RESOLUTION = 1e-9  # of the squared range: less is rounding error
_SHOWN_LEVELS = 6
_WHOLE_TOLERANCE = 1e-6  # a share times its trials is whole only to rounding


def find_outcome(source: Source[Columns], roles: Roles, asked: str) -> tuple[Roles, Outcome | None]:
    """The outcome, checked in every row, and roles that read it. None for least squares."""
    response = roles.response
    family = _family(asked, roles)
    if family is None and (asked == GAUSSIAN or not _may_have_two_values(source, response)):
        return roles, None
    if response.scaled_parts():
        raise ShrinkwiseError(f"family={asked!r} needs the response itself, not {response.label}.")
    seen = source.reduce(lambda rows: _survey(rows, roles, family))
    if family is POISSON or roles.trials:
        trials = roles.trials.label if roles.trials else None
        is_counted = seen.is_whole and roles.weights is None
        outcome = Outcome(
            family or BINOMIAL, response.label, None, trials, roles.exposure, is_counted
        )
        return replace(roles, has_link=True), outcome

    levels = no_then_yes(seen.levels)
    if levels is not None and _is_yes_or_no(levels, seen, response, family):
        event = levels[1] if seen.is_text or levels != _ZERO_AND_ONE else None
        outcome = Outcome(BINOMIAL, response.label, levels, is_counted=roles.weights is None)
        return replace(roles, has_link=True, event=event), outcome
    if seen.is_text and (family or set(map(as_number, seen.levels.labels)) == {None}):
        raise _labels_error(response, seen.levels.in_order())
    if family is None:
        return roles, None

    source.reduce(lambda rows: _refuse_beyond_shares(rows, response))
    is_counted = seen.is_whole and roles.weights is not None  # they are then the trials, as in R
    outcome = Outcome(BINOMIAL, response.label, trials=roles.weights, is_counted=is_counted)
    return replace(roles, has_link=True), outcome


def _family(asked: str, roles: Roles) -> Family | None:
    """The one that the options settle."""
    if roles.trials and (roles.exposure or asked not in (AUTO, BINOMIAL.name)):
        other = "exposure=" if roles.exposure else f"family={asked!r}"
        raise ShrinkwiseError(f"Successes of trials are binomial, which rules out {other}.")
    if roles.exposure:
        check_exposure_family(asked, "For successes of trials, use trials=.")
    if roles.trials or asked == BINOMIAL.name:
        return BINOMIAL
    return POISSON if roles.exposure or asked == POISSON.name else None


def _may_have_two_values(source: Source[Columns], response: Expression) -> bool:
    """Spare least squares a pass, if the first rows show a third value."""
    first = header(source).rows(0, GLANCED_ROWS)
    if response.scaled_parts():
        return False
    return _is_text(first, response) or len(_seen_levels(first, response).labels) <= 2


def is_settled_by_sums(source: Source[Columns], roles: Roles, asked: str) -> bool:
    """Whether to read the rows for least squares first, as a streamed table has no first rows."""
    is_open = asked == AUTO and not (roles.trials or roles.exposure or roles.offsets)
    is_streamed = not isinstance(source, InMemory)
    return is_open and is_streamed and not _is_text(header(source), roles.response)


def has_third_value(rows: TrainingRows) -> bool:
    """Whether the sums show a response between its ends: Σ (y − least)(greatest − y) > 0."""
    working = rows.working
    low, high = rows.limits[:, -1] - working.shift[-1]
    mean, square = working.design_gram[[0, -1], -1] / working.total_weight
    return bool((low + high) * mean - square - low * high > _SUMS_RESOLUTION * (high - low) ** 2)


def _is_yes_or_no(
    levels: tuple[str, str], seen: _Survey, response: Expression, family: Family | None
) -> bool:
    """Whether a response's two values are codes, and not amounts."""
    if seen.is_text or levels == _ZERO_AND_ONE:
        return True
    if family is BINOMIAL:
        return not all(0 <= float(level) <= 1 for level in levels)  # or else they are shares
    # Two rows have two values whatever they measure, and log(y) asks for least squares.
    return response.is_column and seen.count > 2


@dataclass(frozen=True)
class _Survey:
    """What some rows show of the response. Adding two gives that of both."""

    levels: SeenLevels  # no more than a few
    count: int
    is_text: bool = False
    is_whole: bool = True  # once multiplied by any weights

    def __add__(self, other: _Survey) -> _Survey:
        levels = self.levels + other.levels
        return _Survey(
            replace(levels, labels=frozenset(sorted(levels.labels)[:_SHOWN_LEVELS])),
            self.count + other.count,
            self.is_text or other.is_text,
            self.is_whole and other.is_whole,
        )


def _seen_levels(rows: Columns, response: Expression) -> SeenLevels:
    declared = None
    if _is_text(rows, response):
        series = rows.series(response.label)
        declared = declared_order(series)
        labels = factorize(series, response.label)[1][:_SHOWN_LEVELS]
    else:
        values = response.evaluate(rows, {})
        distinct = pd.unique(values[~np.isnan(values)])[:_SHOWN_LEVELS]
        labels = [level_label(value) for value in distinct.tolist()]
    return SeenLevels(response.label, frozenset(labels), declared)


def _is_text(rows: Columns, response: Expression) -> bool:
    return response.is_column and rows.is_text(response.label)


def _survey(rows: Columns, roles: Roles, family: Family | None) -> _Survey:
    response = roles.response
    levels = _seen_levels(rows, response)
    if family is not POISSON and not roles.trials and _is_text(rows, response):
        return _Survey(levels, len(rows), is_text=bool(levels.labels))
    values = response.evaluate(rows, {})
    if family is POISSON or roles.trials:
        _refuse(rows, values < 0, response, "a negative count", "A count is 0 or more.")
        _refuse(rows, np.isinf(values), response, "an infinite value", FIX_CELLS)
    if roles.exposure:
        is_impossible = (values > 0) & (read_weights(rows, roles.exposure, "exposure") == 0)
        fix = f"Correct {roles.exposure!r} there, or remove those rows."
        _refuse(rows, is_impossible, response, "events but an exposure of 0", fix)
    if roles.trials:
        _check_trials(rows, values, response, roles.trials)
    weighted = values * read_weights(rows, roles.weights) if roles.weights else values
    return _Survey(levels, len(rows), is_whole=_is_whole(weighted))


def _is_whole(values: Floats) -> bool:
    return not (abs(values - np.rint(values)) > _WHOLE_TOLERANCE).any()


def _check_trials(
    rows: Columns, successes: Floats, response: Expression, trials: Expression
) -> None:
    counts = trials.evaluate(rows, {})
    _refuse(rows, np.isinf(counts), trials, "an infinite value", FIX_CELLS)
    fix = f"Each lies from 0 to {trials.label}: correct those rows."
    _refuse(rows, successes > counts, response, "more successes than trials", fix)
    is_share = (successes < 1) & (successes > 0) & (counts == np.rint(counts))
    if is_share.any() and not (successes > 1).any():
        fix = "Give the number of successes or, for shares, pass the trials as weights=."
        _refuse(rows, is_share, response, "shares rather than successes", fix)


def _refuse_beyond_shares(rows: Columns, response: Expression) -> int:
    values = response.evaluate(rows, {})
    fix = (
        "A binomial response has two values, or is a share from 0 to 1. For numbers of successes, "
        "add trials=."
    )
    _refuse(rows, (values < 0) | (values > 1), response, "a value that is no probability", fix)
    return 0


def _refuse(rows: Columns, where: Bools, values: Expression, problem: str, fix: str) -> None:
    rows.table.refuse(where, values.columns[0], problem, fix)


def _labels_error(response: Expression, labels: list[str]) -> ShrinkwiseError:
    shown = ", ".join(map(repr, labels)) + (", …" if len(labels) == _SHOWN_LEVELS else "")
    return ShrinkwiseError(
        f"Column {response.label!r} has text instead of numbers, and not the two labels of a yes "
        f"or no: {shown}. Choose another column, correct this one, or name the event, as in "
        f'"{response.code} == {labels[0]!r} ~ ...".'
    )
