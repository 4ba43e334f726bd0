"""B-splines: their knots, their columns and their roughness."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.jit import kernel
from shrinkwise.core.limits import MAX_SPLINE_COLUMNS
from shrinkwise.formula.atoms import Atom
from shrinkwise.formula.columns import Columns, RowsLeftOut
from shrinkwise.formula.expressions import Expression, Scalings

MAX_DEGREE = 10
CUBIC = 3  # the default degree, and that of every penalised spline
_CUBIC_ORDER = CUBIC + 1  # the B-splines of a cubic with no inner knot
_SAMPLED = 8_192  # distinct values, which place a quantile to about half a percent
_EXTREMES = 32  # kept at each end, so that the range and the tails are exact
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio
_QUANTILE_SHARE = 0.75  # of a knot's position; the rest is uniform, to serve long tails
_P_SPLINE_MARGIN = 0.001  # of the range, added at each end as mgcv does
_LARGEST_KNOT = 1e308


def _slope_changes(knots: Floats, degree: int) -> Floats:
    """Second divided differences of the coefficients, which are all 0 just for a line."""
    count = len(knots) - degree - 1
    spans = knots[degree + 1 : count + degree] - knots[1:count]
    slopes = degree * np.diff(np.eye(count), axis=0) / spans[:, None]
    return np.diff(slopes, axis=0)[:, 1:]


def _curvature_root(knots: Floats) -> Floats:
    """A cubic's second derivative is linear between knots, so its square integrates exactly."""
    count = len(knots) - _CUBIC_ORDER
    curvature = 2 * _slope_changes(knots, CUBIC) / (knots[4 : count + 2] - knots[2:count])[:, None]
    gaps = np.diff(knots[CUBIC:-CUBIC])
    mass = np.diag(np.append(gaps, 0) + np.append(0, gaps)) / 3 + np.diag(gaps, -1) / 6
    return np.linalg.cholesky(mass + np.tril(mass, -1).T).T @ curvature


def _differences_root(knots: Floats) -> Floats:
    return np.diff(np.eye(len(knots) - _CUBIC_ORDER), 2, axis=0)[:, 1:]


@dataclass(frozen=True)
class RoughnessPenalty:
    """A measure of how much a cubic spline bends."""

    root: Callable[[Floats], Floats]  # from knots that span 0 to 1; see `Spline.roughness`
    needs_even_knots: bool


CURVATURE = RoughnessPenalty(_curvature_root, needs_even_knots=False)
DIFFERENCES = RoughnessPenalty(_differences_root, needs_even_knots=True)
_PENALTY_OF_BS = {"cr": CURVATURE, "ps": DIFFERENCES}


@dataclass(frozen=True)
class Spline:
    """The B-splines on `knots`, less the first, as in R's bs(). Straight beyond `limits`."""

    label: str
    argument: Expression
    knots: tuple[float, ...]  # with `degree` more at or beyond each end
    degree: int
    limits: tuple[float, float]  # the range of the data
    penalty: RoughnessPenalty | None
    has_baseline: ClassVar[bool] = False

    def __post_init__(self) -> None:
        # The kernel does not check its indices, and these values may come from a file.
        inner = np.array(self.knots[self.degree : len(self.knots) - self.degree], dtype=float)
        if not (
            1 <= self.degree <= MAX_DEGREE
            and 2 <= len(inner) <= MAX_SPLINE_COLUMNS + 1
            and (np.diff(inner) > 0).all()
        ):
            raise ValueError(f"the knots of {self.label} are not valid")

    @property
    def can_interact(self) -> bool:
        """Whether it may be multiplied by another basis, which no penalty is defined for."""
        return self.penalty is None

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.knots) - self.degree - 2

    @property
    def suffixes(self) -> list[str]:
        """What follows the label in each column's name."""
        return [f"[{number + 1}]" for number in range(self.width)]

    def columns(self, rows: Columns, scalings: Scalings, left_out: RowsLeftOut) -> Floats:
        """The (width, rows) values."""
        values = self.argument.evaluate(rows, scalings)
        return self.at(values)

    def at(self, values: Floats) -> Floats:
        """The (width, len(values)) values of the basis."""
        breaks, pieces = self._pieces
        basis = np.zeros((self.width + 1, len(values)))
        values = np.array(values, dtype=np.float64)
        _fill_basis(values, breaks, pieces, float(self.limits[0]), float(self.limits[1]), basis)
        return basis[1:]

    def positions(self) -> Floats:
        """Where each B-spline, the first included, would be centred on even knots from 0 to 1."""
        even = np.pad(np.linspace(0, 1, len(self.knots) - 2 * self.degree), self.degree, "edge")
        return np.convolve(even[1:-1], np.full(self.degree, 1 / self.degree), "valid")

    def roughness(self) -> Floats:
        """D with width - 1 rows: |D b|² is the penalty, and is 0 just when the curve is a line."""
        knots = np.array(self.knots)
        knots = (knots - knots[0]) / (knots[-1] - knots[0])
        return self.penalty.root(knots) if self.penalty else _slope_changes(knots, self.degree)

    @cached_property
    def _pieces(self) -> tuple[Floats, Floats]:
        """The intervals' ends, and on each the power series of its degree + 1 B-splines."""
        knots, degree = np.array(self.knots, dtype=np.float64), self.degree
        breaks = knots[degree:-degree].copy()
        starts, gaps = breaks[:-1, None], np.diff(breaks)[:, None]
        first = np.arange(len(starts)) + degree
        pieces = np.zeros((len(starts), degree + 1, degree + 1))
        pieces[:, 0, 0] = 1.0
        for order in range(1, degree + 1):  # de Boor's recurrence, in u = (x - start) / gap
            carried = np.zeros((len(starts), degree + 1))
            for place in range(order):
                high, low = knots[first + place + 1, None], knots[first + place + 1 - order, None]
                share = pieces[:, place] / (high - low)
                times_u = np.roll(share, 1, axis=1) * gaps
                pieces[:, place] = carried + (high - starts) * share - times_u
                carried = (starts - low) * share + times_u
            pieces[:, order] = carried
        return breaks, pieces


