"""Shrinkage estimation: better estimates from noisy numbers, with honest uncertainty."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shrinkwise.core.errors import ShrinkwiseError, ShrinkwiseWarning
from shrinkwise.core.version import __version__ as __version__

if TYPE_CHECKING:
    from shrinkwise import datasets, studies, theory
    from shrinkwise.estimates.posterior.robust import cva
    from shrinkwise.results.loading import load
    from shrinkwise.results.means.entry import groups, means, rates
    from shrinkwise.results.means.fit import MeansFit
    from shrinkwise.results.pooling.effects import effects
    from shrinkwise.results.reading import read
    from shrinkwise.results.regression import RegressionFit, regress


__all__ = [
    "MeansFit",
    "RegressionFit",
    "ShrinkwiseError",
    "ShrinkwiseWarning",
    "cva",
    "datasets",
    "effects",
    "groups",
    "load",
    "means",
    "rates",
    "read",
    "regress",
    "studies",
    "theory",
]

# Imported on first use, so that `shrinkwise --help` loads no numerics.
_HOMES = {
    "MeansFit": "results.means.fit",
    "RegressionFit": "results.regression",
    "cva": "estimates.posterior.robust",
    "effects": "results.pooling.effects",
    "groups": "results.means.entry",
    "load": "results.loading",
    "means": "results.means.entry",
    "rates": "results.means.entry",
    "read": "results.reading",
    "regress": "results.regression",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"shrinkwise.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"shrinkwise.{name}")
    raise AttributeError(f"module 'shrinkwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
