"""The figures of a report: which ones, what their captions say, and how they are embedded."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.views import means_plots, regression_plots, style

_BYTES = 2_400_000
_SIZE = (5.2, 4.0)  # inches: small enough that the labels can be read on a phone
_MOST_OUTCOMES = 4
_MOST_CURVES = 6
_MOST_VECTOR_POINTS = 500
# Text stays text, so that the browser's fonts show any script; the salt makes pages repeatable.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "shrinkwise", "svg.image_inline": True}
_settings_lock = threading.Lock()  # matplotlib's settings belong to the whole process

_MEANS_CAPTIONS = {
    "shrinkage": "Each raw estimate is pulled toward its target. The noisier it is, the further.",
    "intervals": "Where intervals overlap widely, the data say little about the order.",
    "funnel": "Raw estimates fan out as their noise grows. Shrinking takes that fan away.",
    "prior": "Raw estimates are true values plus noise. The curve estimates the true values alone.",
    "risk": "The expected squared error of each method on these data. Lower is better.",
}
_REGRESSION_CAPTIONS = {
    "coefficients": "How far each coefficient moved from least squares on every term. A bar that "
    "crosses zero marks an effect that the data do not establish.",
    "curve": "How the response changes along this variable, with the other terms held fixed.",
    "compare": "The error in predicting rows that were held out of the fit. Lower is better.",
    "residuals": "What the model misses. A bend suggests a missing term; a fan, uneven noise.",
    "path": "Coefficients shrink to zero as the penalty grows.",
    "cv": "The error on held-out rows at each penalty. Lower is better.",
    "risk": "The error that theory expects, had the sub-model been fixed in advance. Below 1 is "
    "better than the full model.",
}


class Picture(NamedTuple):
    """A figure as the template needs it."""

    image: str  # SVG in base64
    title: str
    caption: str


def draw_figures(fit: Any, is_regression: bool) -> tuple[list[Picture], list[str]]:
    """The figures that apply to a fit, and a sentence on each that is left out."""
    plot: Any = regression_plots.plot if is_regression else means_plots.plot
    captions = _REGRESSION_CAPTIONS if is_regression else _MEANS_CAPTIONS
    pictures: list[Picture] = []
    left_out: list[str] = []
    room = _BYTES
    for kind, options in (_of_regression if is_regression else _of_means)(fit, left_out):
        try:
            ax = plot(fit, kind, style.new_axes(_SIZE), **options)
        except ShrinkwiseError as error:
            left_out.append(f"The {kind} figure is left out. {error}")
            continue
        image = _embedded(ax)
        if len(image) > room:
            left_out.append(f"The {kind} figure is left out to keep this page small.")
            continue
        room -= len(image)
        pictures.append(Picture(image, ax.get_title("left").replace("\n", " "), captions[kind]))
    return pictures, left_out


def _of_means(fit: Any, left_out: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    outcomes = list(fit.by_unit.outcomes)
    if len(outcomes) == 2:
        yield "shrinkage", {}
    for outcome in outcomes[:_MOST_OUTCOMES]:
        if len(outcomes) != 2:
            yield "shrinkage", {"outcome": outcome}
        yield "intervals", {"outcome": outcome}
    yield from (("funnel", {}), ("prior", {}), ("risk", {}))
    if len(outcomes) > _MOST_OUTCOMES:
        left_out.append(f"Only the first {_MOST_OUTCOMES} of {len(outcomes)} outcomes are drawn.")


def _of_regression(fit: Any, left_out: list[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    splines, has_slopes = regression_plots.splines(fit), bool(regression_plots.slopes(fit))
    if has_slopes:
        yield "coefficients", {}
    for term in splines[:_MOST_CURVES]:
        yield "curve", {"term": term}
    yield from (("compare", {}), ("residuals", {}))
    if has_slopes and fit.estimator in ("lasso", "ridge", "blend"):
        yield from (("path", {}), ("cv", {}))
    elif fit.statistic is not None:
        yield "risk", {}
    if len(splines) > _MOST_CURVES:
        left_out.append(f"Only the first {_MOST_CURVES} of {len(splines)} curves are drawn.")


def _embedded(ax: Axes) -> str:
    for points in ax.collections:
        points.set_rasterized(len(points.get_offsets()) > _MOST_VECTOR_POINTS)  # type: ignore[arg-type]
    svg = io.BytesIO()
    with _settings_lock, matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        ax.figure.figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
