"""One outcome of many noisy estimates, as every plot of it needs it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.data.levels import find_outcome
from shrinkwise.views.fits import ViewedMeans
from shrinkwise.views.highlights import Highlights
from shrinkwise.views.plots import style
from shrinkwise.views.plots.naming import from_both_ends
from shrinkwise.views.plots.style import GREEN, GREY, literal
from shrinkwise.views.text import percent

Outcome = str | int

MOST_NAMED_ROWS = 30  # more could not be told apart in one figure
# An axis may ignore this share of the values at each end, once there are more than so many.
_SHRUNK_TAIL, _MANY_SHRUNK = 0.001, 1000
_RAW_TAIL, _MANY_RAW = 0.02, 100
_ROUNDING = 1e-13  # values that differ by less than this share of their size are one value
_WEIGHTLESS = 100  # times the median standard error: such a value has no say in any result


class PlotSubject(NamedTuple):
    """What a plot is about: a fit, and what its answer singles out."""

    fit: ViewedMeans
    highlights: Highlights

    def outcome(self, outcome: Outcome | None) -> ShownOutcome:
        """By name or position; by default the first."""
        at = 0 if outcome is None else find_outcome(outcome, self.fit.by_unit.outcomes)
        return ShownOutcome(self.fit, at, self.highlights)


@dataclass(frozen=True)
class ShownOutcome:
    """Arrays have a value for each unit of `fit.by_unit`."""

    fit: ViewedMeans
    at: int
    highlights: Highlights

    @cached_property
    def raw(self) -> Floats:
        """NaN where the fit did not use the value, for lack of a standard error."""
        return np.where(np.isfinite(self.se), self.fit.by_unit.raw[:, self.at], np.nan)

    @property
    def se(self) -> Floats:
        """Of the raw values."""
        return self.fit.by_unit.se[:, self.at]

    @property
    def shrunk(self) -> Floats:
        """The estimates."""
        return self.fit.by_unit.estimate[:, self.at]

    @property
    def intervals(self) -> Floats:
        """(2, units): the lower and upper limits."""
        return np.array([self.fit.by_unit.lower[:, self.at], self.fit.by_unit.upper[:, self.at]])

    @property
    def target(self) -> Floats:
        """What each unit is shrunk toward."""
        return self.fit.by_unit.target[:, self.at]

    @cached_property
    def weighty_raw(self) -> Floats:
        """NaN too where a value is so noisy that it should set no axis."""
        is_noisy = np.isfinite(self.raw) & (self.se > 0)
        usual = np.median(self.se[is_noisy]) if is_noisy.any() else 0
        return np.where(self.se <= _WEIGHTLESS * usual, self.raw, np.nan)

    @property
    def raw_word(self) -> str:
        """What the values before shrinking are called."""
        grouping = self.fit.model.layout.adjusted
        return "adjusted" if grouping and grouping.adjusted_for else "raw"

    @property
    def interval_word(self) -> str:
        """Such as "95% interval"."""
        return f"{percent(self.fit.level)} interval"

    @property
    def size_name(self) -> str | None:
        """The user's column of trials or exposure, if the data are counts and there is one."""
        layout = self.fit.model.layout
        if layout.adjusted:
            return layout.adjusted.terms.values.exposure
        size = layout.columns.size if self.fit.by_unit.tally else None
        return size[1] if size and isinstance(size[1], str) else None

    @property
    def name(self) -> str:
        """An axis label in the user's own words, such as "deaths per 1,000 births"."""
        layout, tally = self.fit.model.layout, self.fit.by_unit.tally
        name = literal(layout.columns.values[0 if layout.long else self.at])
        if tally and self.size_name:
            name += f"{tally.describe_per() or ' per'} {literal(self.size_name)}"
        elif tally:
            name = f"rate of {name}{tally.describe_per()}"
        if self.raw_word == "adjusted":
            name = f"adjusted {name}"
        if layout.long:
            name += f" ({literal(layout.long.column)} {literal(layout.outcomes[self.at])})"
        return name

    @property
    def singled_out(self) -> Ints:
        """The units that the answer names, best first."""
        return self.highlights.units.get(self.at, np.empty(0, int))

    def notable(self, most: int) -> Ints:
        """Those singled out or, if there are none, the highest and the lowest in turn."""
        return (self.singled_out if len(self.singled_out) else from_both_ends(self.shrunk))[:most]

    def names(self, units: Ints) -> list[str]:
        """As the summary names them."""
        return self.fit.unit_names(units)

    def axis_limits(self, held: Floats) -> tuple[float, float]:
        """Limits that hold these values, and all but a few wild ones, which would flatten them."""
        tail = _SHRUNK_TAIL if len(self.shrunk) > _MANY_SHRUNK else 0
        held = np.append(held[np.isfinite(held)], np.quantile(self.shrunk, [tail, 1 - tail]))
        low, high = held.min(), held.max()
        if len(raw := self.weighty_raw[np.isfinite(self.weighty_raw)]):
            tail = _RAW_TAIL if len(raw) > _MANY_RAW else 0
            first, last = np.quantile(raw, [tail, 1 - tail])
            allowance = (last - first) / 2
            low = min(low, max(raw.min(), first - allowance))
            high = max(high, min(raw.max(), last + allowance))
        return padded(low, high)

    def bin_edges(self, limits: tuple[float, float], bins: int) -> Floats:
        """Those of a histogram. No bar of rates starts below 0."""
        low, high = limits
        return np.linspace(max(low, 0) if self.fit.by_unit.tally else low, high, bins + 1)

    def name_within(self, limits: tuple[float, float], units: Ints | slice = slice(None)) -> str:
        """The axis label, which admits to any of these units' raw values beyond the limits."""
        return self.name + style.off_axis_note(self.raw[units], *limits, self.raw_word)

    def draw_references(self, ax: Axes, is_upright: bool = True) -> None:
        """Lines at the typical value and at the threshold, or else at 0, if they are in view."""
        line, (low, high) = (
            (ax.axvline, ax.get_xlim()) if is_upright else (ax.axhline, ax.get_ylim())
        )
        typical, threshold = self.typical, self.highlights.thresholds.get(self.at)
        if low < typical < high:
            line(typical, color=GREY, linewidth=1, linestyle=":", label="typical", zorder=1.5)
        if threshold is not None and low < threshold < high:
            line(
                threshold, color=GREEN, linewidth=1.2, label=f"threshold {threshold:g}", zorder=1.5
            )
        elif self.fit.by_unit.tally is None and low < 0 < high:
            line(0, color=GREY, linewidth=0.8, zorder=1)

    @property
    def typical(self) -> float:
        """The middle one of the values that units are shrunk toward."""
        return float(np.median(self.target))

    @property
    def references(self) -> Floats:
        """The values that an axis should reach, to show what units are compared with."""
        return np.array([self.typical, self.highlights.thresholds.get(self.at, self.typical)])


def padded(low: float, high: float) -> tuple[float, float]:
    """Axis limits a little beyond these."""
    width = high - low
    if width <= _ROUNDING * abs(high):
        width = abs(high) or 1
    return float(low - style.MARGIN * width), float(high + style.MARGIN * width)
