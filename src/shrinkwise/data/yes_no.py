"""A column of two labels, such as "died" and "lived", and which of them is the event."""

from __future__ import annotations

import operator

from shrinkwise.core.blocks import Source, header
from shrinkwise.data.levels import SeenLevels, as_number, declared_order, factorize
from shrinkwise.data.table import Table

GLANCED_ROWS = 1_000  # nearly every column that has a third value shows it within these
_YES = ("yes", "y", "true", "t")
_KEPT_LABELS = 3  # enough to know that there are not two


def no_then_yes(seen: SeenLevels) -> tuple[str, str] | None:
    """The other label and then the event: a yes, or else the later one, as in R."""
    levels = seen.in_order()
    if len(levels) != 2:
        return None
    if not seen.declared and None in map(as_number, levels):
        levels.sort(key=str.casefold)
    first, second = sorted(levels, key=lambda level: level.casefold() in _YES)
    return first, second


def find_two_labels(source: Source[Table], name: str) -> tuple[str, ...]:
    """Those of a column, or none if it has another number of them: one pass."""

    def seen(table: Table) -> frozenset[str]:
        return frozenset(factorize(table.series(name), name)[1][:_KEPT_LABELS])

    labels = source.reduce(seen, operator.or_)
    if len(labels) != 2:
        return ()
    order = declared_order(header(source).series(name))
    declared = order if order and labels <= set(order) else None
    return no_then_yes(SeenLevels(name, labels, declared)) or ()
