"""What a user may ask of a mixed model."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source, header
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.data.table import Table
from shrinkwise.estimates.fitting.options import MeansOptions
from shrinkwise.estimates.hierarchy.model import HierarchyModel, ModelFit
from shrinkwise.estimates.priors.goal import Toward
from shrinkwise.formula.covariates import learn_covariates
from shrinkwise.formula.design import Design
from shrinkwise.formula.grouping import GroupingTerm, split_grouping
from shrinkwise.mixed.levels import RESIDUAL
from shrinkwise.mixed.links import CanonicalLink
from shrinkwise.mixed.rows import MixedRows, Observations

_MIXED = "adjust=, family=, exposure= or a term such as (1|g)"


def has_hierarchy(options: MeansOptions) -> bool:
    """Whether the covariates have a term such as (1|g)."""
    return bool(options.covariates and split_grouping(options.covariates)[1])


def check_request(options: MeansOptions, outcomes: int) -> None:
    """Refuse what no mixed model does."""
    if outcomes > 1:
        raise ShrinkwiseError(
            f"A fit with {_MIXED} takes one outcome, not {outcomes}. Fit each alone."
        )
    if options.centre is not Toward.FITTED or options.is_robust:
        option = "interval='robust'" if options.is_robust else "toward="
        raise ShrinkwiseError(f"A fit with {_MIXED} cannot honour {option}. Leave it out.")


def require_count_method(options: MeansOptions, link: CanonicalLink, name: str) -> None:
    """Counts take the default, or glmer's fit."""
    if not (options.chosen.is_blend or options.chosen.is_likelihood):
        raise ShrinkwiseError(
            f"method={options.method!r} is for normal noise, and {name!r} is {link.name}. Leave "
            "out method= or, for the fit of lme4's glmer, use method='reml'."
        )


def pooled_predictor(rows: MixedRows, link: CanonicalLink, name: str) -> float:
    """The linear predictor of all counts together, less their mean offset."""

    def sums(block: Observations) -> Floats:
        weights = block.weights
        return np.array([weights.sum(), weights @ block.response, np.sum(weights * block.offset)])

    size, events, offsets = rows.reduce(sums)
    low, high = link.support
    if not low * size < events < high * size:
        raise ShrinkwiseError(
            f"Column {name!r} has {'only' if events else 'no'} events, so nothing can be learned "
            f"of what affects them. Use rates() on each unit's totals, without {_MIXED}."
        )
    return float(link.predictor(np.array(events / size)) - offsets / size)


def read_terms(
    option: str,
    text: str | None,
    source: Source[Table],
    learn_design: Callable[[str, Source[Table]], Design] = learn_covariates,
) -> tuple[Design | None, Sequence[GroupingTerm]]:
    """The design of a formula's ordinary terms, and its grouping factors."""
    if text is None:
        return None, ()
    if not (isinstance(text, str) and text.strip("~ ")):
        raise ShrinkwiseError(f"{option}= is a formula, such as '~ age + (1|region)'.")
    rest, factors = split_grouping(text)
    if any(factor.label == RESIDUAL for factor in factors):
        raise ShrinkwiseError(f"{RESIDUAL!r} is the name of another variance. Rename that column.")
    for name in (name for factor in factors for name in factor.columns):
        header(source).require(name)
    design = learn_design(rest, source)
    if not design.has_intercept:
        raise ShrinkwiseError(f"There is always an intercept: leave '- 1' out of {option}=.")
    return design if design.terms or design.offsets else None, factors


def fit_as_asked(model: HierarchyModel, options: MeansOptions) -> ModelFit:
    """The model of lme4 for "reml" and "ml", and otherwise with the safeguards."""
    if options.chosen.is_likelihood:
        return model.fit_plainly(is_restricted=not options.chosen.underestimates_variance)
    return model.fit_safely()


def require_units(name: str, count: int) -> None:
    """A spread needs two."""
    if count < 2:
        raise ShrinkwiseError(
            f"{name!r} has {count} usable unit(s), but at least 2 are needed. Add units."
        )
