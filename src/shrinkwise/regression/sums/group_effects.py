"""The terms that are the own effects of some groups of rows, where folds cannot show them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.blocks import Source
from shrinkwise.formula.columns import Columns
from shrinkwise.regression.sums.rows import RowReader


def terms_within_groups(
    source: Source[Columns], reader: RowReader, group_of: Callable[[Columns], Floats]
) -> frozenset[int]:
    """One pass for the terms of factors each of whose levels lies in one group."""
    design, left_out = reader.design, reader.roles.left_out
    terms = design.factor_terms
    if not terms:
        return frozenset()

    def of_block(block: Columns) -> Floats:
        """The greatest group that has each level of each term, and minus the least."""
        ends = np.full((len(terms), 2, max(design.widths) + 1), -np.inf)
        for rows in reader.chunks(block):
            pieces, used, groups = design.pieces(rows, left_out), ~left_out(rows), group_of(rows)
            for term, (last, minus_first) in zip(terms, ends, strict=True):
                indicators = pieces[term]
                if len(design.terms[term]) == 1:  # with the baseline
                    indicators = np.vstack([indicators, 1 - indicators.sum(axis=0)])
                levels, places = np.nonzero((indicators != 0) & used)
                np.maximum.at(last, levels, groups[places])
                np.maximum.at(minus_first, levels, -groups[places])
        return ends

    extremes: Floats = source.reduce(of_block, np.maximum)
    ends = zip(terms, extremes, strict=True)
    return frozenset(term for term, (last, minus_first) in ends if (last <= -minus_first).all())
