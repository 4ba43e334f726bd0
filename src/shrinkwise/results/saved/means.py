"""The schema of a saved model of `means`, `rates` or `groups`. Every key here is file format.

A likelihood, its columns and a prior each state their own fields, under a `kind`.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from shrinkwise.core.schema import Field, Json
from shrinkwise.estimates.fitting.methods import METHODS
from shrinkwise.estimates.likelihoods.catalogue import LIKELIHOODS
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.posterior.ensemble import Draws, Ensemble
from shrinkwise.estimates.posterior.robust import RobustMoments
from shrinkwise.estimates.posterior.zeros.atoms import ExactZeros, ZeroAtom
from shrinkwise.estimates.posterior.zeros.spikes import ZeroSpikes
from shrinkwise.estimates.priors.gaussian import GaussianMixture, read_covariances
from shrinkwise.estimates.priors.prior import LARGEST_CENTRE, AllowedPriors, write_prior
from shrinkwise.estimates.reading.layout import Layout
from shrinkwise.estimates.rule import FittedPrior, ShrinkageRule
from shrinkwise.results.saved.means_layout import read_layout, write_layout

_LARGEST_SEED = 2**256
_MOST_PROBABILITY = 1 + 1e-9  # with rounding


def write_rule(rule: ShrinkageRule) -> Json:
    """The rule as JSON values."""
    ensemble, spikes, robust = rule.ensemble, rule.ensemble.spikes, rule.robust
    members = zip(rule.families, ensemble.weights, ensemble.priors, strict=True)
    return {
        "method": rule.method,
        "level": rule.level,
        "fitted_units": rule.fitted_units,
        "seed": rule.seed,
        "input": write_layout(rule.layout),
        "likelihood": {"kind": rule.likelihood.kind} | rule.likelihood.saved(),
        "blend": [
            {"label": label, "weight": weight, "prior": write_prior(prior)}
            for label, weight, prior in members
        ],
        "moments": {
            "terms": rule.prior.terms,
            "centre": rule.prior.coef.reshape(len(rule.prior.terms), -1),
            "covariance": rule.prior.cov,
        },
        "exact_zeros": ensemble.zeros
        and [list(map(_write_atom, own)) for own in ensemble.zeros.atoms],
        "zero_spikes": spikes
        and {"noise": spikes.noise, "units": spikes.units, "evident": spikes.evident},
        "robust": robust and {"variance": robust.variance, "kurtosis": robust.kurtosis},
        "draws_per_unit": ensemble.draws_per_unit,
        "draws": [
            {
                "weight": draws.share,
                "variance_ratio": draws.variance_ratio,
                "priors": [write_prior(prior) for prior in draws.priors],
            }
            for draws in ensemble.draws
        ],
    }


def read_rule(saved: Field) -> ShrinkageRule:
    """The inverse of `write_rule`."""
    by_kind = {each.kind: each for each in LIKELIHOODS}
    likelihood_type = by_kind[saved["likelihood"]["kind"].choice(by_kind)]
    layout = read_layout(saved["input"], likelihood_type.columns_type)
    d = len(layout.outcomes)
    likelihood = likelihood_type.restored(saved["likelihood"], layout.columns, d)
    robust = saved.optional("robust")
    if robust:
        robust.require(likelihood.fits_outcomes_jointly, "be null unless the noise is normal")
    return ShrinkageRule(
        layout=layout,
        ensemble=_read_ensemble(saved, layout, likelihood),
        method=saved["method"].choice(METHODS),
        families=tuple(member["label"].text() for member in saved["blend"].items()),
        prior=_read_moments(saved["moments"], layout, likelihood),
        level=saved["level"].fraction(),
        fitted_units=saved["fitted_units"].whole(1),
        seed=saved["seed"].whole(0, _LARGEST_SEED),
        robust=_read_robust(robust, d),
    )


def _read_ensemble(saved: Field, layout: Layout, likelihood: Likelihood) -> Ensemble:
    d, basis = len(layout.outcomes), layout.basis
    allowed = AllowedPriors(
        likelihood.prior_types, d, basis.terms, follows=bool(basis.follow_range)
    )
    draws = []
    for part, share in zip(saved["draws"].items(), _weights(saved["draws"]), strict=True):
        priors = tuple(map(allowed.read, part["priors"].items()))
        part["priors"].require(priors, "not be empty")
        draws.append(Draws(float(share), priors, part["variance_ratio"].positive(1)))
    return Ensemble(
        likelihood,
        priors=tuple(allowed.read(member["prior"]) for member in saved["blend"].items()),
        weights=_weights(saved["blend"]),
        zeros=_read_zeros(saved.optional("exact_zeros"), allowed),
        spikes=_read_spikes(saved.optional("zero_spikes"), d),
        draws=tuple(draws),
        draws_per_unit=saved["draws_per_unit"].whole(1),
    )


def _weights(parts: Field) -> np.ndarray:
    weights = [part["weight"].value for part in parts.items()]
    return Field(weights, f"the weights of {parts.path}").shares()


def _read_moments(saved: Field, layout: Layout, likelihood: Likelihood) -> FittedPrior:
    terms, d = saved["terms"].texts(), len(layout.outcomes)
    saved["terms"].require(terms, "not be empty")
    coef, cov = (
        saved["centre"].array([len(terms), d]),
        read_covariances(saved["covariance"], (d, d)),
    )
    return FittedPrior.of(coef, cov, terms, layout, likelihood.prior_scale)


def _write_atom(atom: ZeroAtom) -> Json:
    return {"probability": atom.probability, "share": atom.share, "slab": write_prior(atom.slab)}


def _read_zeros(saved: Field | None, allowed: AllowedPriors) -> ExactZeros | None:
    if saved is None:
        return None
    slabs = replace(allowed, types=[GaussianMixture], outcomes=1)

    def read_atom(atom: Field) -> ZeroAtom:
        probability, share = (
            atom["probability"].number(0, _MOST_PROBABILITY),
            atom["share"].fraction(),
        )
        return ZeroAtom(probability, share, slabs.read(atom["slab"]))

    atoms = tuple(tuple(map(read_atom, own.items())) for own in saved.items(allowed.outcomes))
    totals = [sum(atom.probability for atom in own) for own in atoms]
    saved.require(max(totals) <= _MOST_PROBABILITY, "have probabilities that add up to at most 1")
    return ExactZeros(atoms)


def _read_spikes(saved: Field | None, outcomes: int) -> ZeroSpikes | None:
    if saved is None:
        return None
    noise = saved["noise"].array([outcomes], 0, LARGEST_CENTRE**2)
    return ZeroSpikes(noise, saved["units"].whole(1), saved["evident"].flag())


def _read_robust(saved: Field | None, outcomes: int) -> RobustMoments | None:
    if saved is None:
        return None
    saved.require(outcomes == 1, "be null for several outcomes")
    return RobustMoments(saved["variance"].positive(LARGEST_CENTRE**2), saved["kurtosis"].number(1))
