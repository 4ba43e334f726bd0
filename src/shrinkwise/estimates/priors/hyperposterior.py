"""Draws of a normal prior's own parameters from their posterior.

Along each principal axis of the fitted Λ, the likelihood is that of a problem with one outcome,
whose posterior is found on a grid. The tilt of the axes and the centre are normal.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import InMemory
from shrinkwise.estimates.priors.criteria import SLOPE_SD, Criterion, Priors
from shrinkwise.estimates.priors.family import Prior
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.training import Training
from shrinkwise.estimates.units import Census, Units

_EXACT_UNITS = 4_096  # with more, the likelihood is as good as quadratic
_GRID, _SLOPE_GRID = 64, 9


class _Axes(NamedTuple):
    """Λ = frame · diag(variances) · frame', and how the sample's units measure each axis."""

    frame: Floats  # (d, d)
    variances: Floats  # (d,)
    precision: Floats  # (n, d) t'Wt for each axis t, per unit of Λ
    pull: Floats  # (n, d) t'W r, likewise
    spread: Floats  # (n, 1)


def stratified(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """Uniform numbers with one in each equal slice of every column, and mirrored pairs of rows."""
    half = (count + 1) // 2
    lower = rng.permuted(np.tile((np.arange(half) + 0.5) / (2 * half), (columns, 1)), axis=1).T
    lower = np.where(rng.random(lower.shape) < 0.5, lower, 1 - lower)
    return np.stack([lower, 1 - lower], axis=1).reshape(-1, columns)[:count]


def balanced_normals(count: int, columns: int, rng: np.random.Generator) -> Floats:
    """Normal numbers whose columns have a mean square of exactly 1."""
    normals = ndtri(stratified(count, columns, rng))
    return normals / np.sqrt((normals**2).mean(axis=0))


def grid_quantiles(grid: Floats, log_density: Floats, shares: Floats) -> Floats:
    """Quantiles of the distribution with this unnormalised log density on a rising grid."""
    density = np.exp(log_density - log_density.max()) + 1e-300
    mass = np.concatenate([[0], np.cumsum((density[1:] + density[:-1]) * np.diff(grid))])
    return np.interp(shares * mass[-1], mass, grid)


def draw_normal_priors(
    training: Training,
    fit: GaussianMixture,
    diagonal: bool,
    follows: int,
    count: int,
    rng: np.random.Generator,
) -> list[Prior]:
    """`count` priors from the posterior around the REML `fit`."""
    units, used, d = training.refit_sample.rows(0, _EXACT_UNITS), training.census.used, training.d
    axes = _principal_axes(units, fit, training, diagonal)
    information = axes.precision.T @ axes.precision * used / len(units) + 1e-12
    exact = len(units) >= used
    if exact:
        variances, slopes = _on_grids(training, units, fit, axes, follows, count, rng)
    else:
        se = np.sqrt(2 / np.diag(information))
        below = ndtr(-axes.variances / se)
        variances = axes.variances + se * ndtri(below + (1 - below) * stratified(count, d, rng))
        slopes = np.full(count, fit.slope)

    roots = np.sqrt(np.maximum(variances, 0))
    triangles = roots[:, :, None] * np.eye(d)
    if not diagonal and d > 1:
        # Λ_jk = L_jk L_kk has variance 1 / information; the second term bounds the tilt near 0.
        tilt_sd = (information * roots[:, None, :] ** 2 + d * np.sqrt(information)) ** -0.5
        triangles += np.tril(balanced_normals(count, d * d, rng).reshape(-1, d, d), -1) * tilt_sd
    factors = axes.frame @ triangles
    priors = Priors(np.zeros(count, int), factors @ factors.mT, slopes)

    coefs = np.repeat(fit.coef[None], count, axis=0)
    if training.goal.toward != "fixed":
        source = InMemory(units) if exact else training.source
        criterion = Criterion("reml", follows, training, source, used)
        at = priors if exact else Priors(np.zeros(1, int), fit.cov, np.array([fit.slope]))
        profile = criterion.profile(at)
        normals = balanced_normals(count, fit.coef.size, rng)[:, :, None]
        errors = np.linalg.solve(np.linalg.cholesky(profile.information).mT, normals)
        coefs = profile.coef + errors.reshape(coefs.shape)
    return list(map(GaussianMixture.normal, coefs, priors.slope, priors.cov))


def _principal_axes(
    units: Units, fit: GaussianMixture, training: Training, diagonal: bool
) -> _Axes:
    root = training.noise_root(diagonal)
    if diagonal:
        frame, variances = root, np.diag(fit.cov[0]) / np.diag(training.noise)
    else:
        whiten = np.linalg.inv(root)
        # The nudge settles the axes of equal variances, such as several zeros.
        nudge = np.diag(np.linspace(1e-4, 0, units.d)) * (units.d > 1)
        axes = np.linalg.eigh(whiten @ fit.cov[0] @ whiten.T + nudge)[1][:, ::-1]
        axes = axes * np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(units.d)])
        frame, back = root @ axes, axes.T @ whiten
        variances = np.maximum(np.diag(back @ fit.cov[0] @ back.T), 0)
    along, spread = fit.precisions(units) @ frame, units.spread(fit.slope)
    residual = np.where(units.seen, units.y - units.centre(fit.coef), 0)
    precision = spread * (along * frame).sum(axis=1)
    return _Axes(
        frame, variances, precision, spread * np.einsum("nja,nj->na", along, residual), spread
    )


def _on_grids(
    training: Training,
    units: Units,
    fit: GaussianMixture,
    axes: _Axes,
    follows: int,
    count: int,
    rng: np.random.Generator,
) -> tuple[Floats, Floats]:
    """Draws of each axis's variance (count, d) and of the slope (count,)."""
    slopes = np.array([fit.slope])
    if follows:
        signal = ((axes.precision * axes.variances) ** 2).sum(axis=1)
        follow = units.follow[:, 0]
        follow = follow - signal @ follow / (signal.sum() + 1e-12)
        sd = (signal @ follow**2 / 2 + SLOPE_SD**-2) ** -0.5
        slopes = fit.slope + sd * np.linspace(-3, 3, _SLOPE_GRID)
    grids = [
        _axis_posterior(training, units, axes, axis, follows, slopes) for axis in range(units.d)
    ]

    # Each axis's criterion holds the slope's prior, which must count only once.
    evidence = (units.d - 1) * (slopes / SLOPE_SD) ** 2 / 2
    for grid, log_density in grids:
        peak = log_density.max(axis=1, keepdims=True)
        evidence += peak[:, 0] + np.log(np.trapezoid(np.exp(log_density - peak), grid))
    shares = stratified(count, units.d + 1, rng)
    mass = np.cumsum(np.exp(evidence - evidence.max()))
    picks = np.searchsorted(mass, shares[:, -1] * mass[-1])
    variances = np.empty((count, units.d))
    for pick in np.unique(picks):
        chosen = picks == pick
        for axis, (grid, log_density) in enumerate(grids):
            variances[chosen, axis] = grid_quantiles(grid, log_density[pick], shares[chosen, axis])
    return variances, slopes[picks]


