"""One regression problem in working coordinates: its sums, and the roles of its columns."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError, listing
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS
from shrinkwise.core.triangles import (
    GRAM_RESOLUTION,
    invert_upper,
    ordered_cholesky,
    ordered_qr,
)
from shrinkwise.formula.bases import Factor
from shrinkwise.formula.design import Design
from shrinkwise.regression.coordinates import Coordinates
from shrinkwise.regression.moments import Moments

# Past this variance inflation a Gram matrix has lost four digits, and QR takes over.
_MOST_INFLATION = 1e4
_LEAST_RESIDUAL_SHARE = 1e-6
# A column is aliased if this little of its spread is its own, or only its rounding error.
_OWN_SPREAD, _ROUNDING = 1e-9, 4e-15


@dataclass(frozen=True)
class Problem:
    """All rows' sums. The first `fixed` working columns are in every model and never shrunk."""

    design: Design
    coordinates: Coordinates
    gram: Floats
    triangle: Floats | None  # rows whose Gram matrix is `gram`, when that lacks the digits
    design_gram: Floats  # of (1, design, response) less `shift`
    shift: Floats
    count: int
    fixed_terms: frozenset[int]
    given_terms: frozenset[int]  # of the user's sub-model, the fixed ones included

    @classmethod
    def of(
        cls,
        design: Design,
        moments: Moments,
        keep: Collection[int],
        sub: Collection[int],
        read_triangle: Callable[[Floats], Floats],
    ) -> Problem:
        """Order the columns and leave out aliased ones: of two alike, the more doubtful goes."""
        terms = range(len(design.terms))
        splines = {term for term in terms if design.spline_of(term)}
        kept_terms = np.array([term in keep for term in terms], dtype=bool)
        kept_terms |= margins(design)[kept_terms].any(axis=0)
        fixed = frozenset(splines | set(np.flatnonzero(kept_terms).tolist()))
        order = sorted(terms, key=lambda at: (at not in splines, at not in fixed, at not in sub))
        total = moments.grams.sum(axis=0)
        rounding = _ROUNDING**2 * total[0, 0] * moments.shift**2
        coordinates = Coordinates.of(design, order, total)
        spreads = coordinates.gram(total).diagonal() + coordinates.roughness
        coordinates = coordinates.only((spreads > rounding[coordinates.picked])[:-1])

        gram, triangle = coordinates.gram(total), None
        penalised = gram + np.diag(coordinates.roughness)
        unpenalised = np.count_nonzero(coordinates.roughness[:-1] == 0)
        # With more columns than rows all are aliased in a sense, but a few true copies are not.
        if unpenalised < moments.count + 50 and not _is_well_conditioned(penalised):
            triangle = coordinates.project(read_triangle(moments.shift).T).T
            rows = np.vstack([triangle, np.diag(np.sqrt(coordinates.roughness))])
            floors = _OWN_SPREAD**2 * penalised.diagonal() + rounding[coordinates.picked]
            kept = ordered_qr(rows, floors[:-1])
            if unpenalised - np.count_nonzero(~kept) < moments.count:
                coordinates, triangle = coordinates.only(kept), triangle[:, np.append(kept, True)]
                gram = coordinates.gram(total)
        given = fixed | frozenset(sub)
        return cls(
            design, coordinates, gram, triangle, total, moments.shift, moments.count, fixed, given
        )

    @property
    def size(self) -> int:
        """The number of working columns, the response aside."""
        return len(self.gram) - 1

    @cached_property
    def fixed(self) -> int:
        """The number of leading columns that every model has."""
        in_fixed_terms = np.isin(self.coordinates.terms[:-1], list(self.fixed_terms))
        return int(in_fixed_terms.sum()) + self.design.has_intercept

    @cached_property
    def candidate_terms(self) -> Ints:
        """The term of each column after the fixed ones."""
        return self.coordinates.terms[self.fixed : -1]

    @cached_property
    def unpenalised(self) -> int:
        """The fewest degrees of freedom that the full model can use."""
        return int(np.count_nonzero(self.coordinates.roughness[:-1] == 0))

    @cached_property
    def smooths(self) -> list[Ints]:
        """The penalised working columns of each penalised spline."""
        terms, rough = self.coordinates.terms, self.coordinates.roughness > 0
        return [np.flatnonzero(rough & (terms == term)) for term in dict.fromkeys(terms[rough])]

    @cached_property
    def aliased(self) -> Bools:
        """Which design columns are left out."""
        aliased = np.ones(self.coordinates.width, dtype=bool)
        aliased[self.coordinates.picked] = False
        for span, _ in self.coordinates.rotations:
            aliased[span] = False
        return aliased[1:-1]

    @cached_property
    def margins(self) -> Bools:
        """See `margins`."""
        return margins(self.design)

    def mask(self, terms: Collection[int]) -> Bools:
        """A mask over all terms."""
        return np.isin(np.arange(len(self.design.terms)), list(terms))

    def squared_error(self, coefficients: Floats) -> float:
        """The weighted residual sum of squares of working coefficients."""
        vector = np.append(coefficients, -1.0)
        if self.triangle is not None:
            return float(((self.triangle @ vector) ** 2).sum())
        return max(float(vector @ self.gram @ vector), 0.0)

    @cached_property
    def shrunk_columns(self) -> tuple[Floats | None, Ints]:
        """The columns that lasso and ridge penalise, one for every level of a factor.

        Returns them as sums of working columns (None if they are just the candidates), and the
        term of each.
        """
        design, terms = self.design, self.candidate_terms
        with_factor = [
            term
            for term, parts in enumerate(design.terms)
            if term not in self.fixed_terms
            and any(isinstance(design.bases[place], Factor) for place, _ in parts)
        ]
        if not with_factor:
            return None, terms
        cells = sum(np.prod([design.sizes[at] for at, _ in design.terms[t]]) for t in with_factor)
        if cells > 3 * MAX_DESIGN_COLUMNS:
            raise ShrinkwiseError(
                f"Lasso and ridge need a column for each of {cells:,} combinations of levels; the "
                f"limit is {3 * MAX_DESIGN_COLUMNS:,}. Use fewer interactions, or give sub=."
            )
        plain = np.flatnonzero(~np.isin(terms, with_factor))
        sums = [(term, each) for term in with_factor for each in design.every_level(term)]
        in_design = np.zeros((self.coordinates.width, len(sums)))
        for place, (_, multipliers) in enumerate(sums):
            in_design[[column + 1 for column in multipliers], place] = list(multipliers.values())
        levels = in_design[self.coordinates.picked[:-1]]
        aliased = np.flatnonzero(self.aliased & in_design[1:-1].any(axis=1)) + 1
        if len(aliased):
            stand_ins = self._in_working_columns(aliased)
            levels += stand_ins @ in_design[aliased]
            # An empty cell must cancel exactly, or its rounding error would be standardised.
            levels[abs(levels) < 1e-9 * abs(stand_ins) @ abs(in_design[aliased])] = 0.0
        expansion = np.hstack([np.eye(self.size)[:, self.fixed + plain], levels])
        return expansion, np.concatenate([terms[plain], [term for term, _ in sums]])

    def _in_working_columns(self, aliased: Ints) -> Floats:
        """Aliased columns as sums of the working columns."""
        gram = (self.gram + np.diag(self.coordinates.roughness))[:-1, :-1]
        crosses = self.coordinates.project(self.design_gram[:, aliased])[:-1]
        scales = np.sqrt(gram.diagonal())[:, None]
        sums = np.linalg.lstsq(gram / scales / scales.T, crosses / scales)[0]
        return np.where(abs(sums) > 1e-9 * abs(sums).max(axis=0, initial=0), sums / scales, 0.0)

    @cached_property
    def families(self) -> Ints:
        """A label for each working column that related terms, such as a, b and a:b, share."""
        labels = np.arange(len(self.design.terms) + 1)
        for term, margin in zip(*np.nonzero(self.margins), strict=True):
            labels[labels == labels[term]] = labels[margin]
        return labels[self.coordinates.terms[:-1]]


