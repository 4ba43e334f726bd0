"""Published formulas, written densely and without shrinkwise, to stand in for R packages.

`benchmarks/reference.py` checks each against the package's own results on public data.
"""

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import brentq, linprog, minimize
from scipy.special import ndtr


def given_prior(y, cov, prior, method):
    """The deviance of a prior covariance, the centre, and each unit's best linear prediction.

    `y` is (n, d) with NaN for a missing outcome, and `cov` is (n, d, d).
    """
    n, d = y.shape
    seen = ~np.isnan(y).ravel()
    values, design = y.ravel()[seen], np.tile(np.eye(d), (n, 1))[seen]
    between = np.kron(np.eye(n), prior)
    precision = np.linalg.inv((block_diag(*cov) + between)[np.ix_(seen, seen)])
    information = design.T @ precision @ design
    centre = np.linalg.solve(information, design.T @ precision @ values)
    residual = values - design @ centre
    deviance = residual @ precision @ residual - np.linalg.slogdet(precision)[1]
    if method == "reml":
        deviance += np.linalg.slogdet(information)[1]
    return deviance, centre, centre + (between[:, seen] @ (precision @ residual)).reshape(n, d)


def multivariate_meta_analysis(y, cov, method):
    """As `mixmeta` and its `blup`: the centre, the prior covariance and each unit's prediction."""
    d = y.shape[1]

    def prior_of(entries):
        factor = np.zeros((d, d))
        factor[np.tril_indices(d)] = entries
        return factor @ factor.T

    def deviance(entries):
        return given_prior(y, cov, prior_of(entries), method)[0]

    start = np.diag(np.nanstd(y, axis=0) / 2)[np.tril_indices(d)]
    prior = prior_of(minimize(deviance, start, jac="3-point", tol=1e-7).x)
    _, centre, blup = given_prior(y, cov, prior, method)
    return centre, prior, blup


def fay_herriot_mse(y, variance, design, method):
    """As `sae::mseFH`: Prasad and Rao's g1 + g2 + 2 g3, with Datta and Lahiri's term for ML."""

    def parts(tau2):
        precision = np.diag(1 / (tau2 + variance))
        coef_cov = np.linalg.inv(design.T @ precision @ design)
        return precision, coef_cov, precision - precision @ design @ coef_cov @ design.T @ precision

    def score(tau2):
        precision, _, projection = parts(tau2)
        expected = np.trace(projection if method == "reml" else precision)
        return y @ projection @ projection @ y - expected

    tau2 = brentq(score, 0, 10 * y.var(), xtol=1e-14)
    precision, coef_cov, _ = parts(tau2)
    shrinkage, information = variance / (tau2 + variance), np.trace(precision @ precision)
    g1 = variance * (1 - shrinkage)
    g2 = shrinkage**2 * np.diag(design @ coef_cov @ design.T)
    g3 = shrinkage**2 * 2 / information / (tau2 + variance)
    if method == "reml":
        return g1 + g2 + 2 * g3
    bias = -np.trace(coef_cov @ design.T @ precision @ precision @ design) / information
    return g1 + g2 + 2 * g3 - bias * shrinkage**2


def critical_value(m2, kappa, alpha):
    """As `ebci::cva`, with the worst law of the bias found by a linear program on a grid."""

    def worst_law(bias, chi):
        noncoverage = ndtr(-chi - bias) + ndtr(-chi + bias)
        square = bias**2 / m2
        limit = {"A_ub": [square**2], "b_ub": [kappa]} if np.isfinite(kappa) else {}
        found = linprog(-noncoverage, A_eq=[np.ones_like(bias), square], b_eq=[1, 1], **limit)
        return -found.fun, bias[found.x > 0]

    def excess(chi):
        grid, step = np.linspace(0, max(chi, np.sqrt(m2)) + 8, 200, retstep=True)
        atoms = worst_law(np.r_[grid, np.sqrt(m2)], chi)[1]
        finer = abs(atoms[:, None] + np.linspace(-2 * step, 2 * step, 201)).ravel()
        return worst_law(np.r_[grid, np.sqrt(m2), finer], chi)[0] - alpha

    return brentq(excess, 1, np.sqrt((1 + m2) / alpha), xtol=1e-7)


def robust_moments(residual, se, weight):
    """As `ebci::ebci`: μ₂ and κ of the truth, with the posterior-mean truncation."""
    weight = weight / weight.sum()
    second = weight @ (residual**2 - se**2)
    fourth = weight @ (residual**4 - 6 * se**2 * residual**2 + 3 * se**4)
    mu2 = max(second, 2 * (weight**2 @ se**4) / (weight @ se**2))
    return mu2, max(fourth / mu2**2, 1 + 32 * (weight**2 @ se**8) / (mu2**2 * (weight @ se**4)))


def robust_half_length(own_weight, se, mu2, kappa, alpha):
    """As `ebci::ebci`, for one estimate that puts `own_weight` on the unit's own value."""
    m2 = (1 / own_weight - 1) ** 2 * mu2 / se**2
    return critical_value(m2, kappa, alpha) * own_weight * se
