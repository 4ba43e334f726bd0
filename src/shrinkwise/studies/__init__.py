"""Rerun the studies of Ghoreishi (2017) and of Raheem, Doksum and Ahmed (2011)."""

from collections.abc import Callable

from shrinkwise.studies.ghoreishi.bivariate import bivariate
from shrinkwise.studies.ghoreishi.qom import qom
from shrinkwise.studies.raheem.mroz import mroz
from shrinkwise.studies.raheem.partially_linear import partially_linear
from shrinkwise.studies.study import Study

__all__ = ["STUDIES", "Study", "bivariate", "mroz", "partially_linear", "qom"]

# By the name that `shrinkwise study` takes.
STUDIES: dict[str, Callable[..., Study]] = {
    "qom": qom,
    "bivariate": bivariate,
    "mroz": mroz,
    "partially-linear": partially_linear,
}
