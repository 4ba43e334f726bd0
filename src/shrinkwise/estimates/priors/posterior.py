"""Posteriors of a block of units, as mixtures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Floats

_LEAST_LOG_WEIGHT = -200  # keeps weights from becoming subnormal numbers, which are slow


@dataclass(frozen=True)
class Posterior:
    """Each outcome's marginal posterior: components by outcomes by units, (K, d, n).

    The components' shape, such as normal or beta, belongs to the likelihood's `Scale`.
    """

    weight: Floats  # (K, 1, n) if the outcomes share their weights
    mean: Floats
    var: Floats
    loglik: Floats | float = 0.0  # (n,) the log density of each unit's data
    cross: Floats | float = 0.0  # (n,) the part of tr(Q · covariance) off the diagonal

    @classmethod
    def mix(cls, parts: Sequence[Posterior], shares: Sequence[float]) -> Posterior:
        """The posterior that is `parts[k]` with probability `shares[k]`."""
        width = max(part.weight.shape[1] for part in parts)
        weights = [
            np.broadcast_to(share * part.weight, part.mean[:, :width].shape)
            for part, share in zip(parts, shares, strict=True)
        ]
        means, variances = [part.mean for part in parts], [part.var for part in parts]
        return cls(np.concatenate(weights), np.concatenate(means), np.concatenate(variances))

    def outcome(self, at: int) -> Posterior:
        """One outcome's marginal."""
        weight = self.weight[:, [at if self.weight.shape[1] > 1 else 0]]
        return Posterior(weight, self.mean[:, [at]], self.var[:, [at]])

    def flattened(self) -> tuple[Floats, Floats, Floats]:
        """The weights, means and variances as kernels take them: C-ordered, (K, d · n)."""
        parts = np.broadcast_arrays(self.weight, self.mean, self.var)
        weight, mean, var = (np.ascontiguousarray(part).reshape(len(part), -1) for part in parts)
        return weight, mean, var

    def average(self, values: Floats) -> Floats:
        """(d, n): the mean over components of `values`."""
        if len(values) == 1:
            return values[0]
        return np.einsum("kdn,kdn->dn", self.weight, values)

    @cached_property
    def expectation(self) -> Floats:
        """(d, n)."""
        return self.average(self.mean)

    @cached_property
    def variance(self) -> Floats:
        """(d, n)."""
        return self.average(self.var + (self.mean - self.expectation) ** 2)


def normalise(log_weight: Floats) -> tuple[Floats, Floats]:
    """Weights that sum to 1 down the first axis, made in place, and the log of their old sum."""
    peak = log_weight.max(axis=0)
    log_weight -= peak
    weight = np.exp(np.maximum(log_weight, _LEAST_LOG_WEIGHT, out=log_weight), out=log_weight)
    total = weight.sum(axis=0)
    weight /= total
    return weight, peak + np.log(total)
