"""Figures as SVG inside a page, within a budget of bytes."""

from __future__ import annotations

import base64
import io
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes

from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.views.plots import style

_BYTES = 2_400_000  # with the tables' budgets, this keeps a page under 5 MB
_MOST_VECTOR_POINTS = 500  # more are smaller as a bitmap
# Text stays text, so that the browser's fonts show any script; the salt makes pages repeatable.
_SVG: Any = {"svg.fonttype": "none", "svg.hashsalt": "shrinkwise", "svg.image_inline": True}
_settings_lock = threading.Lock()  # matplotlib's settings belong to the whole process


class PlannedFigure(NamedTuple):
    """A figure that a page asks for."""

    kind: str
    caption: str
    draw: Callable[[Axes], Axes]
    size: tuple[float, float] | None = None  # in inches, if the usual will not do
    is_diagnostic: bool = False  # whether it is about the method, and not the findings


class Picture(NamedTuple):
    """A figure as the template needs it."""

    image: str  # SVG in base64
    title: str
    caption: str
    is_diagnostic: bool


def draw_figures(planned: Sequence[PlannedFigure]) -> tuple[list[Picture], list[str]]:
    """The figures that can be drawn and that fit, and a sentence on each of the others."""
    pictures: list[Picture] = []
    left_out: list[str] = []
    room = _BYTES
    for kind, caption, draw, size, is_diagnostic in planned:
        try:
            ax = draw(style.new_axes(size or style.PAGE_SIZE))
        except ShrinkwiseError as error:
            left_out.append(f"The {kind} figure is left out. {error}")
            continue
        image = _embedded(ax)
        if len(image) > room:
            left_out.append(f"The {kind} figure is left out to keep this page small.")
            continue
        room -= len(image)
        title = ax.get_title("left").replace("\n", " ")
        pictures.append(Picture(image, title, caption, is_diagnostic))
    return pictures, left_out


def _embedded(ax: Axes) -> str:
    for points in ax.collections:
        points.set_rasterized(len(points.get_offsets()) > _MOST_VECTOR_POINTS)  # type: ignore[arg-type]
    svg = io.BytesIO()
    with _settings_lock, matplotlib.rc_context(_SVG), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        ax.figure.figure.savefig(svg, format="svg", dpi=200, metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