def margins(design: Design) -> Bools:
    """[a, b] says that term a needs term b, as an interaction needs its main effects."""
    needs = np.zeros((len(design.terms),) * 2, dtype=bool)
    parts = [frozenset(place for place, _ in term) for term in design.terms]
    for term, own in enumerate(parts):
        if len(own) > 1:
            needs[term] = [other < own for other in parts]
    return needs


def refuse_extreme_scales(design: Design, response: str, moments: Moments) -> None:
    """Raise if a column's squares overflowed."""
    overflowed = ~np.isfinite(moments.grams.diagonal(axis1=1, axis2=2)).all(axis=0)
    if overflowed.any():
        names = np.array(["the weights", *design.names, response])[overflowed].tolist()
        raise ShrinkwiseError(
            f"The values of {listing(names)} are too large to square, beyond about 1e150. "
            "Change their units."
        )


def _is_well_conditioned(gram: Floats) -> bool:
    sizes = gram.diagonal()
    kept, rows = ordered_cholesky(gram, GRAM_RESOLUTION * sizes[:-1])
    if not kept.all():
        return False
    inflation = (invert_upper(rows[:, :-1]) ** 2).sum(axis=1) * sizes[:-1]
    residual = sizes[-1] - rows[:, -1] @ rows[:, -1]
    return (
        inflation.max(initial=0) < _MOST_INFLATION and residual > _LEAST_RESIDUAL_SHARE * sizes[-1]
    )
