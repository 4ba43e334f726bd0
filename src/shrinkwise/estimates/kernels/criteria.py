"""Sums over units for the likelihood and SURE of a normal prior, at many priors at once."""

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.estimates.kernels import lanes
from shrinkwise.estimates.kernels.simd import WIDTH, Lanes, fill, total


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

                      value                information M    score v    gradient in Λ
        likelihood    log|A + Λ| + r'u     W                u          M − uu'
        SURE          u'Zu − 2 tr(WZ)      W Z W            W Z u      2M − vu' − uv'

    A non-empty `loss` selects SURE, whose trace term is scaled by `divergence`. A non-empty
    `coef_cov` adds REML's part of the gradient. `information` and `score` are the normal
    equations of the centre. `gradient[:, 1]` weights each unit by its `follow`. Empty outputs
    are skipped.
    """
    d = len(known) if len(known) > 0 else y.shape[1]
    spare, vectors, matrices, design = lanes.divide(memory, d, coef.shape[1])
    values, errors, residual, u, pivots, row, sure_score = vectors[:7]
    noise, precision, noise_loss, inner, reml_part, sure_information = matrices
    sure, reml = len(loss) > 0, len(coef_cov) > 0
    unit_information, unit_score = (sure_information, sure_score) if sure else (precision, u)
    value_without_residual = fill(0.0)

    for k in range(len(cov)):
        for start in range(0, len(y), WIDTH):
            new_noise = lanes.load(y, se, corr, x, start, spare, values, errors, noise, design)
            weight = lanes.load_weight(weights, start, weighting[k], spare)
            spread = lanes.load_spread(follow, start, slope[k], spare)
            new_marginal = new_noise or slope[k] != 0
            if new_marginal:
                lanes.invert_marginal(cov[k], spread, noise, errors, precision, pivots, row)
                if sure:
                    _noise_loss(noise, loss, noise_loss, row)
                    value_without_residual = _sure_information(
                        precision, noise_loss, divergence, inner, unit_information, row
                    )
                else:
                    value_without_residual = lanes.log_product(pivots)
            if reml and (new_marginal or len(design) > 1):
                _centre_covariance(design, coef_cov[k], inner)
                lanes.sandwich(precision, inner, reml_part, row)

            for a in range(d):
                residual[a] = values[a] - lanes.predict(design, coef[k], a)
            lanes.apply(precision, residual, u)
            if sure:  # Z u takes the place of r, in the value and in the score
                lanes.apply(noise_loss, u, residual)
                lanes.apply(precision, residual, unit_score)
            value[k] += total(weight * (value_without_residual + lanes.dot(u, residual)))

            if len(score) > 0:
                lanes.add_normal_equations(
                    unit_information, unit_score, design, weight, information[k], score[k]
                )
            weight *= spread * (2.0 if sure else 1.0)
            for follow_power in range(gradient.shape[1]):
                if follow_power > 0:
                    weight *= lanes.column(follow, start, 0, 0.0, spare)
                for a in range(d):
                    for b in range(a + 1):
                        outer = unit_score[a] * u[b] + u[a] * unit_score[b]
                        entry = unit_information[a, b] - 0.5 * outer
                        if reml:
                            entry -= reml_part[a, b]
                        gradient[k, follow_power, a, b] += total(weight * entry)


@helper
def _noise_loss(noise: Lanes, loss: Floats, out: Lanes, row: Lanes) -> None:
    """out = Z = A Q A."""
    for a in range(len(out)):
        for b in range(len(out)):
            row[b] = lanes.combine(loss[b], noise[a])
        for b in range(a + 1):
            out[a, b] = out[b, a] = lanes.dot(noise[b], row)


@helper
def _sure_information(
    precision: Lanes, noise_loss: Lanes, divergence: Floats, scaled: Lanes, out: Lanes, row: Lanes
) -> Lanes:
    """Set out = W Z W and return −2 tr(WZ), both with Z scaled by `divergence`."""
    trace = fill(0.0)
    for a in range(len(out)):
        for b in range(len(out)):
            scaled[a, b] = noise_loss[a, b] * divergence[a, b]
            trace += precision[a, b] * scaled[a, b]
    lanes.sandwich(precision, scaled, out, row)
    return -2.0 * trace


@helper
def _centre_covariance(design: Lanes, coef_cov: Floats, out: Lanes) -> None:
    """out = X · coef_cov · X', the covariance of each unit's fitted centre."""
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
