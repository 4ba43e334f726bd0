"""Keeping the rows that cross-validation cannot predict from deciding it.

A level seen once, a far-out value or a cluster's own effect is a direction in which one fold has
nearly all the information. The error there is huge for every estimator, and says nothing of them.
"""

from __future__ import annotations

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.grams import Gram, RowGram, formed
from shrinkwise.core.lapack import with_contiguous_rows
from shrinkwise.core.triangles import factorise
from shrinkwise.regression.sums.working import WorkingDesign

# A direction's odds are the fold's information over that of the other rows, and are also the
# variance of its prediction over the noise's. It counts for no more than one with these odds.
_MOST_ODDS = 4.0
_ODDS_PER_CROWDING = 25.0  # times columns over spare rows, which raises every direction's odds
_WIDE_ODDS = 20.0  # for a single column, when there is no full model to give directions


def discounts(
    working: WorkingDesign, gram: Gram, penalties: Floats, whitening: Floats | None, copies: int
) -> Floats:
    """D such that |D (b, -1)|² is the part of a fold's squared error that is not to count.

    `gram` is the fold's, and `whitening` is the inverse root of all rows' penalised one.
    """
    if whitening is None:
        return _of_dominated_columns(working, gram)
    own = formed(gram)[:-1, :-1]
    crowding = working.unpenalised / (working.count - copies - working.unpenalised)
    most_odds = max(_MOST_ODDS, _ODDS_PER_CROWDING * crowding)
    most_share = most_odds / (1 + most_odds)
    spare = most_share * formed(working.gram)[:-1, :-1]
    spare -= own
    spare.flat[:: len(own) + 1] += most_share * penalties[:-1]
    if len(whitening) < len(own) or factorise(with_contiguous_rows(spare)):
        return np.zeros((0, len(gram)))  # the usual case, which Cholesky shows cheaply
    shares, vectors = np.linalg.eigh(whitening.T @ own @ whitening)
    shares, vectors = np.minimum(shares[shares > most_share], 1), vectors[:, shares > most_share]
    counted = most_odds * (1 - shares) / shares
    return (whitening @ vectors * np.sqrt((1 - counted) / shares)).T @ gram[:-1]


def _of_dominated_columns(working: WorkingDesign, gram: Gram) -> Floats:
    """The fold's rows, projected on the columns whose variation is nearly all theirs."""
    squares = gram.diagonal()[:-1]
    columns = np.flatnonzero(squares > _WIDE_ODDS * (working.gram.diagonal()[:-1] - squares))
    if not len(columns):
        return np.zeros((0, len(gram)))
    scales, least = np.sqrt(squares[columns]), np.sqrt(np.finfo(float).eps)
    if isinstance(gram, RowGram):
        directions, roots, _ = np.linalg.svd(gram.rows[:, columns] / scales, full_matrices=False)
        return directions[:, roots**2 > least].T @ gram.rows
    sizes, vectors = np.linalg.eigh(gram[np.ix_(columns, columns)] / np.outer(scales, scales))
    seen = sizes > least
    return (vectors[:, seen] / np.sqrt(sizes[seen])).T @ (gram[columns] / scales[:, None])
