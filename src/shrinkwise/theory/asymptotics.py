"""The limits of the six estimators' bias and risk. The package's docstring has the notation."""

from __future__ import annotations

from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError, check_choice, check_fraction
from shrinkwise.theory.stein import CHI_SQUARE_TEST, FEWEST_TO_SHRINK, STEIN_TYPES, WeightRule

LossMatrix = ArrayLike | Literal["prediction"] | None

CURVE_POINTS = 81
_RATIO_TOLERANCE = 1e-9  # so that rounding does not fail a design that is on the boundary
_SYMMETRY_TOLERANCE = 1e-8  # of a correlation
# The Poisson counts that are summed lie within this many standard deviations, and a margin for
# small means, of the mean. Beyond them the chances are under 1e-20.
_POISSON_SDS, _POISSON_MARGIN = 10, 30
_COUNTS_PER_SIDE = 500  # a wider Poisson law is smooth enough to sample


class Dominance(NamedTuple):
    """Whether Stein's estimators beat the full model for every ω.

    Attributes
    ----------
    holds : bool
        True if q ≥ 3 and `ratio` is at least `needed`.
    ratio : float
        tr(HS⁻¹) / λ_max(HS⁻¹): how many directions the doubtful terms reach the loss through.
    needed : float
        (q + 2) / 2.
    """

    holds: bool
    ratio: float
    needed: float


def noncentrality(
    gram: ArrayLike, omega: ArrayLike, sigma: float = 1.0, *, restrict: ArrayLike | None = None
) -> float:
    """Δ = ω'Sω / σ², how far the truth is from the sub-model.

    Parameters
    ----------
    gram : (p, p) array
        The limit of X'X / n, doubtful columns last.
    omega : (q,) array
        √n times the doubtful coefficients.
    sigma : float
        The standard deviation of the noise.
    restrict : (q, p) array, optional
        R, if the sub-model is Rβ = r.

    Returns
    -------
    float
    """
    omega = _vector(omega)
    if not 0 < sigma < np.inf:
        raise ShrinkwiseError(f"sigma={sigma!r} must be a positive number.")
    return float(omega @ _Blocks.of(gram, len(omega), restrict).schur @ omega / sigma**2)


def bias(
    estimator: str,
    gram: ArrayLike,
    omega: ArrayLike,
    sigma: float = 1.0,
    *,
    alpha: float = 0.05,
    restrict: ArrayLike | None = None,
) -> Floats:
    """The limit of √n E(β̂₁ − β₁).

    Parameters
    ----------
    estimator : {"full", "sub", "stein", "positive", "pretest", "improved-pretest"}
    gram, omega, sigma, restrict
        As in `noncentrality`.
    alpha : float
        The level of the pretest.

    Returns
    -------
    (p − q,) array, or (p,) with `restrict`
    """
    omega, delta = _vector(omega), noncentrality(gram, omega, sigma, restrict=restrict)
    mean, _ = _weight_moments(estimator, len(omega), 2, delta, alpha)
    return _Blocks.of(gram, len(omega), restrict).alias @ omega * (1 - mean)


def risk(
    estimator: str,
    gram: ArrayLike,
    omega: ArrayLike,
    sigma: float = 1.0,
    *,
    loss: LossMatrix = None,
    alpha: float = 0.05,
    restrict: ArrayLike | None = None,
) -> float:
    """The limit of n E (β̂₁ − β₁)' M (β̂₁ − β₁).

    Parameters
    ----------
    estimator : {"full", "sub", "stein", "positive", "pretest", "improved-pretest"}
    gram, omega, sigma, restrict
        As in `noncentrality`.
    loss : (p − q, p − q) array or "prediction", optional
        M, by default the identity. "prediction" scores all coefficients, with M = `gram`.
        With `restrict`, M is (p, p).
    alpha : float
        The level of the pretest.

    Returns
    -------
    float

    Examples
    --------
    >>> risk("full", np.eye(7), np.zeros(5), loss="prediction")
    7.0
    >>> round(risk("stein", np.eye(7), np.zeros(5), loss="prediction"), 6)
    4.0
    """
    omega, delta = _vector(omega), noncentrality(gram, omega, sigma, restrict=restrict)
    blocks = _Blocks.of(gram, len(omega), restrict)
    base, doubtful_loss = blocks.loss_parts(loss)
    extra_variance = np.trace(np.linalg.solve(blocks.schur, doubtful_loss))
    variance, squared_bias = _risk_factors(estimator, len(omega), delta, alpha)
    return float(
        sigma**2 * (base + extra_variance * variance) + omega @ doubtful_loss @ omega * squared_bias
    )


