"""The exact search over subsets of terms.

It starts from the full model and drops terms. With V the inverse Gram matrix and b the
coefficients, dropping the columns D adds b_D' inv(V_DD) b_D to the error. By Gershgorin's theorem
that is at least the sum over D of z² / r, where z² = b² / V_jj and r is the column's sum of
absolute correlations. This bound on a whole branch is a sum over terms, so it is cheap to minimise.

A node holds the terms still free to go, the least useful first. Its child i drops term i, keeps
the later ones for good and leaves the earlier ones free, so each subset arises once. A set of
terms is the bits of one integer.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.jit import helper, lean_kernel
from shrinkwise.regression.estimators.stepwise import SubsetCriterion

MOST_TERMS = 62  # the bits of a positive integer, with one to spare
MOST_COLUMNS = 400  # beyond this the stack of matrices passes 80 MB
_WORK_PER_NODE = 50  # a node's bookkeeping, in matrix entries that take as long


class _SearchTerms(NamedTuple):
    sizes: Ints  # in columns
    needs: Ints  # the set of terms that each needs


class _Nodes(NamedTuple):
    """The nodes from the root down to the current one, by depth.

    Depth 0 holds all terms in their given order, and is the root's parent. The last slot of
    `inverses` and `slopes` holds the child being made, in its parent's order.
    """

    inverses: Floats  # (depths + 1, columns, columns): V, in the lower triangle
    slopes: Floats  # (depths + 1, columns): b
    per_sd: Floats  # (depths, columns): 1 / sqrt(V_jj)
    correlation_sums: Floats  # (depths, columns): r, over the children tried so far
    free_terms: Ints  # (depths, terms)
    starts: Ints  # (depths, terms + 1): where each free term's columns start
    free_count: Ints
    next_child: Ints
    dropped: Ints  # a set of terms
    required: Ints  # the set that the terms kept for good need
    columns_saved: Ints
    errors: Floats
    usefulness: Floats  # (terms,): room to sort the child's terms
    parent_columns: Ints  # (columns,): room for where the child's columns come from


def branch_and_bound(criterion: SubsetCriterion, budget: int) -> tuple[Bools, bool]:
    """The terms to keep, and whether the search ended within `budget` updates of a matrix entry."""
    count, width = len(criterion.needs), len(criterion.slopes)
    depths, bits = count + 2, 1 << np.arange(count, dtype=np.int64)
    nodes = _Nodes(
        inverses=np.empty((depths + 1, width, width)),
        slopes=np.empty((depths + 1, width)),
        per_sd=np.empty((depths, width)),
        correlation_sums=np.empty((depths, width)),
        free_terms=np.empty((depths, count), dtype=np.int64),
        starts=np.empty((depths, count + 1), dtype=np.int64),
        free_count=np.empty(depths, dtype=np.int64),
        next_child=np.empty(depths, dtype=np.int64),
        dropped=np.empty(depths, dtype=np.int64),
        required=np.empty(depths, dtype=np.int64),
        columns_saved=np.empty(depths, dtype=np.int64),
        errors=np.empty(depths),
        usefulness=np.empty(count),
        parent_columns=np.empty(width, dtype=np.int64),
    )
    nodes.inverses[-1], nodes.slopes[-1] = criterion.inverse, criterion.slopes
    nodes.free_terms[0], nodes.starts[0] = np.arange(count), criterion.starts
    needed_sets = np.where(criterion.needs, bits, 0).sum(axis=1)
    terms = _SearchTerms(np.diff(criterion.starts), needed_sets)
    dropped, work = _search(nodes, terms, criterion.price, budget)
    return dropped & bits == 0, work <= budget


@lean_kernel
def _search(nodes: _Nodes, terms: _SearchTerms, price: float, budget: int) -> tuple[int, int]:
    """The best set of terms to drop, and the work done."""
    best_score, best_dropped, work = 0.0, 0, 0
    depth, child = 0, len(terms.sizes)  # the root is a child that leaves every term free
    dropped, required, saved, error = 0, 0, 0, 1.0
    while True:
        depth += 1
        _sort_free_terms(nodes, terms, depth, child)
        columns = _copy_free_columns(nodes, terms, depth, child)
        work += columns * columns + _WORK_PER_NODE
        nodes.free_count[depth], nodes.next_child[depth] = child, 0
        nodes.dropped[depth], nodes.required[depth] = dropped, required
        nodes.columns_saved[depth], nodes.errors[depth] = saved, error

        while True:  # until a child has free terms, and so is a node to descend to
            child = nodes.next_child[depth]
            if child == nodes.free_count[depth]:
                depth -= 1
                if depth == 0:
                    return best_dropped, work
                continue
            if work > budget:
                return best_dropped, work
            nodes.next_child[depth] += 1
            least_cost = _add_correlations(nodes, depth, child)
            if not _may_improve(nodes, depth, child, least_cost, best_score, price):
                continue
            dropped = nodes.dropped[depth] | (1 << nodes.free_terms[depth, child])
            kept_need = _needed_by(nodes, terms, depth, child + 1, nodes.free_count[depth])
            required = nodes.required[depth] | kept_need
            if required & dropped:
                continue
            start, stop = nodes.starts[depth, child], nodes.starts[depth, child + 1]
            error, updates = _drop_columns(nodes, depth, start, stop)
            work += updates
            saved = nodes.columns_saved[depth] + stop - start
            score = math.log(error) - price * saved
            if score < best_score and not _needed_by(nodes, terms, depth, 0, child) & dropped:
                best_score, best_dropped = score, dropped
            if child > 0:
                break


@helper
def _sort_free_terms(nodes: _Nodes, terms: _SearchTerms, depth: int, count: int) -> None:
    """Give a node its parent's first `count` terms, by rising mean z², with their old starts."""
    made = len(nodes.slopes) - 1
    for place in range(count):
        term, start = nodes.free_terms[depth - 1, place], nodes.starts[depth - 1, place]
        usefulness = 0.0
        for column in range(start, start + terms.sizes[term]):
            usefulness += nodes.slopes[made, column] ** 2 / nodes.inverses[made, column, column]
        usefulness /= terms.sizes[term]
        at = place
        while at > 0 and nodes.usefulness[at - 1] > usefulness:
            nodes.usefulness[at] = nodes.usefulness[at - 1]
            nodes.free_terms[depth, at] = nodes.free_terms[depth, at - 1]
            nodes.starts[depth, at] = nodes.starts[depth, at - 1]
            at -= 1
        nodes.usefulness[at] = usefulness
        nodes.free_terms[depth, at], nodes.starts[depth, at] = term, start


