"""Regression as users meet it: the entry point, the fit, the model, and their tables and words."""

from shrinkwise.results.regression.entry import regress
from shrinkwise.results.regression.fit import RegressionFit
from shrinkwise.results.regression.model import RegressionModel

__all__ = ["RegressionFit", "RegressionModel", "regress"]
