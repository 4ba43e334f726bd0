"""Many outcomes whose noise differs among units only in size, as that of means of n rows does.

With noise s·A and prior t·Λ, one set of axes V has V'AV = I and V'ΛV = diag(λ). So each unit's
(s·A + t·Λ)⁻¹ is V diag(1 / (s + t·λ)) V', and costs d² where the kernels would spend d³.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.estimates.units import Units, correlation_matrices

_FEWEST_OUTCOMES = 16  # with fewer, the kernels are as fast
_LEAST_WORK = 10**6  # units · d³: what a group must save, to repay finding its axes
_ROUNDING = 1e-14  # relative, in a ratio of standard errors or of covariances
_LEAST_EIGENVALUE = 1e-4  # of the correlations; whitening by less would cost digits


class Axes(NamedTuple):
    """One prior covariance, as a group sees it. There are p observed outcomes."""

    whitening: Floats  # V, (p, p)
    variances: Floats  # λ, (p,)
    precision: Floats  # (n, p) each unit's, along each axis
    log_determinant: Floats  # (n,) of each unit's s·A + t·Λ

    def along(self, residual: Floats) -> Floats:
        """(n, p): residuals on these axes, laid out as `precision` is."""
        return (self.whitening.T @ residual.T).T

    def deviance(self, along: Floats) -> Floats:
        """(n,): log|A + Λ| + r'Wr."""
        return self.log_determinant + np.einsum("np,np,np->n", along, along, self.precision)


@dataclass(frozen=True)
class NoiseGroup:
    """Units that observe the same outcomes, with proportional noise."""

    rows: Ints
    observed: Ints
    y: Floats  # (n, p) with each outcome's values together, as in all such arrays here
    size: Floats  # s, (n,)
    root: Floats  # the lower-triangular factor of A
    whiten: Floats  # its inverse

    def diagonalised(self, cov: Floats) -> tuple[Floats, Floats]:
        """V and λ, for a prior covariance (d, d)."""
        own = cov[self.observed][:, self.observed]
        variances, rotation = np.linalg.eigh(self.whiten @ own @ self.whiten.T)
        return self.whiten.T @ rotation, np.maximum(variances, 0)

    def axes(self, whitening: Floats, variances: Floats, spread: Floats) -> Axes:
        """With the prior's covariance multiplied by each unit's `spread` (n,)."""
        marginal = np.column_stack([variances, np.ones_like(variances)]) @ [spread, self.size]
        # Two at a time: half the logarithms, with no long product to overflow.
        half = len(marginal) // 2
        pairs = marginal[:half] * marginal[half : 2 * half]
        logs = np.log(pairs, out=pairs).sum(axis=0) + np.log(marginal[2 * half :]).sum(axis=0)
        logs += 2 * np.log(np.diag(self.root)).sum()
        return Axes(whitening, variances, np.reciprocal(marginal, out=marginal).T, logs)

    def log_density(self, axes: Axes, along: Floats) -> Floats:
        """(n,), from the residuals (n, p) along the axes."""
        return -(axes.deviance(along) + len(self.observed) * math.log(2 * math.pi)) / 2

    def posterior_variances(
        self, axes: Axes, cov: Floats, spread: Floats, loss: Floats
    ) -> tuple[Floats, Floats]:
        """(d, n) for every outcome, and (n,) tr(loss · covariance) over the observed, if wanted."""
        missing = np.setdiff1d(np.arange(len(cov)), self.observed)
        variances, cross = np.empty((len(cov), len(self.rows))), np.empty(0)
        on_axes = axes.precision.T * axes.variances[:, None] * (spread * self.size)
        frame = self.root @ (self.root.T @ axes.whitening)
        variances[self.observed] = frame**2 @ on_axes
        explained = (cov[np.ix_(missing, self.observed)] @ axes.whitening) ** 2 @ axes.precision.T
        variances[missing] = spread * (np.diag(cov)[missing, None] - spread * explained)
        if len(loss):
            own = loss[np.ix_(self.observed, self.observed)]
            cross = (own @ frame * frame).sum(axis=0) @ on_axes
        return variances, cross


def noise_groups(units: Units) -> tuple[list[NoiseGroup], Ints]:
    """The groups that are worth forming and, if there are any, the rows that are in none."""
    fewest = _LEAST_WORK / units.d**3
    if units.d < _FEWEST_OUTCOMES or len(units) < fewest or len(units.corr) > 1:
        return [], np.arange(0)
    sources = units.y, units.se, units.corr, units.centre_variance
    return units.once("noise groups", sources, lambda: _find_groups(units, fewest))


