"""Every likelihood that a saved model may hold."""

from shrinkwise.estimates.likelihoods.arcsine import ArcsineLikelihood
from shrinkwise.estimates.likelihoods.binomial import BinomialLikelihood
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.likelihoods.moderated import ModeratedLikelihood
from shrinkwise.estimates.likelihoods.normal import NormalLikelihood
from shrinkwise.estimates.likelihoods.student import StudentLikelihood

LIKELIHOODS: list[type[Likelihood]] = [
    NormalLikelihood,
    ModeratedLikelihood,
    StudentLikelihood,
    ArcsineLikelihood,
    BinomialLikelihood,
]
