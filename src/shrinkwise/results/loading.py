"""`load`: a saved model of either kind."""

import os

from shrinkwise.results.means.fit import MEANS_SCHEMA, MeansModel
from shrinkwise.results.regression.model import REGRESSION_SCHEMA, RegressionModel
from shrinkwise.results.saved.file import read_model


def load(path: str | os.PathLike[str]) -> MeansModel | RegressionModel:
    """Open a model written by `fit.save`. No code from the file is run.

    Parameters
    ----------
    path : str or path
        The JSON file, from this release or any earlier one.

    Returns
    -------
    MeansModel or RegressionModel
        A model with `predict` and `summary`.

    Raises
    ------
    ShrinkwiseError
        If the file is unreadable, damaged, or from a newer version.
    """
    return read_model(path, [MEANS_SCHEMA, REGRESSION_SCHEMA])
