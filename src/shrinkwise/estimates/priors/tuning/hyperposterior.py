"""Draws of a normal prior's own parameters from their posterior.

Along each principal axis of the fitted Λ, the likelihood is that of a problem with one outcome,
whose posterior is found on a grid. The rotation of the axes and the centre are normal.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.goal import Toward
from shrinkwise.estimates.priors.training import Training
from shrinkwise.estimates.priors.tuning.criteria import Reml
from shrinkwise.estimates.priors.tuning.criterion import SLOPE_SD
from shrinkwise.estimates.priors.tuning.stratified import (
    balanced_normals,
    grid_quantiles,
    lattice,
    mirrored_normals,
    stratified,
)
from shrinkwise.estimates.priors.tuning.sums import NormalPriors
from shrinkwise.estimates.sampling import FEW_UNITS
from shrinkwise.estimates.units import Census, Units

_EXACT_UNITS = 4_096  # with more, the likelihood is as good as quadratic
_VARIANCE_POINTS, _SLOPE_POINTS = 64, 9
_SLOPE_SDS = 3  # the half-width of the slope's grid
# The variance's grid ends where its posterior has fallen by this many powers of ten, were the
# noise equal; or at the largest multiple of the marginal variance; and this many errors further.
_GRID_DECADES, _LARGEST_MULTIPLE, _GRID_ERRORS = 12, 1e4, 12
# The prior density is the marginal variance to minus this power: flat in the marginal sd, or with
# very few spare units, steep enough to keep the posterior proper.
_FLAT_POWER, _STEEP_POWER, _FEW_SPARE_UNITS = 0.5, 1.5, 4
_FEWEST_LATTICE_DRAWS = 32  # a lattice's draws share variances in pairs, which fewer cannot afford
_TIE_BREAK = 1e-4  # settles the axes of equal variances, such as several zeros
_NEGLIGIBLE = 1e-12


class _Axes(NamedTuple):
    """Λ = frame · diag(variances) · frame', and how the sample's units measure each axis."""

    frame: Floats  # (d, d)
    variances: Floats  # (d,)
    precision: Floats  # (n, d) t'Wt for each axis t, per unit of Λ
    score: Floats  # (n, d) t'W r, likewise
    spread: Floats  # (n, 1)
    coef: Floats  # of the centre that the residuals r are about


class _Design(NamedTuple):
    """The numbers that draws are made from, with a row for each."""

    shares: Floats  # uniform: for each axis's variance, and last for the slope
    centre: Floats  # normal, for each coefficient
    rotation: Floats  # normal, for each entry of Λ's factor


def draw_normal_priors(
    training: Training,
    fit: GaussianMixture,
    diagonal: bool,
    follows: int,
    count: int,
    rng: np.random.Generator,
) -> list[GaussianMixture]:
    """`count` priors from the posterior around the REML `fit`."""
    units, used, d = training.refit_sample.rows(0, _EXACT_UNITS), training.census.used, training.d
    axes = _principal_axes(units, fit, training, diagonal)
    information = axes.precision.T @ axes.precision * used / len(units) + _NEGLIGIBLE
    is_exact = len(units) >= used
    design = _design(count, d, fit.coef.size, used, rng)
    if is_exact:
        variances, slopes = _on_grids(training, units, fit, axes, follows, design.shares)
    else:
        se = np.sqrt(2 / np.diag(information))
        below_zero = ndtr(-axes.variances / se)
        shares = below_zero + (1 - below_zero) * design.shares[:, :d]
        variances, slopes = axes.variances + se * ndtri(shares), np.full(count, fit.slope)
    roots = np.sqrt(np.maximum(variances, 0))
    triangles = roots[:, :, None] * np.eye(d)
    if not diagonal and d > 1:
        # Λ_jk = L_jk L_kk has variance 1 / information; the second term bounds L_jk near 0.
        sd = (information * roots[:, None, :] ** 2 + d * np.sqrt(information)) ** -0.5
        triangles += np.tril(design.rotation.reshape(-1, d, d), -1) * sd
    factors = axes.frame @ triangles
    priors = NormalPriors(np.zeros(count, int), factors @ factors.mT, slopes)
    coefs = np.repeat(fit.coef[None], count, axis=0)
    if not training.goal.has_fixed_centre:
        if is_exact:
            profile = Reml(training, InMemory(units), used, follows).profile(priors)
        else:
            fitted = NormalPriors(np.zeros(1, int), fit.cov, np.array([fit.slope]))
            profile = Reml(training, training.source, used, follows).profile(fitted)
        normals = design.centre[:, :, None]
        errors = np.linalg.solve(np.linalg.cholesky(profile.information).mT, normals)
        coefs = profile.coef + errors.reshape(coefs.shape)
    return list(map(GaussianMixture.normal, coefs, priors.slope, priors.cov))


def _design(count: int, d: int, coefficients: int, units: int, rng: np.random.Generator) -> _Design:
    """With few units the centre's error hangs on the variance, so they are integrated jointly."""
    if units > FEW_UNITS or count < _FEWEST_LATTICE_DRAWS:
        normals = [balanced_normals(count, size, rng) for size in (coefficients, d * d)]
        return _Design(stratified(count, d + 1, rng), *normals)
    points = lattice((count + 1) // 2, d + 1 + coefficients + d * d, rng)
    # The columns that matter most come first: the variances, the intercepts, then the slope.
    variances, intercepts, slope, rest = np.split(points, [d, 2 * d, 2 * d + 1], axis=1)
    normals = np.split(mirrored_normals(np.hstack([intercepts, rest]))[:count], [coefficients], 1)
    return _Design(np.hstack([variances, slope]).repeat(2, axis=0)[:count], *normals)


def _principal_axes(
    units: Units, fit: GaussianMixture, training: Training, diagonal: bool
) -> _Axes:
    root = training.noise_root(diagonal)
    if diagonal:
        frame, variances = root, np.diag(fit.cov[0]) / np.diag(training.noise)
    else:
        whiten = np.linalg.inv(root)
        tie_break = np.diag(np.linspace(_TIE_BREAK, 0, units.d))
        axes = np.linalg.eigh(whiten @ fit.cov[0] @ whiten.T + tie_break)[1][:, ::-1]
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(units.d)])
        frame, back = root @ axes, axes.T @ whiten
        variances = np.maximum(np.diag(back @ fit.cov[0] @ back.T), 0)
    along, spread = fit.precisions(units) @ frame, fit.spread(units)
    residual = np.where(units.seen, units.y - units.centre(fit.coef), 0)
    precision = spread * (along * frame).sum(axis=1)
    score = spread * np.einsum("nja,nj->na", along, residual)
    return _Axes(frame, variances, precision, score, spread, fit.coef)


