"""Rows that are copies of others, as after a resample or a join that repeated them.

A copy in another fold is predicted perfectly by any model that interpolates, so copies share a
fold and count once as evidence. Rows that are alike by chance are no copies: their predictors also
recur with other responses.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.regression.sums.folds import FoldKeys, sort_key
from shrinkwise.regression.sums.rows import Roles

_LEAST_SHARE = 0.05  # of the rows: fewer copies hardly mislead
_DETERMINED_SHARE = 0.95  # of the distinct rows, that must be told apart by their predictors alone
# With fewer distinct rows, or fewer for each column of the factors, they are the cells of a design.
_FEWEST_ORIGINALS, _ORIGINALS_PER_LEVEL = 10, 2
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)  # odd, so that a digest loses nothing


def find_originals(
    source: Source[Columns], roles: Roles, design: Design, keys: FoldKeys
) -> Ints | None:
    """For each row used, a number that its copies share. None unless there are many.

    It takes a pass if many rows have the same `keys`, and those leave some predictors out.
    """
    if keys.sort_keys is None:
        return None
    used, first_predictor = keys.is_used, len(roles.response.columns)
    most_originals = (1 - _LEAST_SHARE) * np.count_nonzero(used)
    if not roles.predictors or len(pd.unique(keys.sort_keys[0, used])) > most_originals:
        return None
    responses = _digest(keys.sort_keys[:first_predictor, used])
    predictors = _digest(keys.sort_keys[first_predictor:, used])
    if len(pd.unique(_combined(predictors, responses))) > most_originals:
        return None
    if len(keys.sort_keys) - first_predictor < len(roles.predictors):
        predictors = source.reduce(
            lambda rows: _digest(sort_key(rows, name) for name in sorted(roles.predictors)),
            np.append,
        )[used]
    distinct, originals = np.unique(_combined(predictors, responses), return_inverse=True)
    levels = 1 + sum(design.widths[term] for term in design.factor_terms)
    fewest = max(_FEWEST_ORIGINALS, _ORIGINALS_PER_LEVEL * levels)
    is_determined = len(pd.unique(predictors)) >= _DETERMINED_SHARE * len(distinct)
    return originals if is_determined and fewest <= len(distinct) <= most_originals else None


def copy_positions(keys: FoldKeys, originals: Ints | None) -> Ints:
    """The places in the table of the rows that repeat an earlier one."""
    if originals is None:
        return np.arange(0)
    return np.flatnonzero(keys.is_used)[pd.Index(originals).duplicated()]


def _digest(columns: Iterable[Floats]) -> Ints:
    """A number for each row. Adding 0 gives the two zeros one spelling."""
    hashes = (pd.util.hash_array(np.nan_to_num(each + 0.0, nan=np.inf)) for each in columns)
    return functools.reduce(_combined, hashes)


def _combined(left: Ints, right: Ints) -> Ints:
    return left * _MULTIPLIER + right
