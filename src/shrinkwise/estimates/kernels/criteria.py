"""Sums over units for the likelihood and SURE of a normal prior, at many priors at once."""

import numpy as np

from shrinkwise.arrays import Floats, Ints
from shrinkwise.estimates.kernels import lanes
from shrinkwise.jit import kernel


@kernel
def criterion_sums(
    y: Floats, se: Floats, corr: Floats, x: Floats, follow: Floats, width: int,
    weights: Floats, weighting: Ints, cov: Floats, slope: Floats, coef: Floats,
    loss: Floats, divergence: Floats, coef_cov: Floats,
    value: Floats, information: Floats, score: Floats, gradient: Floats,
) -> None:  # fmt: skip
    """Add this block's sums, for each prior (`cov`, `slope`, `coef`) under its `weighting`.

    With W = (A + Λ)⁻¹, u = W r and Z = A Q A, a unit contributes

                      value                  curve M    pull v    gradient in Λ
        likelihood    log|A + Λ| + r'u       W          u         M − uu'
        SURE          u'Zu − 2 tr(WZ)        W Z W      W Z u     2M − vu' − uv'

    A non-empty `loss` selects SURE, whose trace term is scaled by `divergence`. A non-empty
    `coef_cov` adds REML's part of the gradient. `information` and `score` are the normal
    equations of the centre. `gradient[:, 1]` weights each unit by its `follow`. Empty outputs
    are skipped.
    """
    d, p, sure = y.shape[1], coef.shape[1], len(loss) > 0
    matrices, vectors = np.empty((6, d, d, width)), np.empty((6, d, width))
    noise, precision, exposure, scaled, inner = (
        matrices[0], matrices[1], matrices[2], matrices[3], matrices[4],
    )  # fmt: skip
    seen, values, residual, u, scratch = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    curve, pull = (matrices[5], vectors[5]) if sure else (precision, u)
    design, numbers = np.empty((p, width)), np.empty((4, width))
    spread, weight, term, work = numbers[0], numbers[1], numbers[2], numbers[3]

    for start in range(0, len(y), width):
        n = min(width, len(y) - start)
        lanes.load(y, se, corr, x, start, n, seen, values, noise, design)
        if sure:
            for a in range(d):
                for b in range(d):
                    for i in range(n):
                        inner[a, b, i] = loss[a, b]
            lanes.sandwich(noise, inner, n, exposure, scratch)
            for a in range(d):
                for b in range(d):
                    for i in range(n):
                        scaled[a, b, i] = exposure[a, b, i] * divergence[a, b]

        for k in range(len(cov)):
            lanes.load_weight(weights, weighting[k], start, n, weight)
            lanes.load_spread(follow, slope[k], start, n, spread)
            logdet = term[: 0 if sure else n]
            lanes.invert_marginal(cov[k], spread, noise, seen, n, precision, logdet, scratch)
            lanes.predict(design, coef[k], n, residual)
            for a in range(d):
                for i in range(n):
                    residual[a, i] = values[a, i] - residual[a, i]
            lanes.apply(precision, residual, n, u)
            if sure:
                lanes.apply(exposure, u, n, residual)
                lanes.apply(precision, residual, n, pull)
                lanes.sandwich(precision, scaled, n, curve, scratch)
            total = 0.0 if sure else lanes.dot(weight, term, n)
            for a in range(d):
                for i in range(n):
                    total += weight[i] * u[a, i] * residual[a, i]
                for b in range(d if sure else 0):
                    for i in range(n):
                        total -= 2 * weight[i] * precision[a, b, i] * scaled[a, b, i]
            value[k] += total

            if len(score):
                lanes.add_normal_equations(
                    curve, pull, design, weight, n, information[k], score[k], work
                )
            if not len(gradient):
                continue
            if len(coef_cov):
                _centre_covariance(design, coef_cov[k], n, inner)
                lanes.sandwich(precision, inner, n, scaled, scratch)
                for a in range(d):
                    for b in range(a + 1):
                        for i in range(n):
                            curve[a, b, i] -= scaled[a, b, i]
            for moment in range(gradient.shape[1]):
                for i in range(n):
                    weight[i] *= follow[np.uint64(start + i), 0] if moment else spread[i]
                for a in range(d):
                    for b in range(a + 1):
                        total = 0.0
                        for i in range(n):
                            outer = pull[a, i] * u[b, i] + u[a, i] * pull[b, i]
                            total += weight[i] * (curve[a, b, i] - 0.5 * outer)
                        gradient[k, moment, a, b] += 2 * total if sure else total


@kernel
def _centre_covariance(design: Floats, coef_cov: Floats, n: int, out: Floats) -> None:
    d, p = len(out), len(design)
    for a in range(d):
        for b in range(d):
            for i in range(n):
                out[a, b, i] = 0.0
            for j in range(p):
                for k in range(p):
                    entry = coef_cov[j * d + a, k * d + b]
                    for i in range(n):
                        out[a, b, i] += entry * design[j, i] * design[k, i]
