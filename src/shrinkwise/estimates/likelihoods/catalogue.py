"""Every likelihood that a saved model may hold."""

from shrinkwise.estimates.likelihoods.arcsine import ArcsineLikelihood
from shrinkwise.estimates.likelihoods.exact.binomial import BinomialLikelihood
from shrinkwise.estimates.likelihoods.exact.poisson import PoissonLikelihood
from shrinkwise.estimates.likelihoods.likelihood import Likelihood
from shrinkwise.estimates.likelihoods.linked import LINKED
from shrinkwise.estimates.likelihoods.moderated import ModeratedLikelihood
from shrinkwise.estimates.likelihoods.normal import NormalLikelihood
from shrinkwise.estimates.likelihoods.rows.pooled import PooledLikelihood
from shrinkwise.estimates.likelihoods.rows.symmetric import SymmetricLikelihood
from shrinkwise.estimates.likelihoods.rows.yes_no import YesNoArcsine, YesNoBinomial
from shrinkwise.estimates.likelihoods.student import StudentLikelihood

LIKELIHOODS: list[type[Likelihood]] = [
    NormalLikelihood,
    ModeratedLikelihood,
    StudentLikelihood,
    SymmetricLikelihood,
    PooledLikelihood,
    YesNoArcsine,
    YesNoBinomial,
    ArcsineLikelihood,
    BinomialLikelihood,
    PoissonLikelihood,
    *LINKED,
]
