"""A fitted prior with the way to read new rows: what is saved, and what predicts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats
from shrinkwise.core.threads import single_blas_thread
from shrinkwise.estimates import codec
from shrinkwise.estimates.ensemble import Draws, Ensemble, Nulls
from shrinkwise.estimates.fitting import Fitting
from shrinkwise.estimates.options import Options
from shrinkwise.estimates.priors.beta import BetaMixture
from shrinkwise.estimates.priors.family import Prior, Product
from shrinkwise.estimates.priors.gaussian import GaussianMixture
from shrinkwise.estimates.priors.james_stein import CommonFactor
from shrinkwise.estimates.reading.basis import Basis
from shrinkwise.estimates.reading.counts import CountColumns
from shrinkwise.estimates.reading.estimates import EstimateColumns
from shrinkwise.estimates.reading.groups import Grouping
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.estimates.reading.long import LongOutcomes
from shrinkwise.estimates.reading.variances import VariancePrior
from shrinkwise.estimates.robust import RobustMoments
from shrinkwise.estimates.scales import Arcsine, Beta, Plain
from shrinkwise.estimates.units import Units
from shrinkwise.results.saved.file import Schema
from shrinkwise.views.summary import Summary

if TYPE_CHECKING:
    from shrinkwise.results.means import MeansFit


@dataclass(frozen=True)
class FittedPrior:
    """The centre and covariance of the true values. A mixture or blend has more shape than this.

    Attributes
    ----------
    coef : ndarray
        Coefficients of the centre: (terms,) for one outcome, (terms, outcomes) for several.
    cov : ndarray
        Λ, (outcomes, outcomes), for a unit with average log `follow`.
    terms, outcomes : tuple of str
        The names of the rows and columns of `coef`.
    scale : str
        "estimate" or, for rates, "arcsine" or "log odds".
    """

    coef: Floats
    cov: Floats
    terms: tuple[str, ...]
    outcomes: tuple[str, ...]
    scale: str

    def table(self) -> pd.DataFrame:
        """A column per outcome: the centre's coefficients, then the standard deviation."""
        rows = np.vstack([self.coef.reshape(len(self.terms), -1), np.sqrt(np.diag(self.cov))])
        return pd.DataFrame(rows, pd.Index([*self.terms, "prior sd"], name="term"), self.outcomes)


