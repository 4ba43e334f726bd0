"""Estimates with standard errors, variances, margins of error, limits or covariances."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri, stdtrit

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError, check_fraction, listing
from shrinkwise.core.schema import Field, Json
from shrinkwise.data.arguments import Arguments, Bound, ColumnsArgument, as_array, names_in
from shrinkwise.data.margins import refuse_margin_as_error
from shrinkwise.data.table import FIX_CELLS, Table
from shrinkwise.estimates.reading import correlations
from shrinkwise.estimates.reading.columns import UnitColumns, read_bound
from shrinkwise.estimates.reading.numbers import LARGEST, gather, refuse
from shrinkwise.estimates.reading.summaries import SUMMARY_STATISTICS, read_summaries
from shrinkwise.estimates.units import Units

NOISE_OPTIONS = {
    "se": "standard errors",
    "var": "variances",
    "ci": "confidence limits",
    "moe": "margins of error",
    "cov": "covariances",
    "sd": "standard deviations",
}

KINDS_WITH_LEVEL = ("ci", "moe")
DEFAULT_CI_LEVEL = 0.95

_NOISE_AND_POWER = {
    "se": ("standard error", 1),
    "moe": ("margin of error", 1),
    "var": ("variance", 2),
}
_LOPSIDED = 0.1  # of an interval's width, in the median; rounding does not explain more
_LEAST_FREEDOM = 1e-3  # Student's t has no quantile at 0


@dataclass(frozen=True)
class EstimateColumns(UnitColumns):
    """Where the estimates and their noise are. A number stands for a constant column."""

    main_option = "estimate"

    kind: str  # a key of NOISE_OPTIONS
    noise: tuple[Bound, ...]  # for "ci", pairs of limits; for "cov", the upper triangle
    corr: tuple[Bound, ...] = ()
    df: tuple[Bound, ...] = ()
    ci_level: float = DEFAULT_CI_LEVEL
    # For "sd": the numbers of rows and, from `groups`, their total weights and mean rank scores.
    counts: tuple[Bound, ...] = ()
    weights: tuple[Bound, ...] = ()
    scores: tuple[Bound, ...] = ()

    @classmethod
    def bind(
        cls,
        arguments: Arguments,
        values: tuple[str, ...],
        given: Mapping[str, Any],
        ci_level: float,
        has_corr: bool,
    ) -> Self:
        """From the arguments of `means`. With `has_corr`, the correlations are bound elsewhere."""
        kinds = [kind for kind in NOISE_OPTIONS if given.get(kind) is not None]
        if len(kinds) != 1:
            found = " and ".join(f"{kind}=" for kind in kinds) or "none"
            raise ShrinkwiseError(
                f"Give exactly one of se=, var=, ci=(lower, upper), moe=, cov= and sd=; "
                f"got {found}."
            )
        kind, d = kinds[0], len(values)
        noise, corr, df = given[kind], given.get("corr"), given.get("df")
        check_fraction("ci_level", ci_level, DEFAULT_CI_LEVEL)
        if kind == "cov" and (corr is not None or has_corr):
            raise ShrinkwiseError(
                "cov= holds the correlations, and needs a row per unit. "
                "Leave out corr= and outcome=, or give var= with them."
            )
        if (kind == "sd") != (given.get("n") is not None) or (kind == "sd" and df is not None):
            raise ShrinkwiseError(
                "sd= and n= go together, in place of se= and df=: the standard deviation of each "
                "unit's observations, and their number. With se=, pass a sample size as follow=."
            )
        if kind == "cov":
            noise = _bind_covariances(arguments, noise, d)
        elif kind == "ci":
            noise = _bind_limits(arguments, noise, d)
        else:
            noise = arguments.columns(kind, noise, d)
        if kind == "se":
            for name in names_in(given[kind]) or ():
                refuse_margin_as_error(name, [str(name)])
        pairs = () if kind == "cov" or has_corr else correlations.bind(arguments, corr, d)
        df, counts = (_bind_for_each(arguments, each, given.get(each), d) for each in ("df", "n"))
        return cls(values, kind, noise, pairs, df, float(ci_level), counts)

    @property
    def names(self) -> list[str]:
        every = (
            *self.values,
            *self.noise,
            *self.corr,
            *self.df,
            *self.counts,
            *self.weights,
            *self.scores,
        )
        return list(dict.fromkeys(each for each in every if isinstance(each, str)))

    @property
    def statistics(self) -> tuple[str, ...]:
        if self.counts:
            return SUMMARY_STATISTICS
        return ("freedom",) if self.df else ()

    @property
    def size(self) -> tuple[str, Bound] | None:
        return ("n", self.counts[0]) if self.counts else None

    def describe(self) -> str:
        level = f"{100 * self.ci_level:g}% " if self.kind in KINDS_WITH_LEVEL else ""
        parts = {
            "estimates": self.values,
            f"{level}{NOISE_OPTIONS[self.kind]}": self.noise,
            "counts": self.counts,
            "correlations": self.corr,
            "degrees of freedom": self.df,
        }
        return "; ".join(f"{what} {_list(columns)}" for what, columns in parts.items() if columns)

    def as_input(self, units: Units, raw: Floats, se: Floats) -> dict[str, Floats]:
        errors = {f"{name}_se": each for name, each in zip(self.values, se.T, strict=True)}
        return dict(zip(self.values, raw.T, strict=True)) | errors

    def other_options(self, is_long: bool) -> list[str]:
        noise = (
            ["sd", "n"]
            if self.counts
            else [*(each for each in NOISE_OPTIONS if each != "sd"), "df"]
        )
        return noise if is_long else [*noise, "corr"]

    def rebound(
        self, arguments: Arguments, given: Mapping[str, ColumnsArgument], is_long: bool
    ) -> Self:
        if self.counts and given.keys() & {"sd", "n", "corr"}:
            given = {"sd": _as_argument(self.noise), "n": _as_argument(self.counts), **given}
        if not any(kind in given for kind in NOISE_OPTIONS):
            if "corr" in given or "df" in given:
                raise ShrinkwiseError(f"Give {self.kind}= along with corr= or df=.")
            return self
        if "df" in given and not self.df:
            raise ShrinkwiseError("The model was fitted without df=, so it cannot moderate these.")
        if self.df and given.get("df") is None:
            given = {**given, "df": _as_argument(self.df)}
        same_corr = bool(self.corr) and "corr" not in given and "cov" not in given
        bound = self.bind(arguments, self.values, given, self.ci_level, is_long or same_corr)
        return replace(bound, corr=self.corr) if same_corr else bound

    def saved(self) -> Json:
        return {
            "noise_kind": self.kind,
            "noise": self.noise,
            "correlations": self.corr,
            "degrees_of_freedom": self.df,
            "limits_level": self.ci_level,
            "counts": self.counts,
            "weights": self.weights,
            "rank_scores": self.scores,
        }

    @classmethod
    def restored(cls, saved: Field, values: tuple[str, ...], is_long: bool) -> Self:
        def columns(key: str, count: int) -> tuple[Bound, ...]:
            return tuple(map(read_bound, saved[key].items(count)))

        def optional(key: str) -> tuple[Bound, ...]:
            return columns(key, len(values) if saved[key].items() else 0)

        kind, d = saved["noise_kind"].choice(NOISE_OPTIONS), len(values)
        pairs = d * (d - 1) // 2
        return cls(
            values,
            kind,
            columns("noise", {"ci": 2 * d, "cov": d + pairs}.get(kind, d)),
            columns("correlations", 0 if kind == "cov" else pairs),
            optional("degrees_of_freedom"),
            saved["limits_level"].fraction(),
            columns("counts", d if kind == "sd" else 0),
            optional("weights"),
            optional("rank_scores"),
        )

    def read(self, table: Table) -> Units:
        y, low, high = gather(table, self.values)
        if max(-low, high) > LARGEST:
            problem = "an infinite or huge estimate"
            refuse(table, np.abs(y) > LARGEST, self.values, problem, FIX_CELLS)
        if self.counts:
            units = read_summaries(table, y, self.noise, self.counts, self.weights, self.scores)
            return correlations.attach(table, units, self.values, self.corr, covariances=False)
        freedom, low, _ = gather(table, self.df)
        if low < 0:
            fix = "Degrees of freedom are the number of observations less one."
            refuse(table, freedom < 0, self.df, "a negative number of degrees of freedom", fix)

        first, second = np.triu_indices(y.shape[1])
        if self.kind == "ci":
            se = self._from_limits(table, y, freedom)
        elif self.kind == "cov":
            se = _read_noise(
                table, [self.noise[k] for k in np.flatnonzero(first == second)], y, "var"
            )
        else:
            se = _read_noise(table, self.noise, y, self.kind, may_be_zero=bool(self.df))
            if self.kind == "moe":
                se = se / self._quantile(freedom)
        units = Units.of(y, se, statistics={"freedom": freedom} if self.df else {})
        if self.df:
            fix = "Fill it in, or empty the estimate."
            unknown = np.isnan(freedom) & units.seen
            refuse(table, unknown, self.df, "no degrees of freedom for an estimate", fix)
        if self.kind == "cov":
            columns = tuple(self.noise[k] for k in np.flatnonzero(first != second))
            return correlations.attach(table, units, self.values, columns, covariances=True)
        return correlations.attach(table, units, self.values, self.corr, covariances=False)

    def _from_limits(self, table: Table, y: Floats, freedom: Floats) -> Floats:
        limits = gather(table, self.noise)[0]
        lower, upper = limits[:, ::2], limits[:, 1::2]
        fix = "Give the lower limit first. Empty both if they are missing."
        crossed = (upper <= lower) & ~np.isnan(y)
        refuse(table, crossed, self.noise[1::2], "an upper limit that is not above the lower", fix)
        fix = "Check that the estimate and its limits are in the same units."
        refuse(table, (y < lower) | (y > upper), self.values, "an estimate outside its limits", fix)
        with np.errstate(invalid="ignore"):
            width = upper - lower
            lopsided = ((upper - y) - (y - lower)) / width
        for name, skew in zip(self.values, lopsided.T, strict=True):
            skew = skew[np.isfinite(skew)]
            if len(skew) and abs(np.median(skew)) > _LOPSIDED:
                raise ShrinkwiseError(
                    f"The limits of {name!r} are not symmetric about it, so they do not give a "
                    "standard error. For ratios, take logs of the estimate and both limits; for "
                    "proportions, give the counts to rates()."
                )
        return width / (2 * self._quantile(freedom))

    def _quantile(self, freedom: Floats) -> Floats:
        """The number of standard errors from an estimate to one of its limits."""
        tail = (1 + self.ci_level) / 2
        return stdtrit(np.maximum(freedom, _LEAST_FREEDOM), tail) if self.df else ndtri(tail)


def _read_noise(
    table: Table, columns: Sequence[Bound], y: Floats, kind: str, may_be_zero: bool = False
) -> Floats:
    """Standard errors, or margins. With degrees of freedom, 0 is an ordinary value."""
    noise, low, high = gather(table, columns)
    word, power = _NOISE_AND_POWER[kind]
    least, most = LARGEST**-power, LARGEST**power
    if low < least or high > most:
        fix = "Check that it is the right column."
        refuse(table, noise < 0, columns, f"a negative {word}", fix)
        is_zero = (noise < least) & ~np.isnan(y)
        if not may_be_zero:
            fix = (
                "Zero often stands for missing: empty the cell, or give a small positive value if "
                "the estimate really is that exact. If it is a mean of equal values, give sd= and "
                "n=, or df=."
            )
            refuse(table, is_zero, columns, f"a {word} of 0", fix)
        noise[(noise > most) | (noise < least)] = np.inf
        noise[is_zero] = 0
    return np.sqrt(noise, out=noise) if kind == "var" else noise


def _bind_for_each(
    arguments: Arguments, option: str, value: Any, outcomes: int
) -> tuple[Bound, ...]:
    """An optional column for each outcome, of which one name or one flat array may serve all."""
    if value is None:
        return ()
    if isinstance(value, str) or (names_in(value) is None and np.ndim(value) == 1):
        return arguments.columns(option, value, 1) * outcomes
    return arguments.columns(option, value, outcomes)


def _as_argument(columns: tuple[Bound, ...]) -> ColumnsArgument:
    """Bound columns, as a user would have given them."""
    return list(map(str, columns)) if isinstance(columns[0], str) else columns[0]


def _bind_limits(arguments: Arguments, limits: Any, d: int) -> tuple[Bound, ...]:
    if names_in(limits) is not None:
        names = arguments.columns("ci", limits, 2 * d)
        # A tuple of two lists is (lowers, uppers); anything else holds pairs.
        if not (isinstance(limits, tuple) and [type(part) for part in limits] == [list, list]):
            return names
    elif not isinstance(limits, list | tuple) or len(limits) != 2:
        raise ShrinkwiseError("ci= must be a pair: (lower limits, upper limits).")
    lower, upper = (
        arguments.columns("lower", limits[0], d),
        arguments.columns("upper", limits[1], d),
    )
    return tuple(name for pair in zip(lower, upper, strict=True) for name in pair)


def _bind_covariances(arguments: Arguments, cov: Any, d: int) -> tuple[Bound, ...]:
    first, second = np.triu_indices(d)
    if (names := names_in(cov)) is not None:
        if len(names) == d * d:
            cov = [names[a * d + b] for a, b in zip(first, second, strict=True)]
        return arguments.columns("cov", cov, len(first))
    array = as_array("cov", cov)
    if array.shape not in ((d, d), (arguments.length, d, d)) or array.dtype.kind not in "fiu":
        raise ShrinkwiseError(
            f"cov= has shape {array.shape}; it needs numbers in the shape "
            f"({arguments.length}, {d}, {d}), or ({d}, {d}) if all units share it."
        )
    correlations.refuse_asymmetry("cov", array)
    if array.ndim == 2:
        return tuple(array[first, second].astype(float).tolist())
    return tuple(
        arguments.add(f"cov[{a + 1},{b + 1}]", array[:, a, b], 1)[0]
        for a, b in zip(first, second, strict=True)
    )


def _list(columns: tuple[Bound, ...]) -> str:
    if len(set(columns)) == 1:
        columns = columns[:1]
    return listing([f"{each:g}" if isinstance(each, float) else repr(each) for each in columns])
