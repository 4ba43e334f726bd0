"""Numbers and lists as the sentences of a summary say them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from shrinkwise.core.errors import listing
from shrinkwise.views.text import format_apart, format_chance, percent


def share_in_words(share: float) -> str:
    """As a percentage that never claims certainty, for a sentence."""
    return format_chance(share).replace("<", "under ").replace(">", "over ")


def about_share(share: float) -> str:
    """The same for one that was estimated: "about 12%", but "under 1%"."""
    words = share_in_words(share)
    return f"about {words}" if words == format_chance(share) else words


def counted(count: int, noun: str) -> str:
    """Such as "1 unit" and "2,000 units"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def agreeing(count: int, one: str, many: str) -> str:
    """A count and its verb, such as "none is", "1 is" and "12 are"."""
    return f"{count:,} {one if count == 1 else many}" if count else f"none {one}"


def series(items: Sequence[str], total: int | None = None, shown: int = 5) -> str:
    """Such as "a, b and c", or "a, b, c and 4 more"."""
    if not 1 < len(items) <= shown or (total or 0) > len(items):
        return listing(items, total, shown)
    return f"{', '.join(items[:-1])} and {items[-1]}"


def with_interval(estimate: float, lower: float, upper: float, level: float | None = None) -> str:
    """Such as "3.1 (95% interval 2.4 to 3.8)". Without a `level` the limits are not named."""
    if math.isnan(lower) or lower == upper:
        return format_apart([estimate])[0]
    middle, low, high = format_apart([estimate, lower, upper])
    return f"{middle} ({f'{percent(level)} interval ' if level else ''}{low} to {high})"


def span(lower: float, upper: float) -> str:
    """Such as "2.4 to 3.8"."""
    return " to ".join(format_apart([lower, upper]))
