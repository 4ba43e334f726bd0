"""The subset of terms with the least AIC or BIC, by branch and bound.

The search starts from the full model and drops terms. With V the inverse Gram matrix and b the
coefficients, dropping the columns D adds b_D' inv(V_DD) b_D to the error. By Gershgorin's theorem
that is at least the sum over D of z² / r, where z² = b² / V_jj and r is the column's sum of
absolute correlations. This bound on a whole branch is a sum over terms, so it is cheap to minimise.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.jit import kernel
from shrinkwise.regression.stepwise import Search, stepwise
from shrinkwise.regression.training import Training

MOST_EXACT_TERMS, _MOST_EXACT_COLUMNS = 62, 400  # a set of terms is the bits of one integer
# Matrix entries updated. A count rather than a time, so that results repeat.
WORK_BUDGET, FOLD_WORK_BUDGET = 1_500_000_000, 5_000_000
_PATIENT_TERMS = 40  # up to here even a hard search ends soon enough to be worth finishing


@dataclass(frozen=True)
class Selection:
    """A mask over all terms, and whether it is proven best."""

    terms: Bools
    exact: bool


def select_terms(training: Training, criterion: str) -> Selection:
    """The best sub-model by "aic" or "bic" in which every interaction has its main effects."""
    problem, first = training.problem, training.fixed_rank
    owners = problem.coordinates.terms[training.columns[first:]]
    starts = np.flatnonzero(np.diff(owners, prepend=-2, append=-2))
    terms = owners[starts[:-1]]
    chosen = problem.mask(problem.fixed_terms)
    if not len(terms):
        return Selection(chosen, exact=True)
    root = training.inverse_root[first:, first:]
    root = root / np.sqrt((root**2).sum(axis=1))[:, None]
    for start, stop in zip(starts[:-1].tolist(), starts[1:].tolist(), strict=True):
        if stop - start > 1:  # uncorrelated columns within a term tighten the bound
            root[start:stop] = np.linalg.qr(root[start:stop].T)[0].T
    price = 2.0 if criterion == "aic" else math.log(training.count)
    search = Search(
        inverse=root @ root.T,
        slopes=root @ training.rows[first:, -1] / math.sqrt(training.error),
        starts=starts,
        needs=problem.margins[np.ix_(terms, terms)],
        price=price / training.count,
    )
    budget = WORK_BUDGET * (20 if len(terms) <= _PATIENT_TERMS else 1)
    found, exact = best_subset(search, budget if training.is_whole else FOLD_WORK_BUDGET)
    chosen[terms[found]] = True
    return Selection(chosen | problem.margins[chosen].any(axis=0), exact)


def best_subset(search: Search, budget: int) -> tuple[Bools, bool]:
    """The terms to keep, and whether the search was complete. If not, stepwise finishes it."""
    count, width = len(search.needs), len(search.slopes)
    if count > MOST_EXACT_TERMS or width > _MOST_EXACT_COLUMNS:
        return stepwise(search)[0], False
    bits = 1 << np.arange(count)
    matrices = np.empty((count + 2, width + 1, width))
    matrices[-1, :width], matrices[-1, width] = search.inverse, search.slopes
    dropped, work = _branch_and_bound(
        matrices,
        np.empty((count + 1, 3, width + 1)),
        np.empty((count + 1, 3, width + 4), dtype=np.int64),
        np.array([search.starts[:-1], np.diff(search.starts), search.needs @ bits]),
        search.price,
        budget,
    )
    found = dropped & bits == 0
    if work <= budget:
        return found, True
    return min(stepwise(search, found), stepwise(search), key=lambda result: result[1])[0], False


@kernel
def _branch_and_bound(
    matrices: Floats, reals: Floats, integers: Ints, terms: Ints, price: float, budget: int
) -> tuple[int, int]:
    """Return the bits of the terms to drop, and the work done.

    A node holds the terms still free to go, the least useful first. Its child i drops term i,
    keeps the later ones for good and leaves the earlier ones free, so each subset arises once.

    For the node at each depth, `matrices` holds V with b as its last row; `reals` holds each
    column's 1 / sqrt(V_jj), each column's r, and the error; `integers` holds the free terms,
    where their columns start, and counters. The last slot of `matrices` is the node being made.
    `terms` holds each term's first column, its size and the bits of the terms that it needs.
    """
    width, making = matrices.shape[2], matrices.shape[0] - 1
    free, next_child, gone, kept = 0, 1, 2, 3  # the counters
    best, best_dropped, work = 0.0, 0, 0
    depth, count, dropped, settled, error, saved = -1, terms.shape[1], 0, 0, 1.0, 0
    while True:
        # Store the node being made, whose `count` terms lead its parent's, in order of use.
        node = depth + 1
        for place in range(count):
            term = place if depth < 0 else integers[depth, 0, place]
            start = terms[0, term] if depth < 0 else integers[depth, 1, place]
            use = 0.0
            for column in range(start, start + terms[1, term]):
                use += matrices[making, width, column] ** 2 / matrices[making, column, column]
            use /= terms[1, term]
            at = place
            while at > 0 and reals[node, 1, at - 1] > use:
                reals[node, 1, at] = reals[node, 1, at - 1]
                integers[node, 0, at] = integers[node, 0, at - 1]
                integers[node, 1, at] = integers[node, 1, at - 1]
                at -= 1
            reals[node, 1, at], integers[node, 0, at], integers[node, 1, at] = use, term, start
        columns = 0
        for place in range(count):
            start, integers[node, 1, place] = integers[node, 1, place], columns
            for offset in range(terms[1, integers[node, 0, place]]):
                integers[node, 2, columns] = start + offset
                columns += 1
        integers[node, 1, count] = columns
        for row in range(columns):
            source = integers[node, 2, row]
            for column in range(row + 1):
                other = integers[node, 2, column]
                matrices[node, row, column] = matrices[
                    making, max(source, other), min(source, other)
                ]
            matrices[node, width, row] = matrices[making, width, source]
            reals[node, 0, row] = 1.0 / math.sqrt(matrices[node, row, row])
        work += columns * columns + 50
        depth = node
        integers[depth, 2, free], integers[depth, 2, next_child] = count, 0
        integers[depth, 2, gone], integers[depth, 2, kept] = dropped, settled
        reals[depth, 2, 0], reals[depth, 2, 1] = error, saved

        # Find the next child whose branch could hold a better subset.
        while True:
            count = integers[depth, 2, next_child]
            if count == integers[depth, 2, free]:
                depth -= 1
                if depth < 0:
                    return best_dropped, work
                continue
            if work > budget:
                return best_dropped, work
            integers[depth, 2, next_child] += 1
            start, stop = integers[depth, 1, count], integers[depth, 1, count + 1]
            least_cost = 0.0
            for row in range(start, stop):
                scale, total = reals[depth, 0, row], 1.0
                for column in range(row):
                    correlation = (
                        abs(matrices[depth, row, column]) * scale * reals[depth, 0, column]
                    )
                    reals[depth, 1, column] += correlation
                    total += correlation
                reals[depth, 1, row] = total
                least_cost = max(least_cost, (matrices[depth, width, row] * scale) ** 2)
            error, saved = reals[depth, 2, 0], int(reals[depth, 2, 1])
            # No subset below can win once the log of its error has risen by this much.
            room = best + price * (saved + stop) - math.log(error)
            most_cost = error * math.expm1(room)
            if not least_cost < most_cost:
                continue
            chord, slack = room / most_cost, room - price * stop
            for place in range(count + 1):
                change = 0.0
                for column in range(integers[depth, 1, place], integers[depth, 1, place + 1]):
                    z = matrices[depth, width, column] * reals[depth, 0, column]
                    change += chord * z * z / reals[depth, 1, column] - price
                if change < 0 or place == count:
                    slack -= change
            if not slack > 0:
                continue
            dropped = integers[depth, 2, gone] | (1 << integers[depth, 0, count])
            settled, pending = integers[depth, 2, kept], 0  # what the kept and free terms need
            for place in range(integers[depth, 2, free]):
                if place > count:
                    settled |= terms[2, integers[depth, 0, place]]
                elif place < count:
                    pending |= terms[2, integers[depth, 0, place]]
            if settled & dropped:
                continue
            held = depth
            for pivot in range(stop - 1, start - 1, -1):
                slope, scale = matrices[held, width, pivot], 1.0 / matrices[held, pivot, pivot]
                error += slope * slope * scale
                for row in range(pivot):
                    factor = matrices[held, pivot, row] * scale
                    for column in range(row + 1):
                        update = factor * matrices[held, pivot, column]
                        matrices[making, row, column] = matrices[held, row, column] - update
                    matrices[making, width, row] = matrices[held, width, row] - factor * slope
                held = making
                work += pivot * pivot // 2
            saved += stop - start
            score = math.log(error) - price * saved
            if score < best and not pending & dropped:
                best, best_dropped = score, dropped
            if count > 0:
                break
