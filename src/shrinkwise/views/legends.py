"""What the labels of a summary's small tables mean, and their p-values as text."""

from __future__ import annotations

import math

import pandas as pd

_LEAST_P_VALUE = 1e-4  # smaller ones rest on tails that no approximation gets right
_P_VALUE_COLUMNS = "p_value", "p_nonlinear"

_MEANINGS = {
    "raw": "from the raw values, without shrinking",
    "estimate": "this fit's best guess",
    "se": "standard error",
    "sd": "standard deviation",
    "lower": "where the interval starts",
    "upper": "where it ends",
    "p_value": "the chance of so large a result if there is really none",
    "variance": "how much the factor's levels differ",
    "share": "its part of all the variance",
    "rows": "how many rows it rests on",
    "weight": "its share in this fit",
    "risk": "the expected squared error",
    "relative": "that over the raw estimates'",
    "tau": "the standard deviation of the true values",
    "tau_lower": "where its interval starts",
    "tau_upper": "where it ends",
    "i2": "the real share of a typical unit's variance",
    "q": "Cochran's test of no real spread",
    "new_lower": "where the interval for a new unit's true value starts",
    "new_upper": "where it ends",
    "sub": "with only the sub-model's terms",
    "full": "with every term and nothing shrunk",
    "full_se": "its standard error",
    "full_lower": "where its interval starts",
    "full_upper": "where it ends",
    "shape": "what the data establish of the column",
    "edf": "effective degrees of freedom, 1 for a straight line",
    "bend_edf": "how much it bends, 0 for a straight line",
    "p_nonlinear": "the chance of so much bend if the truth is straight",
    "cv_error": "the error on rows held out of the fit, so lower is better",
    "cv_se": "its standard error",
    "calibration_slope": "1 is right, and less means too extreme predictions",
    "loglik": "the log-likelihood of all rows",
    "size": "the coefficients that are not 0",
    "statistic": "Wald's, which grows with the evidence against the hypothesis",
    "f": "the same as an F ratio",
    "restrictions": "the equations tested",
    "df": "the degrees of freedom",
}


def with_legend(table: pd.DataFrame, legend: str) -> pd.DataFrame:
    """The table with a legend of its own, as one needs whose labels are the user's."""
    table = table.copy(deep=False)
    table.attrs["legend"] = legend
    return table


def legend_of(table: pd.DataFrame) -> str:
    """Its own legend, or else what each of its columns means."""
    if "legend" in table.attrs:
        return table.attrs["legend"]
    parts = [f"{name}: {_MEANINGS[name]}" for name in table.columns if name in _MEANINGS]
    return "; ".join(parts) + "." if parts else ""


def format_p_value(p_value: float, equals: str = "") -> str:
    """Two digits, or a bound. `equals` goes before a value, to match the "< " of a bound."""
    if math.isnan(p_value):
        return ""
    return f"< {_LEAST_P_VALUE:g}" if p_value < _LEAST_P_VALUE else f"{equals}{p_value:.2g}"


def with_p_values_as_text(table: pd.DataFrame) -> pd.DataFrame:
    """For showing."""
    columns = [] if "legend" in table.attrs else table.columns.intersection(_P_VALUE_COLUMNS)
    return table.assign(**{name: table[name].map(format_p_value) for name in columns})
