"""Sums over units for the likelihood and SURE of a normal prior, at many priors at once."""

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, carve, fill, total


@lean_kernel
def criterion_sums(
    y: Floats, se: Floats, corr: Floats, x: Floats, follow: Floats,
    known: tuple[int, ...], memory: Floats,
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
    d, spare = len(known) or y.shape[1], memory[0]
    sure = len(loss) > 0
    work, square = carve(memory, 1, (9, d)), carve(memory, 1 + 9 * d, (6, d, d))
    design = carve(memory, 1 + 9 * d + 6 * d * d, (coef.shape[1],))
    values, errors, residual, u, pivots, row = work[0], work[1], work[2], work[3], work[4], work[5]
    noise, precision = square[0], square[1]
    exposure, inner, lost = square[2], square[3], square[4]
    curve, pull = (square[5], work[6]) if sure else (precision, u)
    fixed_part = fill(0.0)

    for k in range(len(cov)):
        for start in range(0, len(y), WIDTH):
            changed = lanes.load(y, se, corr, x, start, spare, values, errors, noise, design)
            weight = lanes.load_weight(weights, start, weighting[k], spare)
            spread = lanes.load_spread(follow, start, slope[k], spare)
            if changed or slope[k]:
                lanes.invert_marginal(cov[k], spread, noise, errors, precision, pivots, row)
                if sure:
                    _expose(noise, loss, exposure, row)
                    fixed_part = _sure_curve(precision, exposure, divergence, inner, curve, row)
                else:
                    fixed_part = lanes.log_product(pivots)
            if len(coef_cov) and (changed or slope[k] or len(design) > 1):
                _centre_covariance(design, coef_cov[k], inner)
                lanes.sandwich(precision, inner, lost, row)

            for a in range(d):
                residual[a] = values[a] - lanes.predict(design, coef[k], a)
            lanes.apply(precision, residual, u)
            if sure:
                lanes.apply(exposure, u, residual)
                lanes.apply(precision, residual, pull)
            value[k] += total(weight * (fixed_part + lanes.dot(u, residual)))

            if len(score):
                lanes.add_normal_equations(curve, pull, design, weight, information[k], score[k])
            weight *= spread * (2.0 if sure else 1.0)
            for moment in range(gradient.shape[1]):
                if moment:
                    weight *= lanes.column(follow, start, 0, 0.0, spare)
                for a in range(d):
                    for b in range(a + 1):
                        entry = curve[a, b] - 0.5 * (pull[a] * u[b] + u[a] * pull[b])
                        entry = entry - lost[a, b] if len(coef_cov) else entry
                        gradient[k, moment, a, b] += total(weight * entry)


@helper
def _expose(noise: Lanes, loss: Floats, out: Lanes, row: Lanes) -> None:
    """out = A Q A."""
    for a in range(len(out)):
        for b in range(len(out)):
            row[b] = lanes.combine(loss[b], noise[a])
        for b in range(a + 1):
            out[a, b] = out[b, a] = lanes.dot(noise[b], row)


@helper
def _sure_curve(
    precision: Lanes, exposure: Lanes, divergence: Floats, scaled: Lanes, out: Lanes, row: Lanes
) -> Lanes:
    """Set out = W Z W and return −2 tr(WZ), both with Z scaled by `divergence`."""
    trace = fill(0.0)
    for a in range(len(out)):
        for b in range(len(out)):
            scaled[a, b] = exposure[a, b] * divergence[a, b]
            trace += precision[a, b] * scaled[a, b]
    lanes.sandwich(precision, scaled, out, row)
    return -2.0 * trace


@helper
def _centre_covariance(design: Lanes, coef_cov: Floats, out: Lanes) -> None:
    d = len(out)
    for a in range(d):
        for b in range(a + 1):
            entry = fill(0.0)
            for j in range(len(design)):
                part = fill(0.0)
                for k in range(len(design)):
                    part += coef_cov[j * d + a, k * d + b] * design[k]
                entry += part * design[j]
            out[a, b] = out[b, a] = entry
