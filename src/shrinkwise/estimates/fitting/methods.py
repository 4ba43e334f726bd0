"""The values of `method=`, and what each can do."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from shrinkwise.estimates.priors.family import Family
from shrinkwise.estimates.priors.james_stein import JamesStein
from shrinkwise.estimates.priors.normal import Normal
from shrinkwise.estimates.priors.npmle import Npmle
from shrinkwise.estimates.priors.scale_mixture import ScaleMixture
from shrinkwise.estimates.priors.tuning.criteria import Ml, Reml, Sure
from shrinkwise.estimates.priors.tuning.moments import MomentCriterion


@dataclass(frozen=True)
class Method:
    """One value of `method=`."""

    name: str
    description: str
    family: Callable[[bool], Family] | None  # given whether Λ is diagonal; None for the blend
    is_linear: bool  # under normal noise each estimate is linear in the unit's own value
    has_centre: bool = True  # which `toward=` can set
    has_one_factor: bool = False  # for all units, and so for one outcome with no `follow`
    spare_units: int = 1  # needed beyond the centre's coefficients
    is_likelihood: bool = False  # ML or REML, whose errors have a closed form, as in R
    underestimates_variance: bool = False  # by not counting the centre's degrees of freedom

    @property
    def is_blend(self) -> bool:
        """Whether the likelihood chooses the families."""
        return self.family is None


def _james_stein(diagonal: bool) -> Family:
    return JamesStein()


METHODS = {
    method.name: method
    for method in (
        Method("auto", "a blend of priors, weighted by cross-fitting", None, is_linear=False),
        Method(
            "sure",
            "a normal prior tuned by Stein's unbiased risk estimate (SURE)",
            partial(Normal, Sure),
            is_linear=True,
        ),
        Method(
            "reml",
            "a normal prior by restricted maximum likelihood (REML)",
            partial(Normal, Reml),
            is_linear=True,
            is_likelihood=True,
        ),
        Method(
            "ml",
            "a normal prior by maximum likelihood (ML)",
            partial(Normal, Ml),
            is_linear=True,
            is_likelihood=True,
            underestimates_variance=True,
        ),
        Method(
            "moments",
            "a normal prior by the method of moments",
            partial(Normal, MomentCriterion),
            is_linear=True,
        ),
        Method(
            "james-stein",
            "the positive-part James–Stein factor",
            _james_stein,
            is_linear=True,
            has_one_factor=True,
            spare_units=3,
        ),
        Method("scale-mixture", "a scale mixture of normals", ScaleMixture, is_linear=False),
        Method(
            "npmle",
            "a smooth prior of free shape (NPMLE)",
            Npmle,
            is_linear=False,
            has_centre=False,
        ),
    )
}