@kernel
def _fill_basis(
    values: Floats, breaks: Floats, pieces: Floats, low: float, high: float, basis: Floats
) -> None:
    """Evaluate each value's power series by Horner's rule, and its tangent beyond the limits."""
    intervals, order = pieces.shape[0], pieces.shape[1]
    for row in range(len(values)):
        value = values[row]
        if not abs(value) < np.inf:
            for column in range(basis.shape[0]):
                basis[column, row] = np.nan
            continue
        inside = low if value < low else (high if value > high else value)
        interval = 0
        for place in range(1, intervals):  # counting beats a search, whose branches mispredict
            if inside >= breaks[place]:
                interval += 1
        per_gap = 1.0 / (breaks[interval + 1] - breaks[interval])
        u, beyond = (inside - breaks[interval]) * per_gap, (value - inside) * per_gap
        for place in range(order):
            height, slope = pieces[interval, place, order - 1], 0.0
            for power in range(order - 2, -1, -1):
                slope = slope * u + height
                height = height * u + pieces[interval, place, power]
            basis[interval + place, row] = height + slope * beyond


@dataclass(frozen=True)
class SeenValues:
    """A bounded sample of a column's distinct values, sorted, with the most extreme ones.

    Values are picked by their hash, so the sample does not depend on the order of the rows.
    """

    values: Floats

    @classmethod
    def of(cls, values: Floats) -> SeenValues:
        """Sample from finite values."""
        values = np.sort(values)
        values = values[np.append(True, values[1:] != values[:-1])[: len(values)]] + 0.0
        if len(values) > _SAMPLED:
            bits = values.view(np.uint64)
            hashes = (bits ^ (bits >> np.uint64(32))) * _HASH_MULTIPLIER
            kept = hashes <= np.partition(hashes, _SAMPLED - 1)[_SAMPLED - 1]
            kept[:_EXTREMES] = kept[-_EXTREMES:] = True
            values = values.compress(kept)
        return cls(values)

    def __add__(self, other: SeenValues) -> SeenValues:
        return SeenValues.of(np.concatenate([self.values, other.values]))


def check_spline_options(atom: Atom) -> None:
    """Refuse options of s() that are out of range or at odds with each other."""
    options = atom.options
    ranges = {
        "degree": (1, MAX_DEGREE),
        "intervals": (1, MAX_SPLINE_COLUMNS),
        "k": (_CUBIC_ORDER, MAX_SPLINE_COLUMNS),
    }
    for name, (low, high) in ranges.items():
        value = options.get(name, low)
        if type(value) is not int or not low <= value <= high:
            raise ShrinkwiseError(
                f"In {atom.label}, {name}={value!r} must be a whole number from {low} to {high}, "
                "which is the limit."
            )
    if atom.parts and options.keys() - {"k"}:
        raise ShrinkwiseError(f"{atom.label} is sized by k= alone. Remove its other options.")
    sized = {"knots", "intervals"} & options.keys()
    if len(sized) > 1 or options.keys() & ({"k", "bs"} if sized else {"degree"}):
        raise ShrinkwiseError(
            f"The options of {atom.label} do not go together. Use s(x) or s(x, k=...) for a "
            "penalised spline, and knots=[...] or intervals=, with degree=, for a plain one."
        )
    if options.get("bs", "cr") not in list(_PENALTY_OF_BS):
        raise ShrinkwiseError(f"In {atom.label}, bs must be 'cr' (the default) or 'ps'.")
    knots = options.get("knots", [])
    if not isinstance(knots, list | tuple) or not all(
        isinstance(knot, int | float) and abs(knot) < _LARGEST_KNOT for knot in knots
    ):
        raise ShrinkwiseError(
            f"In {atom.label}, knots must be a list of numbers. For a count, use intervals=."
        )
    width = options.get("intervals", len(knots) + 1) + options.get("degree", CUBIC) - 1
    if width > MAX_SPLINE_COLUMNS:
        raise ShrinkwiseError(
            f"{atom.label[:80]} has {width} columns; the limit is {MAX_SPLINE_COLUMNS}."
        )