def dominance(
    gram: ArrayLike, doubtful: int, *, loss: LossMatrix = None, restrict: ArrayLike | None = None
) -> Dominance:
    """Check the sufficient condition for Stein's estimators to dominate the full model.

    Parameters
    ----------
    gram : (p, p) array
        The limit of X'X / n, doubtful columns last.
    doubtful : int
        q, the number of doubtful columns or of restrictions.
    loss, restrict
        As in `risk`.

    Returns
    -------
    Dominance
    """
    blocks = _Blocks.of(gram, doubtful, restrict)
    whitening = np.linalg.inv(np.linalg.cholesky(blocks.schur))
    values = np.linalg.eigvalsh(whitening @ blocks.loss_parts(loss)[1] @ whitening.T)
    ratio = float(values.sum() / values[-1]) if values[-1] > 0 else 0.0
    needed = (doubtful + 2) / 2
    return Dominance(
        doubtful >= FEWEST_TO_SHRINK and ratio >= needed - _RATIO_TOLERANCE, ratio, needed
    )


def risk_curve(
    gram: ArrayLike,
    direction: ArrayLike,
    deltas: ArrayLike | None = None,
    *,
    loss: LossMatrix = None,
    alpha: float = 0.05,
    restrict: ArrayLike | None = None,
) -> pd.DataFrame:
    """Each estimator's risk over the full model's, as the truth leaves the sub-model.

    Parameters
    ----------
    gram : (p, p) array
        The limit of X'X / n, doubtful columns last.
    direction : (q,) array
        The direction in which ω moves. Its length does not matter.
    deltas : array, optional
        Values of the noncentrality Δ. By default 81, from 0 to 4q + 20.
    loss, alpha, restrict
        As in `risk`.

    Returns
    -------
    DataFrame
        Indexed by Δ, with a column for each of the six estimators.
    """
    direction = _vector(direction)
    doubtful, blocks = len(direction), _Blocks.of(gram, len(direction), restrict)
    if deltas is None:
        deltas = np.linspace(0, default_reach(doubtful), CURVE_POINTS)
    deltas = _vector(deltas)
    if not direction.any() or (deltas < 0).any():
        raise ShrinkwiseError("The direction must not be zero, and no Δ may be negative.")
    base, doubtful_loss = blocks.loss_parts(loss)
    extra_variance = np.trace(np.linalg.solve(blocks.schur, doubtful_loss))
    per_delta = (direction @ doubtful_loss @ direction) / (direction @ blocks.schur @ direction)

    def relative(estimator: str, delta: float) -> float:
        variance, squared_bias = _risk_factors(estimator, doubtful, delta, alpha)
        return (base + extra_variance * variance + delta * per_delta * squared_bias) / (
            base + extra_variance
        )

    curves = {name: [relative(name, delta) for delta in deltas] for name in STEIN_TYPES}
    return pd.DataFrame(curves, index=pd.Index(deltas, name="delta"))


def default_reach(doubtful: int) -> int:
    """A Δ by which the pretests have all but returned to the full model."""
    return 4 * doubtful + 20