def _axis_posterior(
    training: Training, units: Units, axes: _Axes, axis: int, follows: int, slopes: Floats
) -> tuple[Floats, Floats]:
    """A grid of one axis's variance, and its log posterior at each slope."""
    informed = axes.precision[:, axis] > 1e-12 * axes.precision[:, axis].max()
    precision, fitted = axes.precision[informed, axis], axes.variances[axis]
    noise = np.maximum(1 / precision - fitted, 1e-12 * fitted)
    projected = Units.of(
        (axes.pull[informed, axis] / precision)[:, None],
        np.sqrt(noise[:, None] * axes.spread[informed]),
        x=units.x[informed],
        follow=units.follow[informed],
    )
    toward = "fixed" if training.goal.toward == "fixed" else "mean"
    goal = replace(training.goal, loss=np.eye(1), centre=np.zeros(1), toward=toward)
    line = Training(InMemory(projected), Census.of(projected), goal)
    criterion = Criterion("reml", follows, line, line.source, len(projected))

    typical, se = np.median(noise), np.sqrt(2 / (precision @ precision))
    spare = len(projected) - criterion.restricted * criterion.start.size
    top = (fitted + typical) * min(10 ** (12 / max(spare, 1)), 1e4) + 12 * se
    grid = fitted + se * np.sinh(np.linspace(np.arcsinh(-fitted / se), np.arcsinh(top / se), _GRID))
    grid = np.maximum(grid, 0)
    covs, at = np.tile(grid, len(slopes))[:, None, None], slopes.repeat(_GRID)
    value = criterion.profile(Priors(np.zeros(len(at), int), covs, at)).value.reshape(-1, _GRID)
    # Flat in the marginal sd; with very few units, steep enough to keep the posterior proper.
    decay = 0.5 if spare >= 4 else 1.5
    return grid, -0.5 * value * len(projected) - decay * np.log(grid + typical)
