"""The options that `means`, `rates` and `groups` share, and their checks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from shrinkwise.core.arrays import Floats
from shrinkwise.core.errors import ShrinkwiseError, check_choice, check_fraction, check_whole
from shrinkwise.estimates.fitting.methods import METHODS, Method
from shrinkwise.estimates.priors.goal import Toward
from shrinkwise.estimates.units import Census

_NAMED_CENTRES = {"fitted": Toward.FITTED, "mean": Toward.MEAN}


@dataclass(frozen=True)
class MeansOptions:
    """As the user gave them, in the order of the entry points' keywords."""

    method: str
    toward: str | ArrayLike
    covariates: str | None
    prior_cov: str
    loss: str | ArrayLike
    interval: str
    level: float
    seed: int

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)
        check_choice("prior_cov", self.prior_cov, ("full", "diagonal"))
        check_choice("interval", self.interval, ("posterior", "robust"))
        check_fraction("level", self.level, 0.95)
        if isinstance(self.toward, str):
            check_choice("toward", self.toward, _NAMED_CENTRES)
        if isinstance(self.loss, str):
            check_choice("loss", self.loss, ("scaled", "raw"))
        check_whole("seed", self.seed, 0)
        if not isinstance(self.covariates, str | None):
            raise ShrinkwiseError("covariates= is a formula, such as '~ log(size) + region'.")
        if self.centre is not Toward.FITTED and self.covariates is not None:
            raise ShrinkwiseError("covariates= fits the centre, so leave toward= at 'fitted'.")
        if self.centre is not Toward.FITTED and not self.chosen.has_centre:
            raise ShrinkwiseError(
                f"method={self.method!r} has no centre to set with toward=. "
                "Use method='scale-mixture'."
            )
        if self.is_robust and not self.chosen.is_linear:
            raise ShrinkwiseError(
                f"interval='robust' needs a linear method, not {self.method!r}. "
                "Add method='reml', or keep the posterior intervals."
            )

    @property
    def chosen(self) -> Method:
        """The method, with what it can do."""
        return METHODS[self.method]

    @property
    def centre(self) -> Toward:
        """The kind of centre."""
        return _NAMED_CENTRES[self.toward] if isinstance(self.toward, str) else Toward.FIXED

    @property
    def is_robust(self) -> bool:
        """Whether the intervals are the robust ones."""
        return self.interval == "robust"

    def check_data(self, outcomes: int, follows: bool) -> None:
        """Refuse what the method cannot do with such data."""
        if outcomes > 1 and (self.chosen.has_one_factor or self.is_robust):
            option = "interval='robust'" if self.is_robust else f"method={self.method!r}"
            raise ShrinkwiseError(f"{option} is for one outcome, not {outcomes}. Fit each alone.")
        if follows and self.chosen.has_one_factor:
            raise ShrinkwiseError(
                f"method={self.method!r} shrinks every unit by one factor, so it cannot honour "
                "follow=. Use method='reml', or put log(size) among the covariates."
            )

    def loss_matrix(self, census: Census) -> Floats:
        """Q."""
        d = len(census.observed)
        if isinstance(self.loss, str):
            scaled = np.diag(census.observed / census.variance)
            return scaled if self.loss == "scaled" else np.eye(d)
        try:
            loss = np.array(self.loss, float)
            loss = np.diag(loss.ravel()) if loss.ndim < 2 else loss
            if loss.shape == (d, d) and np.isfinite(np.linalg.cholesky(loss)).all():
                scale = np.sqrt(np.outer(np.diag(loss), np.diag(loss)))
                if np.allclose(loss / scale, loss.T / scale):
                    return (loss + loss.T) / 2
        except (TypeError, ValueError):  # which includes a failed Cholesky
            pass
        raise ShrinkwiseError(
            f"loss= must be 'scaled', 'raw', {d} positive weight(s), or a symmetric positive "
            f"definite {d} × {d} matrix; got {self.loss!r}."
        )


def per_outcome(option: str, value: ArrayLike, outcomes: int) -> Floats:
    """One finite number for each outcome, from one for all or one for each."""
    try:
        numbers = np.broadcast_to(np.asarray(value, float), outcomes).copy()
    except (TypeError, ValueError):
        numbers = np.full(1, np.nan)
    if not np.isfinite(numbers).all():
        raise ShrinkwiseError(
            f"{option}={value!r} must be a finite number, or one for each of {outcomes} outcome(s)."
        )
    return numbers