class _Blocks(NamedTuple):
    covariance: Floats  # of the sub-model's coefficients, over σ²: B₁₁⁻¹
    alias: Floats  # the alias matrix G = B₁₁⁻¹B₁₂: how leaving out β₂ biases β₁
    schur: Floats  # S = B₂₂ − B₂₁G
    free: int  # p − q

    @classmethod
    def of(cls, gram: ArrayLike, doubtful: int, restrict: ArrayLike | None) -> _Blocks:
        gram = np.asarray(gram, dtype=float)
        if gram.ndim != 2 or len(gram) != gram.shape[1] or not 1 <= doubtful <= len(gram):
            raise ShrinkwiseError(
                f"gram has shape {gram.shape} and there are {doubtful} doubtful columns. It must "
                "be square, with at least one doubtful column and those last."
            )
        try:
            root = np.linalg.cholesky(gram)
        except np.linalg.LinAlgError:
            root = np.full_like(gram, np.nan)
        sizes = np.sqrt(abs(gram.diagonal()))
        if not (abs(root @ root.T - gram) <= _SYMMETRY_TOLERANCE * np.outer(sizes, sizes)).all():
            raise ShrinkwiseError("gram must be symmetric and positive definite, like X'X / n.")
        if restrict is not None:
            return cls._restricted(root, np.atleast_2d(np.asarray(restrict, dtype=float)), doubtful)
        main, tail = gram[:-doubtful, :-doubtful], root[-doubtful:, -doubtful:]
        alias = np.linalg.solve(main, gram[:-doubtful, -doubtful:])
        return cls(np.linalg.inv(main), alias, tail @ tail.T, len(main))

    @classmethod
    def _restricted(cls, root: Floats, matrix: Floats, count: int) -> _Blocks:
        """For Rβ = r: S = (R B⁻¹ R')⁻¹ and G = −B⁻¹ R' S, where B = root @ root.T."""
        is_sound = matrix.shape == (count, len(root)) and np.isfinite(matrix).all()
        if not is_sound or np.linalg.matrix_rank(matrix) < count:
            raise ShrinkwiseError(
                f"restrict= has shape {matrix.shape}. It needs {count} independent rows of "
                f"{len(root)} finite numbers, one for each column of gram."
            )
        whitening = np.linalg.inv(root)
        whitened = whitening @ matrix.T
        schur, crosses = np.linalg.inv(whitened.T @ whitened), whitening.T @ whitened
        covariance = whitening.T @ whitening - crosses @ schur @ crosses.T
        return cls(covariance, -crosses @ schur, schur, len(root) - count)

    def loss_parts(self, loss: LossMatrix) -> tuple[float, Floats]:
        """The sub-model's risk when it is true, over σ², and the loss H that falls on β₂."""
        if isinstance(loss, str):
            check_choice("loss", loss, ["prediction"])
            return float(self.free), self.schur
        count = len(self.covariance)
        matrix = np.eye(count) if loss is None else np.asarray(loss, dtype=float)
        if matrix.shape != self.covariance.shape or not matrix.size:
            raise ShrinkwiseError(
                f"The loss has shape {matrix.shape}, but there are {count} main "
                "columns. Give a square matrix for at least one, or loss='prediction'."
            )
        return float(np.trace(self.covariance @ matrix)), self.alias.T @ matrix @ self.alias


def _vector(values: ArrayLike) -> Floats:
    vector = np.atleast_1d(np.asarray(values, dtype=float))
    if vector.ndim != 1 or not np.isfinite(vector).all():
        raise ShrinkwiseError(f"Expected a flat list of finite numbers, not {values!r}.")
    return vector


def _risk_factors(estimator: str, doubtful: int, delta: float, alpha: float) -> tuple[float, float]:
    """What multiplies the full model's extra variance, and the sub-model's squared bias."""
    mean, mean_square = _weight_moments(estimator, doubtful, 2, delta, alpha)
    return mean_square, 1 - 2 * mean + _weight_moments(estimator, doubtful, 4, delta, alpha)[1]


def _weight_moments(
    estimator: str, doubtful: int, extra_df: int, delta: float, alpha: float
) -> tuple[float, float]:
    """E w and E w² when ψ is noncentral χ², as a Poisson mixture of central ones."""
    from scipy import special

    check_choice("estimator", estimator, STEIN_TYPES)
    check_fraction("alpha", alpha, 0.05)
    constant, threshold = WeightRule(doubtful, CHI_SQUARE_TEST, alpha=alpha).shape(
        STEIN_TYPES[estimator]
    )
    reach = _POISSON_SDS * np.sqrt(delta / 2) + _POISSON_MARGIN
    step = max(reach // _COUNTS_PER_SIDE, 1)
    counts = np.arange(max(np.floor(delta / 2 - reach), 0), delta / 2 + reach, step)
    logs = special.xlogy(counts, delta / 2) - special.gammaln(counts + 1)
    chances, df = special.softmax(logs), doubtful + extra_df + 2 * counts
    above = chances @ special.chdtrc(df, threshold)
    if constant == 0:
        return above, above
    inverse = chances @ (special.chdtrc(df - 2, threshold) / (df - 2))
    inverse_square = chances @ (special.chdtrc(df - 4, threshold) / ((df - 2) * (df - 4)))
    mean = above - constant * inverse
    return mean, mean - constant * inverse + constant**2 * inverse_square