def _find_groups(units: Units, fewest: float) -> tuple[list[NoiseGroup], Ints]:
    groups: list[NoiseGroup] = []
    seen, corr = units.seen, correlation_matrices(units.corr[0], units.d)
    is_equal = seen.all() and (units.se == units.se[0]).all()  # the kernels then invert only once
    if is_equal or np.linalg.eigvalsh(corr)[0] < _LEAST_EIGENVALUE:
        return groups, np.arange(0)
    packed = np.ascontiguousarray(np.packbits(seen, axis=1))
    keys = packed.view(f"V{packed.shape[1]}")[:, 0]
    _, pattern, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_left, is_plain = np.ones(len(units), bool), ~units.centre_variance.any(axis=1)
    for common in np.flatnonzero(counts >= fewest):
        rows = np.flatnonzero((pattern == common) & is_plain)
        if len(rows) and (
            group := _group(units, rows, np.flatnonzero(seen[rows[0]]), corr, fewest)
        ):
            groups.append(group)
            is_left[group.rows] = False
    return groups, np.flatnonzero(is_left)


def _group(
    units: Units, rows: Ints, observed: Ints, corr: Floats, fewest: float
) -> NoiseGroup | None:
    """Those of the rows whose errors are proportional to the first one's."""
    se = units.se[rows].T[observed].T
    if not len(observed) or not se.all():
        return None
    ratios = se / se[0]
    is_alike = (np.abs(ratios - ratios[:, :1]) <= _ROUNDING * ratios).all(axis=1)
    if np.count_nonzero(is_alike) < fewest:
        return None
    root, rows = np.linalg.cholesky(corr[np.ix_(observed, observed)]), rows[is_alike]
    y, size = units.y[rows].T[observed].T, ratios[is_alike, 0] ** 2
    return NoiseGroup(rows, observed, y, size, se[0, :, None] * root, np.linalg.inv(root) / se[0])


def _multiple(cov: Floats, base: Floats) -> float | None:
    """What `base` must be multiplied by to give `cov`, if anything will do."""
    if not np.trace(base) > 0:
        return None
    multiple = float(np.trace(cov) / np.trace(base))
    return multiple if (np.abs(cov - multiple * base) <= _ROUNDING * np.abs(cov)).all() else None


class PosteriorParts(NamedTuple):
    """The outputs of `component_posteriors`. The empty ones are skipped."""

    density: Floats
    mean: Floats
    var: Floats
    cross: Floats
    precisions: Floats


def fill_posteriors(
    group: NoiseGroup,
    centre: Floats,
    spread: Floats,
    components: tuple[Floats, Floats],
    loss: Floats,
    out: PosteriorParts,
) -> None:
    """The group's part of the outputs, given its centres (n, d) and the shifts and covariances."""
    rows, observed, base, last = group.rows, group.observed, np.zeros((1, 1)), None
    residual, root_spread = group.y - centre.T[observed].T, np.sqrt(spread)
    for k, (shift, cov) in enumerate(zip(*components, strict=True)):
        # A scale mixture's components share their axes, and clusters their variances too.
        multiple = _multiple(cov, base)
        if multiple is None:
            base, multiple, (whitening, sizes) = cov, 1.0, group.diagonalised(cov)
        if base is cov or multiple != last:
            last, axes = multiple, group.axes(whitening, multiple * sizes, spread)
            if base is cov:
                unshifted = axes.along(residual)
            if len(out.var):
                variances, cross = group.posterior_variances(axes, cov, spread, loss)
        along = unshifted
        if shift.any():
            along = unshifted - np.outer(shift[observed] @ axes.whitening, root_spread).T
        if len(out.density):
            out.density[k, rows] = group.log_density(axes, along)
        if len(out.mean):
            move = cov[:, observed] @ axes.whitening @ (along * axes.precision).T * spread
            move += centre.T
            if shift.any():
                move += np.outer(shift, root_spread)
            out.mean[k][:, rows] = move
        if len(out.var):
            out.var[k][:, rows] = variances
        if len(out.cross):
            out.cross[k, rows] = cross
    if len(out.precisions):
        frame = np.zeros((centre.shape[1], len(observed)))
        frame[observed] = axes.whitening
        pairs = (frame[:, None] * frame).reshape(-1, len(observed))
        by_unit = out.precisions.transpose(2, 0, 1)
        by_unit[rows] = (axes.precision @ pairs.T).reshape(-1, *by_unit.shape[1:])
