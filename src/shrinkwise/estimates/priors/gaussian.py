"""The prior that the normal, scale-mixture and NPMLE families all produce."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.kernels.posterior import component_posteriors
from shrinkwise.estimates.priors.posterior import Posterior, normalise
from shrinkwise.estimates.priors.prior import LARGEST_CENTRE, AllowedPriors, Prior
from shrinkwise.estimates.priors.proportional import PosteriorParts, fill_posteriors, noise_groups
from shrinkwise.estimates.priors.student.noise import has_heavy_tails
from shrinkwise.estimates.priors.student.update import (
    StudentUpdate,
    likely_errors,
    stated_variances,
)
from shrinkwise.estimates.regressors import WIDE_TERMS
from shrinkwise.estimates.units import Units

LEAST_SHARE = 1e-12  # a component with less is dropped

_SKIPPED_2D, _SKIPPED_3D = np.empty((0, 0)), np.empty((0, 0, 0))
# Two rare, wide components: their sd in sds of the estimates, and their relative weight.
GUARD_WIDTHS, _GUARD_SHARES = np.array([5.0, 1e3]), np.array([1.0, 1e-6])
_ROUNDING = 1e-6  # how far a saved correlation matrix may be from symmetric and semi-definite
_ERROR_STEPS = 2  # of EM for a unit's noise variances; the t's own correction does the rest


class _Components(NamedTuple):
    """The kernel's results under normal noise, with a row for each component."""

    density: Floats
    mean: Floats
    var: Floats
    cross: Floats


