"""The prior that the normal, scale-mixture and NPMLE families all produce."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.estimates.kernels.posterior import component_posteriors
from shrinkwise.estimates.posterior import Posterior, normalise
from shrinkwise.estimates.priors.family import Prior
from shrinkwise.estimates.units import Units

_NONE_2D, _NONE_3D = np.empty((0, 0)), np.empty((0, 0, 0))
# Two rare, wide components: their sd in sds of the estimates, and their relative weight.
_GUARD_WIDTHS, _GUARD_SHARES = np.array([5.0, 1e3]), np.array([1.0, 1e-6])


@dataclass(frozen=True)
class GaussianMixture(Prior):
    """θ = x'coef + s η, where η is a mixture of normals and s² = exp(slope · follow)."""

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
        kept = shares > 1e-12
        shares = shares[kept] / shares[kept].sum()
        return replace(self, shares=shares, shift=self.shift[kept], cov=self.cov[kept])

    def moments(self) -> tuple[Floats, Floats]:
        middle = self.shares @ self.shift
        apart = self.shift - middle
        cov = np.tensordot(self.shares, self.cov, 1) + apart.T * self.shares @ apart
        return np.vstack([self.coef[0] + middle, self.coef[1:]]), cov

    def check(self, outcomes: int, terms: int, follows: bool) -> None:
        shapes = self.coef.shape[1:], self.shift.shape, self.cov.shape
        wanted = (outcomes,), (self.size, outcomes), (self.size, outcomes, outcomes)
        if shapes != wanted or not 0 < len(self.coef) <= terms or (self.slope and not follows):
            raise ValueError("a prior's arrays do not fit together")

    def guarded(self, variances: Floats, share: float) -> GaussianMixture:
        shares = np.concatenate([self.shares, share * _GUARD_SHARES])
        middle = self.shares @ self.shift
        return replace(
            self,
            shares=shares / shares.sum(),
            shift=np.vstack([self.shift, middle, middle]),
            cov=np.concatenate([self.cov, _GUARD_WIDTHS[:, None, None] ** 2 * np.diag(variances)]),
        )

    def blurred(self, variances: Floats) -> GaussianMixture:
        return replace(self, cov=self.cov + np.diag(variances))

    def densities(self, units: Units) -> Floats:
        """(K, n): the log density of each unit under each component."""
        density = np.empty((self.size, len(units)))
        self._run(units, density=density)
        return density

    def precisions(self, units: Units) -> Floats:
        """(n, d, d): each unit's (A + Λ)⁻¹ under the last component, 0 for missing outcomes."""
        precisions = np.empty((units.d, units.d, len(units)))
        self._run(units, precisions=precisions)
        return np.ascontiguousarray(precisions.transpose(2, 0, 1))

    def estimate(self, units: Units) -> Floats:
        return self._posterior(units, None, _NONE_3D).expectation

    def posterior(self, units: Units, loss: Floats | None = None) -> Posterior:
        return self._posterior(units, loss, np.empty((self.size, units.d, len(units))))

    def _posterior(self, units: Units, loss: Floats | None, var: Floats) -> Posterior:
        mean = np.empty((self.size, units.d, len(units)))
        if self.size == 1 and loss is None:
            self._run(units, mean=mean, var=var)
            return Posterior(np.broadcast_to(1.0, (1, 1, len(units))), mean, var)
        density, cross = np.empty((self.size, len(units))), _NONE_2D
        off_diagonal = _NONE_2D if loss is None else loss - np.diag(np.diag(loss))
        if off_diagonal.any():
            cross = np.empty_like(density)
        self._run(units, off_diagonal if len(cross) else _NONE_2D, density, mean, var, cross)
        density += np.log(self.shares)[:, None]
        weight, loglik = normalise(density)
        posterior = Posterior(weight[:, None], mean, var, loglik)
        if not len(cross):
            return posterior
        apart = (mean - posterior.expectation) * units.seen.T
        cross += (apart * (off_diagonal @ apart)).sum(axis=1)
        return replace(posterior, cross=(weight * cross).sum(axis=0))

    def _run(
        self,
        units: Units,
        loss: Floats = _NONE_2D,
        density: Floats = _NONE_2D,
        mean: Floats = _NONE_3D,
        var: Floats = _NONE_3D,
        cross: Floats = _NONE_2D,
        precisions: Floats = _NONE_3D,
    ) -> None:
        coef, shift, cov = map(np.ascontiguousarray, (self.coef, self.shift, self.cov))
        kernel: Callable[..., None] = component_posteriors
        prior, outputs = (
            (coef, float(self.slope), shift, cov),
            (density, mean, var, cross, precisions),
        )
        kernel(*units.kernel_arguments(len(coef)), *prior, loss, *outputs)
