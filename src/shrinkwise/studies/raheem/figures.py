"""The figures of the Mroz study and of the partially linear simulation."""

import pandas as pd
from matplotlib.figure import Figure

from shrinkwise.results.regression import RegressionFit
from shrinkwise.studies.drawing import looks, panels, shared_legend
from shrinkwise.views.plots import style

_RELATIVE_MSE = "relative MSE (higher is better)"


def income_curve(fit: RegressionFit) -> Figure:
    """The fitted curve in other income, with the full model's band."""
    figure, (ax,) = panels(1)
    fit.plot("curve", ax)
    return figure


def prediction_errors(comparison: pd.DataFrame) -> Figure:
    """Each estimator's held-out error and log-likelihood, by how its sub-model is found."""
    figure, (errors, likelihoods) = panels(2)
    for place, (name, look) in enumerate(looks(comparison["sub_model"].unique()).items()):
        rows = comparison[comparison["sub_model"] == name]
        heights = [row + 0.2 * (place - 1) for row in range(len(rows))]  # so that ties show
        errors.plot(rows["relative"], heights, linestyle="", label=f"sub-model: {name}", **look)
        likelihoods.plot(rows["loglik"], heights, linestyle="", **look)
    errors.axvline(1, color=style.GREY, linewidth=0.8)
    for ax in (errors, likelihoods):
        style.name_rows(ax, list(comparison["estimator"].unique()))
    style.label(errors, "Prediction error", "held out, over the full model's")
    style.label(likelihoods, "Log-likelihood", "on all rows")
    shared_legend(figure, columns=3)
    return figure


def mse_against_distance(simulated: pd.DataFrame, asymptotic: pd.DataFrame) -> Figure:
    """Simulated points over the asymptotic curves."""
    figure, (ax,) = panels(1)
    for estimator, look in looks(asymptotic.columns).items():
        rows = simulated[simulated["estimator"] == estimator]
        points = rows["distance"], rows["relative_mse"], rows["se"]
        ax.errorbar(*points, linestyle="", elinewidth=0.8, label=estimator, **look)
        ax.plot(asymptotic[estimator], color=look["color"], linewidth=1.2)
    ax.set_xscale("symlog", linthresh=1, linscale=1.5)  # all that matters happens below 1
    ax.set_xticks([0, 0.2, 0.4, 0.6, 0.8, 1, 2, 4])
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_xlim(-0.03, 4.5)
    title = f"Simulated at n = {simulated['n'].iloc[0]:,}; lines are asymptotic"
    style.label(ax, title, "Δ* (logarithmic beyond 1)", _RELATIVE_MSE)
    shared_legend(figure, columns=6)
    return figure


def positive_against_lasso(table: pd.DataFrame) -> Figure:
    """A panel for each number of main terms, and a colour for each number of rows."""
    figure, axes = panels(table["main"].nunique())
    look_of = looks(table["n"].unique())
    for ax, (main, panel) in zip(axes, table.groupby("main"), strict=True):
        ax.axhline(1, color=style.GREY, linewidth=0.8)
        for size, rows in panel.groupby("n"):
            for name, line, fill in (("positive", "-", "full"), ("lasso", "--", "none")):
                label, look = f"{name}, n = {size:,}", look_of[size]
                ax.plot(rows["doubtful"], rows[name], line, fillstyle=fill, label=label, **look)
        ax.set_xticks(table["doubtful"].unique())
        style.label(ax, f"{main} main terms", "doubtful terms")
    axes[0].set_ylabel(_RELATIVE_MSE)
    shared_legend(figure, columns=min(len(look_of), 4))
    return figure