def _on_grids(
    training: Training,
    units: Units,
    fit: GaussianMixture,
    axes: _Axes,
    follows: int,
    shares: Floats,
) -> tuple[Floats, Floats]:
    """Draws of each axis's variance (count, d) and of the slope (count,)."""
    slopes = np.array([fit.slope])
    if follows:
        signal = ((axes.precision * axes.variances) ** 2).sum(axis=1)
        follow = units.follow[:, 0]
        follow = follow - signal @ follow / (signal.sum() + _NEGLIGIBLE)
        sd = (signal @ follow**2 / 2 + SLOPE_SD**-2) ** -0.5
        slopes = fit.slope + sd * np.linspace(-_SLOPE_SDS, _SLOPE_SDS, _SLOPE_POINTS)
    grids = [
        _axis_posterior(training, units, axes, axis, follows, slopes) for axis in range(units.d)
    ]
    # Each axis's criterion holds the slope's prior, which must count only once.
    evidence = (units.d - 1) * (slopes / SLOPE_SD) ** 2 / 2
    for grid, log_density in grids:
        peak = log_density.max(axis=1, keepdims=True)
        evidence += peak[:, 0] + np.log(np.trapezoid(np.exp(log_density - peak), grid))
    mass = np.cumsum(np.exp(evidence - evidence.max()))
    picks = np.searchsorted(mass, shares[:, -1] * mass[-1])
    variances = np.empty((len(shares), units.d))
    for pick in np.unique(picks):
        chosen = picks == pick
        for axis, (grid, log_density) in enumerate(grids):
            variances[chosen, axis] = grid_quantiles(grid, log_density[pick], shares[chosen, axis])
    return variances, slopes[picks]


def _axis_posterior(
    training: Training, units: Units, axes: _Axes, axis: int, follows: int, slopes: Floats
) -> tuple[Floats, Floats]:
    """A grid of one axis's variance, and its log posterior at each slope."""
    informed = axes.precision[:, axis] > _NEGLIGIBLE * axes.precision[:, axis].max()
    precision, fitted = axes.precision[informed, axis], axes.variances[axis]
    noise = np.maximum(1 / precision - fitted, _NEGLIGIBLE * fitted)
    projected = Units.of(
        (axes.score[informed, axis] / precision)[:, None],
        np.sqrt(noise[:, None] * axes.spread[informed]),
        x=units.x[informed],
        follow=units.follow[informed],
    )
    toward = Toward.FIXED if training.goal.has_fixed_centre else Toward.MEAN
    goal = replace(training.goal.along(np.linalg.inv(axes.frame)[axis], axes.coef), toward=toward)
    line = Training(InMemory(projected), Census.of(projected), goal)
    criterion = Reml(line, line.source, len(projected), follows)

    spare = len(projected) - (goal.freedom(follows) if criterion.restricted else 0)
    typical, se = np.median(noise), np.sqrt(2 / (precision @ precision))
    multiple = min(10 ** (_GRID_DECADES / max(spare, 1)), _LARGEST_MULTIPLE)
    top = (fitted + typical) * multiple + _GRID_ERRORS * se
    steps = np.linspace(np.arcsinh(-fitted / se), np.arcsinh(top / se), _VARIANCE_POINTS)
    grid = np.maximum(fitted + se * np.sinh(steps), 0)

    covs, at = np.tile(grid, len(slopes))[:, None, None], slopes.repeat(len(grid))
    value = criterion.values(NormalPriors(np.zeros(len(at), int), covs, at))
    loglik = -0.5 * value.reshape(-1, len(grid)) * len(projected)
    power = _FLAT_POWER if spare >= _FEW_SPARE_UNITS else _STEEP_POWER
    return grid, loglik - power * np.log(grid + typical)
