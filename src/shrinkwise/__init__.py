"""Shrinkage estimation: better estimates from noisy numbers, with honest uncertainty."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shrinkwise.errors import ShrinkwiseError, ShrinkwiseWarning

if TYPE_CHECKING:
    from shrinkwise import datasets, studies, theory
    from shrinkwise.estimates.entry import groups, means, rates
    from shrinkwise.estimates.result import MeansFit
    from shrinkwise.estimates.robust import cva
    from shrinkwise.io.models import load
    from shrinkwise.regression.entry import regress
    from shrinkwise.regression.result import RegressionFit

__version__ = "0.1.0"

__all__ = [
    "MeansFit",
    "RegressionFit",
    "ShrinkwiseError",
    "ShrinkwiseWarning",
    "cva",
    "datasets",
    "groups",
    "load",
    "means",
    "rates",
    "regress",
    "studies",
    "theory",
]

# Imported on first use, so that `shrinkwise --help` loads no numerics.
_HOMES = {
    "MeansFit": "estimates.result",
    "RegressionFit": "regression.result",
    "cva": "estimates.robust",
    "groups": "estimates.entry",
    "load": "io.models",
    "means": "estimates.entry",
    "rates": "estimates.entry",
    "regress": "regression.entry",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"shrinkwise.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"shrinkwise.{name}")
    raise AttributeError(f"module 'shrinkwise' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