@dataclass(frozen=True)
class MeansModel:
    """A prior for many noisy estimates, as `shrinkwise.load` returns it.

    Attributes
    ----------
    method : str
        The method that fitted it.
    prior : FittedPrior
    level : float
        The coverage of its intervals.
    """

    layout: Layout
    ensemble: Ensemble
    method: str
    families: tuple[str, ...]  # a label for each of the ensemble's priors
    prior: FittedPrior
    level: float
    fitted_units: int
    seed: int
    robust: RobustMoments | None

    @classmethod
    def of(
        cls, layout: Layout, ensemble: Ensemble, fitting: Fitting, options: Options
    ) -> MeansModel:
        """The model of a fit, as yet without its draws."""
        training, robust = fitting.training, None
        if options.interval == "robust":
            unit = float((training.noise + training.scatter)[0, 0])
            robust = RobustMoments.fit(training.source, _linear(ensemble.priors[0]), unit)
        return cls(
            layout,
            ensemble,
            options.method,
            tuple(family.label for family, _, _ in fitting.members),
            _fitted_prior(layout, ensemble, [prior for _, _, prior in fitting.members]),
            float(options.level),
            training.census.used,
            int(options.seed),
            robust,
        )

    @property
    def columns(self) -> list[str]:
        """The columns that a new table needs."""
        return self.layout.input_columns

    @property
    def text_columns(self) -> list[str]:
        """The columns that hold labels rather than numbers."""
        layout = self.layout
        labels = layout.design.text_variables if layout.design else []
        return [*layout.ids, *([layout.long.column] if layout.long else []), *labels]

    @single_blas_thread()
    def predict(self, new: Any = None, **columns: Any) -> MeansFit:
        """Apply the prior to new units, without refitting it.

        Parameters
        ----------
        new : table, optional
            With the columns that were fitted.
        **columns
            Arrays, or other column names, for `estimate`, `se` and the like.

        Returns
        -------
        MeansFit
            The new units' estimates, intervals and decisions.
        """
        from shrinkwise.results.means import MeansFit

        layout, batches = self.layout.open(new, columns)
        return MeansFit(replace(self, layout=layout), batches, "sw.load(path).predict(data)", None)

    def summary(self) -> Summary:
        """What the model is and which columns it reads."""
        from shrinkwise.estimates.describe import describe_model

        return describe_model(self)

    def __repr__(self) -> str:
        return f"<MeansModel: {self.method}, fitted to {self.fitted_units:,} units>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def spreads(self, units: Units, estimate: Floats) -> Floats:
        """(3, n, d): sd, lower and upper. The limits always contain `estimate`."""
        ensemble = self.ensemble
        spreads = ensemble.spreads(units, self.level)
        if self.robust:
            half = self.robust.half_lengths(units, _linear(ensemble.priors[0]), self.level)
            limits = ensemble.working_estimate(units) + np.array([-half, half])[:, None]
            spreads[1:] = ensemble.scale.outward(limits).mT
        np.minimum(spreads[1], estimate, out=spreads[1])
        np.maximum(spreads[2], estimate, out=spreads[2])
        return spreads

    def to_dict(self) -> dict[str, Any]:
        """The model as JSON values."""
        return codec.encode(self)

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> MeansModel:
        """The inverse of `to_dict`."""
        model = codec.decode(values, {each.__name__: each for each in _SAVED_CLASSES})
        if not isinstance(model, cls) or not model.layout.basis or not model.ensemble.draws:
            raise ValueError("it does not hold a whole model")
        # Kernels do not check bounds, so a file's arrays must be shown to fit together.
        basis, ensemble = model.layout.basis, model.ensemble
        for prior in (*ensemble.priors, *(each for part in ensemble.draws for each in part.priors)):
            prior.check(len(model.layout.outcomes), 1 + len(basis.kept), bool(basis.follow_range))
        return model


# A saved file holds these classes by name, with their fields: renaming either changes the format.
_SAVED_CLASSES = (
    *(MeansModel, FittedPrior, RobustMoments, Ensemble, Draws, Nulls, Plain, Arcsine, Beta),
    *(GaussianMixture, BetaMixture, CommonFactor, Product),
    *(Layout, EstimateColumns, CountColumns, LongOutcomes, Grouping, Basis, VariancePrior),
)


def _linear(prior: Prior) -> GaussianMixture | CommonFactor:
    assert isinstance(prior, GaussianMixture | CommonFactor)
    return prior


def _fitted_prior(layout: Layout, ensemble: Ensemble, priors: list[Prior]) -> FittedPrior:
    assert layout.basis is not None
    coefs, covs = zip(*(prior.moments() for prior in priors), strict=True)
    coef = np.zeros(max(each.shape for each in coefs))
    for weight, each in zip(ensemble.weights, coefs, strict=True):
        coef[: len(each)] += weight * each
    terms, coef = layout.basis.coefficients(coef)
    coef[0] += ensemble.scale.origin
    scale = {Plain: "estimate", Arcsine: "arcsine", Beta: "log odds"}[type(ensemble.scale)]
    cov = np.tensordot(ensemble.weights, covs, 1)
    return FittedPrior(
        coef[:, 0] if coef.shape[1] == 1 else coef, cov, terms, layout.outcomes, scale
    )


MEANS_SCHEMA = Schema(
    "means",
    MeansModel.to_dict,
    lambda saved: MeansModel.from_dict(saved.value),
    [lambda saved: saved.value],
)