def fit_spline(atom: Atom, values: Floats, size: int, penalise: bool) -> tuple[Spline, str | None]:
    """Place knots among the sorted distinct `values`, with a note if the basis had to shrink.

    `size` counts the B-splines of an s(x) that gives no size of its own.
    """
    if len(values) < 2:
        raise ShrinkwiseError(
            f"{atom.label} needs a column that varies, but {atom.argument.label!r} is "
            f"{values[0]:g} in every row used. Leave the term out."
        )
    options: dict[str, Any] = atom.options
    low, high = float(values[0]), float(values[-1])
    degree, penalty = options.get("degree", CUBIC), None
    if "knots" in options:
        inner = np.unique(np.array(options["knots"], dtype=float))
        wanted = len(options["knots"]) + degree
    elif "intervals" in options:
        inner = np.linspace(low, high, options["intervals"] + 1)[1:-1]
        wanted = len(inner) + degree
    else:
        size = options.get("k", size)
        wanted = size - 1
        inner = _spread_knots(values, max(min(size, len(values)) - _CUBIC_ORDER, 0))
        if penalise and len(values) >= _CUBIC_ORDER:
            penalty = _PENALTY_OF_BS[options.get("bs", "cr")]
    if penalty is None:
        degree = min(degree, len(values) - 1)
        inner = _supported_knots(inner, values, degree)
    knots = np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])
    if penalty and penalty.needs_even_knots:
        step = (1 + 2 * _P_SPLINE_MARGIN) * (high - low) / (len(inner) + 1)
        steps = np.arange(len(knots)) - CUBIC
        knots = low - _P_SPLINE_MARGIN * (high - low) + step * steps
    spline = Spline(atom.label, atom.argument, tuple(knots.tolist()), degree, (low, high), penalty)
    if spline.width == wanted:
        return spline, None
    reason = f"only {len(values)} distinct values"
    if len(values) > wanted:
        reason = "no values in some of the intervals between knots"
    return spline, (
        f"{atom.label} uses a smaller basis, {spline.width} columns instead of {wanted}, "
        f"because {atom.argument.label!r} has {reason}."
    )


def spread_spline(argument: Expression, values: Floats, size: int) -> Spline:
    """Up to `size` B-splines with no penalty, on two or more sorted distinct `values`."""
    size, limits = min(size, len(values)), (float(values[0]), float(values[-1]))
    degree, inner = min(CUBIC, size - 1), _spread_knots(values, max(size - _CUBIC_ORDER, 0))
    knots = np.pad([limits[0], *inner, limits[1]], degree, "edge")
    return Spline(argument.label, argument, tuple(knots.tolist()), degree, limits, None)


def _spread_knots(values: Floats, count: int) -> Floats:
    """Mostly at quantiles, where the data can resolve detail, with some left for long tails."""
    position = _QUANTILE_SHARE * np.linspace(0, 1, len(values))
    position += (1 - _QUANTILE_SHARE) * (values - values[0]) / (values[-1] - values[0])
    knots = np.unique(np.interp(np.linspace(0, 1, count + 2)[1:-1], position, values))
    return knots[(knots > values[0]) & (knots < values[-1])]


def _supported_knots(knots: Floats, values: Floats, degree: int) -> Floats:
    """Drop knots until every interval holds a value and there are enough values in all."""
    knots = knots[(knots > values[0]) & (knots < values[-1])]
    knots = knots[np.diff(np.searchsorted(values, knots), prepend=0) > 0]
    room = len(values) - 1 - degree
    if len(knots) > room:
        knots = knots[np.linspace(-1, len(knots), room + 2)[1:-1].round().astype(int)]
    return knots
