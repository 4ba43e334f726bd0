"""The source's simulated design: its data, each estimator's loss, and the asymptotic limit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.results.regression import regress
from shrinkwise.theory import risk

# The source's design, with the choices that it leaves open settled as the manual says.
_MAIN_COEFFICIENTS = (2, 1.5, 1, 0.6)  # repeated, if there are more main terms
_BERNOULLI_CHANCE = 0.45
_BERNOULLI_SCALES = np.array([1, 2])  # of the Bernoulli variables added to the first two columns
_INTERVALS = 7  # of the spline in t
_SPLINE_COLUMNS = _INTERVALS + 3  # of a cubic spline, the intercept among them


class PartiallyLinearDesign(NamedTuple):
    """y = Xβ + sin(4πt) + ε, with `distance` (the source's Δ*) as the first doubtful β."""

    size: int
    main: int
    doubtful: int
    distance: float
    estimators: Sequence[str]  # a tuple, so that the design can be a key

    @property
    def residual_df(self) -> int:
        """The full model's residual degrees of freedom."""
        return self.size - self.main - self.doubtful - _SPLINE_COLUMNS

    @property
    def coefficients(self) -> Floats:
        """The true β, main terms first."""
        others = np.zeros(self.doubtful - 1)
        return np.concatenate([np.resize(_MAIN_COEFFICIENTS, self.main), [self.distance], others])

    def draw(self, rng: np.random.Generator) -> tuple[Floats, Floats, Floats]:
        """One data set: X, t and y."""
        shared = rng.normal(size=(self.size, 1))
        x = rng.normal(size=(self.size, self.main + self.doubtful)) ** 2 + shared
        is_success = rng.random((self.size, 2)) < _BERNOULLI_CHANCE
        x[:, :2] += np.where(is_success, _BERNOULLI_SCALES, 0)
        t = (np.arange(self.size) + 0.5) / self.size
        return x, t, x @ self.coefficients + np.sin(4 * np.pi * t) + rng.normal(size=self.size)

    def losses(self, rng: np.random.Generator) -> Floats:
        """Draw a data set, and return each estimator's squared error in the main coefficients."""
        x, t, y = self.draw(rng)
        names = [f"x{number}" for number in range(1, x.shape[1] + 1)]
        main_names = names[: self.main]
        fit = regress(
            f"y ~ {' + '.join(names)} + s(t, intervals={_INTERVALS})",
            {"y": y, "t": t, **dict(zip(names, x.T, strict=True))},
            sub=main_names,
        )
        estimates = fit.coefficients(self.estimators).loc[main_names].to_numpy()
        return np.sum((estimates - self.coefficients[: self.main, None]) ** 2, axis=0)

    def asymptotic_risk(self, estimator: str) -> float:
        """The limit of n times the mean loss, with √n β₂ held at this design's value."""
        # The spline removes only X's mean. A squared normal has variance 2, the shared one 1.
        gram = 2 * np.eye(self.main + self.doubtful) + 1
        gram[:2, :2] += np.diag(_BERNOULLI_SCALES**2 * _BERNOULLI_CHANCE * (1 - _BERNOULLI_CHANCE))
        return risk(estimator, gram, np.sqrt(self.size) * self.coefficients[self.main :])
