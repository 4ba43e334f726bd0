"""From a user's request for a kind of plot to the function that draws it."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping

from matplotlib.axes import Axes

from shrinkwise.core.errors import ShrinkwiseError, check_choice, suggest
from shrinkwise.views.plots import style

# Called as (ax, subject, **options). Its keyword-only parameters are the options that it takes.
Plot = Callable[..., None]


def draw(
    plots: Mapping[str, Plot],
    kind: str,
    ax: Axes | None,
    subject: object,
    options: Mapping[str, object],
    size: tuple[float, float] | None = None,
) -> Axes:
    """Draw on the user's axes, unstyled, or on new ones that `plt.show()` and notebooks show."""
    check_choice("kind", kind, plots)
    plot = plots[kind]
    _check_options(kind, plot, options)
    if ax is not None:
        plot(ax, subject, **options)
        return ax
    from matplotlib import pyplot

    figure = pyplot.figure(figsize=size or style.SIZE, layout="constrained")
    ax = style.styled(figure.add_subplot())
    try:
        plot(ax, subject, **options)
    except ShrinkwiseError:
        pyplot.close(figure)  # or a notebook would show an empty figure under the error
        raise
    return ax


def _check_options(kind: str, plot: Plot, options: Collection[str]) -> None:
    parameters = inspect.signature(plot).parameters.values()
    known = [each.name for each in parameters if each.kind is each.KEYWORD_ONLY]
    for option in options:
        if option not in known:
            hint = suggest(option, known) if known else "It takes none."
            raise ShrinkwiseError(f"The {kind!r} plot has no option {option!r}. {hint}")