@helper
def _copy_free_columns(nodes: _Nodes, terms: _SearchTerms, depth: int, count: int) -> int:
    """Store the child's V and b in the order of its sorted terms, and count their columns."""
    made, columns = len(nodes.slopes) - 1, 0
    for place in range(count):
        old_start = nodes.starts[depth, place]
        nodes.starts[depth, place] = columns
        for offset in range(terms.sizes[nodes.free_terms[depth, place]]):
            nodes.parent_columns[columns] = old_start + offset
            columns += 1
    nodes.starts[depth, count] = columns
    for row in range(columns):
        old_row = nodes.parent_columns[row]
        for column in range(row + 1):
            old_column = nodes.parent_columns[column]
            later, earlier = max(old_row, old_column), min(old_row, old_column)
            nodes.inverses[depth, row, column] = nodes.inverses[made, later, earlier]
        nodes.slopes[depth, row] = nodes.slopes[made, old_row]
        nodes.per_sd[depth, row] = 1.0 / math.sqrt(nodes.inverses[depth, row, row])
    return columns


@helper
def _add_correlations(nodes: _Nodes, depth: int, child: int) -> float:
    """Extend r to the child's term, and return the least that dropping it adds to the error."""
    least_cost = 0.0
    for row in range(nodes.starts[depth, child], nodes.starts[depth, child + 1]):
        scale, total = nodes.per_sd[depth, row], 1.0
        for column in range(row):
            covariance = abs(nodes.inverses[depth, row, column])
            correlation = covariance * scale * nodes.per_sd[depth, column]
            nodes.correlation_sums[depth, column] += correlation
            total += correlation
        nodes.correlation_sums[depth, row] = total
        least_cost = max(least_cost, (nodes.slopes[depth, row] * scale) ** 2)
    return least_cost


@helper
def _may_improve(
    nodes: _Nodes, depth: int, child: int, least_cost: float, best_score: float, price: float
) -> bool:
    """Whether the bound allows a better subset in the child's branch."""
    error, droppable = nodes.errors[depth], nodes.starts[depth, child + 1]
    # No subset below can win once the log of its error has risen by this much.
    room = best_score + price * (nodes.columns_saved[depth] + droppable) - math.log(error)
    most_cost = error * math.expm1(room)
    if not least_cost < most_cost:
        return False
    chord, slack = room / most_cost, room - price * droppable  # the chord lies under the log
    for place in range(child + 1):
        change = 0.0
        for column in range(nodes.starts[depth, place], nodes.starts[depth, place + 1]):
            z = nodes.slopes[depth, column] * nodes.per_sd[depth, column]
            change += chord * z * z / nodes.correlation_sums[depth, column] - price
        if change < 0 or place == child:
            slack -= change
    return slack > 0


@helper
def _needed_by(nodes: _Nodes, terms: _SearchTerms, depth: int, start: int, stop: int) -> int:
    """The set of terms that a run of a node's free terms need."""
    needed = 0
    for place in range(start, stop):
        needed |= terms.needs[nodes.free_terms[depth, place]]
    return needed


@helper
def _drop_columns(nodes: _Nodes, depth: int, start: int, stop: int) -> tuple[float, int]:
    """Make the V and b of the columns before `start`. Returns their error, and the work done."""
    source, made = depth, len(nodes.slopes) - 1
    error, work = nodes.errors[depth], 0
    for pivot in range(stop - 1, start - 1, -1):
        slope, scale = nodes.slopes[source, pivot], 1.0 / nodes.inverses[source, pivot, pivot]
        error += slope * slope * scale
        for row in range(pivot):
            factor = nodes.inverses[source, pivot, row] * scale
            for column in range(row + 1):
                update = factor * nodes.inverses[source, pivot, column]
                nodes.inverses[made, row, column] = nodes.inverses[source, row, column] - update
            nodes.slopes[made, row] = nodes.slopes[source, row] - factor * slope
        source = made
        work += pivot * pivot // 2
    return error, work