@dataclass(frozen=True)
class GaussianMixture(Prior):
    """θ = x'coef + s η, where η is a mixture of normals and s² = exp(slope · follow).

    It updates on normal noise, or on Student's t if the units carry its degrees of freedom.
    """

    kind = "normal-mixture"

    coef: Floats  # (terms, d)
    slope: float
    shares: Floats  # (K,)
    shift: Floats  # (K, d) the components' means
    cov: Floats  # (K, d, d)

    @classmethod
    def normal(cls, coef: Floats, slope: float, cov: Floats) -> GaussianMixture:
        """One component."""
        return cls(coef, float(slope), np.ones(1), np.zeros((1, len(cov))), cov[None].copy())

    @property
    def size(self) -> int:
        return len(self.shares)

    def with_shares(self, shares: Floats) -> GaussianMixture:
        """The same components in other proportions, less those with none."""
        kept = shares > LEAST_SHARE
        shares = shares[kept] / shares[kept].sum()
        return replace(self, shares=shares, shift=self.shift[kept], cov=self.cov[kept])

    def moments(self) -> tuple[Floats, Floats]:
        mean = self.shares @ self.shift
        deviation = self.shift - mean
        cov = np.tensordot(self.shares, self.cov, 1) + deviation.T * self.shares @ deviation
        return np.vstack([self.coef[0] + mean, self.coef[1:]]), cov

    def spread(self, units: Units) -> Floats:
        return units.spread(self.slope)

    def guarded(self, variances: Floats, share: float) -> GaussianMixture:
        shares = np.concatenate([self.shares, share * _GUARD_SHARES])
        mean = self.shares @ self.shift
        return replace(
            self,
            shares=shares / shares.sum(),
            shift=np.vstack([self.shift, mean, mean]),
            cov=np.concatenate([self.cov, GUARD_WIDTHS[:, None, None] ** 2 * np.diag(variances)]),
        )

    def widened(self, variances: Floats) -> GaussianMixture:
        return replace(self, cov=self.cov + np.diag(variances))

    def densities(self, units: Units) -> Floats:
        """(K, n): the log density of each unit under each component."""
        if has_heavy_tails(units):
            normal, update = self._student_update(units, None)
            return normal.density + update.log_ratio()
        density = np.empty((self.size, len(units)))
        self._run(units, density=density)
        return density

    def precisions(self, units: Units) -> Floats:
        """(n, d, d): each unit's (A + Λ)⁻¹ under the last component, 0 for missing outcomes."""
        precisions = np.empty((units.d, units.d, len(units)))
        if noise_groups(units)[0]:  # which fill it unit by unit
            precisions = precisions.reshape(-1, units.d, units.d).transpose(1, 2, 0)
        self._run(units, precisions=precisions)
        return np.ascontiguousarray(precisions.transpose(2, 0, 1))

    def estimate(self, units: Units) -> Floats:
        return self._posterior(units, None, _SKIPPED_3D).expectation

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        return self._posterior(units, loss, np.empty((self.size, units.d, len(units))))

    def saved(self) -> Json:
        return {
            "centre": self.coef,
            "log_variance_slope": self.slope,
            "shares": self.shares,
            "means": self.shift,
            "covariances": self.cov,
        }

    @classmethod
    def restored(cls, saved: Field, allowed: AllowedPriors) -> GaussianMixture:
        shares, d = saved["shares"].shares(), allowed.outcomes
        return cls(
            allowed.centre(saved["centre"]),
            allowed.slope(saved["log_variance_slope"]),
            shares,
            saved["means"].array([len(shares), d], -LARGEST_CENTRE, LARGEST_CENTRE),
            read_covariances(saved["covariances"], (len(shares), d, d)),
        )

    def working_units(self, units: Units) -> Units:
        """Units with normal noise that stand for ones with t noise, near this normal prior."""
        if not len(units):
            return replace(units, statistics={})
        return self._student_update(units, None)[1].working_units()

    def _posterior(self, units: Units, loss: Floats | None, var: Floats) -> Posterior:
        if has_heavy_tails(units):
            return self._student_posterior(units, loss)
        if self.size == 1 and loss is None:
            mean = np.empty((self.size, units.d, len(units)))
            self._run(units, mean=mean, var=var)
            return Posterior(np.broadcast_to(1.0, (1, 1, len(units))), mean, var)
        density, mean, var, cross = self._components(units, loss, var)
        density += np.log(self.shares)[:, None]
        weight, loglik = normalise(density)
        mixed = _mixed_cross(units, loss, weight, mean, cross)
        return Posterior(weight[:, None], mean, var, loglik, mixed)

    def _student_posterior(self, units: Units, loss: Floats | None) -> Posterior:
        """It has a component for each of the prior's, at each node of the noise."""
        normal, update = self._student_update(units, loss)
        node_weight, log_ratio = update.weights()
        weight, loglik = normalise(normal.density + log_ratio + np.log(self.shares)[:, None])
        mean, var = update.moments()
        by_component = np.einsum("jkdn,jkdn->kdn", node_weight, mean)
        cross = _mixed_cross(units, loss, weight, by_component, normal.cross)
        parts = node_weight * weight[:, None], mean, var
        weight, mean, var = (part.reshape(-1, units.d, len(units)) for part in parts)
        return Posterior(weight, mean, var, loglik, cross)

    def _student_update(
        self, units: Units, loss: Floats | None
    ) -> tuple[_Components, StudentUpdate]:
        """Several outcomes inform one another, so each first gets the error that it likely had."""
        if units.d == 1:
            normal, assumed = self._components(units, loss), stated_variances(units)
            return normal, StudentUpdate(units, normal.mean, normal.var, assumed)
        parts, variances = [], []
        for shares in np.eye(self.size):
            alone, likely = self.with_shares(shares), units
            part = alone._components(likely, loss)
            for _ in range(_ERROR_STEPS):
                likely = replace(units, se=likely_errors(units, part.mean[0], part.var[0]))
                part = alone._components(likely, loss)
            parts.append(part)
            variances.append(stated_variances(likely))
        normal = _Components(*map(np.concatenate, zip(*parts, strict=True)))
        return normal, StudentUpdate(units, normal.mean, normal.var, np.array(variances))

    def _components(
        self, units: Units, loss: Floats | None, var: Floats | None = None
    ) -> _Components:
        mean, density = (
            np.empty((self.size, units.d, len(units))),
            np.empty((self.size, len(units))),
        )
        var = np.empty_like(mean) if var is None else var
        off_diagonal = cross = _SKIPPED_2D
        if loss is not None and np.triu(loss, 1).any():
            off_diagonal, cross = loss - np.diag(np.diag(loss)), np.empty_like(density)
        self._run(units, off_diagonal, density, mean, var, cross)
        return _Components(density, mean, var, cross)

    def _run(
        self,
        units: Units,
        loss: Floats = _SKIPPED_2D,
        density: Floats = _SKIPPED_2D,
        mean: Floats = _SKIPPED_3D,
        var: Floats = _SKIPPED_3D,
        cross: Floats = _SKIPPED_2D,
        precisions: Floats = _SKIPPED_3D,
    ) -> None:
        out = PosteriorParts(density, mean, var, cross, precisions)
        groups, left = noise_groups(units)
        if not groups:
            self._run_kernel(units, loss, out)
            return
        centre, spread = units.centre(self.coef), self.spread(units)[:, 0]
        for group in groups:
            own = centre[group.rows], spread[group.rows]
            fill_posteriors(group, *own, (self.shift, self.cov), loss, out)
        if len(left):
            parts = PosteriorParts._make(np.empty((*each.shape[:-1], len(left))) for each in out)
            self._run_kernel(units.take(left), loss, parts)
            for whole, part in zip(out, parts, strict=True):
                if len(whole):
                    whole[..., left] = part

    def _run_kernel(self, units: Units, loss: Floats, out: PosteriorParts) -> None:
        coef, shift, cov = map(np.ascontiguousarray, (self.coef, self.shift, self.cov))
        if len(coef) >= WIDE_TERMS + units.d:  # each outcome's centre stands for all the columns
            units = replace(units, x=np.ascontiguousarray(units.centre(coef)))
            coef = np.eye(units.d + 1, units.d, -1)
        kernel: Callable[..., None] = component_posteriors
        prior = units.centre_variance, coef, float(self.slope), shift, cov
        kernel(*units.kernel_arguments(len(coef)), *prior, loss, *out)


def _mixed_cross(
    units: Units, loss: Floats | None, weight: Floats, mean: Floats, within: Floats
) -> Floats | float:
    """A mixture's `cross`, from that within its components and the scatter of their means."""
    if loss is None or not len(within):
        return 0.0
    deviation = np.where(units.seen.T, mean - (weight[:, None] * mean).sum(axis=0), 0)
    between = (deviation * ((loss - np.diag(np.diag(loss))) @ deviation)).sum(axis=1)
    return (weight * (within + between)).sum(axis=0)


def read_covariances(saved: Field, shape: tuple[int, ...]) -> Floats:
    """Saved matrices (..., d, d) that are symmetric and positive semi-definite."""
    cov = saved.array(shape, -(LARGEST_CENTRE**2), LARGEST_CENTRE**2)
    variances = np.diagonal(cov, axis1=-2, axis2=-1)
    saved.require((variances >= 0).all(), "have no negative variance")
    sd = np.sqrt(np.where(variances > 0, variances, 1))
    corr = cov / sd[..., :, None] / sd[..., None, :]
    is_valid = (np.abs(corr) <= 1 + _ROUNDING).all() and np.allclose(corr, corr.mT, atol=_ROUNDING)
    saved.require(
        is_valid and (np.linalg.eigvalsh(corr) > -_ROUNDING).all(),
        "be symmetric and positive semi-definite",
    )
    return cov
