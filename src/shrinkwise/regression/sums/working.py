"""A design in working coordinates: all rows' sums, and the roles of its columns."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from shrinkwise.core.arrays import Bools, Floats, Ints
from shrinkwise.core.errors import ShrinkwiseError
from shrinkwise.core.grams import Gram, RowGram, block
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS
from shrinkwise.core.triangles import (
    GRAM_RESOLUTION,
    invert_upper,
    ordered_cholesky,
    ordered_qr,
)
from shrinkwise.formula.design import Design
from shrinkwise.regression.sums.baselines import every_level
from shrinkwise.regression.sums.coordinates import WorkingCoordinates
from shrinkwise.regression.sums.kept_rows import unavailable
from shrinkwise.regression.sums.prior import SmoothingPrior

# Past this variance inflation a Gram matrix has lost four digits, and QR takes over.
_MOST_INFLATION = 1e4
_LEAST_RESIDUAL_SHARE = 1e-6  # of the total sum of squares; below it, likewise
# A column is aliased if this little of its spread is its own, or only its rounding error.
_OWN_SPREAD, _ROUNDING = 1e-9, 4e-15
# With more columns than rows all are aliased in a sense, but up to this many may be true copies.
_MOST_COPIES = 50
_MOST_LEVEL_COLUMNS = 3 * MAX_DESIGN_COLUMNS  # room for the baselines of the widest design
_SPARSE_LEVELS = 200  # from so many on, a sparse product saves more than it costs to set up


class ShrunkColumns(NamedTuple):
    """The columns that lasso and ridge penalise, one for every level of a factor."""

    plain: Ints  # the working columns that have no factor, which come first
    levels: Any  # (size, others), perhaps sparse: each of the others as a sum of working columns
    terms: Ints

    def of(self, matrix: Floats, first: int = 0) -> Floats:
        """Turn a last axis that runs over the working columns from `first` on into these."""
        if len(self.plain) == len(self.terms) == matrix.shape[-1]:
            return matrix
        parts = matrix[..., self.plain - first], matrix @ self.levels[first:]
        return np.concatenate(parts, axis=-1)

    def gram(self, gram: Floats, first: int) -> Floats:
        """Their Gram matrix, from that of the working columns from `first` on."""
        if len(self.plain) == len(self.terms) == len(gram):
            return gram
        for _ in range(2):  # a sparse matrix is only quick on the left
            gram = np.vstack([gram[self.plain - first], self.levels[first:].T @ gram]).T
        return gram.T

    def in_working(self, coefficients: Floats) -> Floats:
        """The working coefficients that amount to these columns' coefficients."""
        working = self.levels @ coefficients[len(self.plain) :]
        working[self.plain] += coefficients[: len(self.plain)]
        return working


@dataclass(frozen=True)
class WorkingDesign:
    """The first `fixed` working columns are in every model. The rest are the candidates."""

    design: Design
    coordinates: WorkingCoordinates
    gram: Gram
    triangle: Floats | None  # rows whose Gram matrix is `gram`, when that lacks the digits
    design_gram: Gram  # of (1, design, response) less `shift`
    shift: Floats
    count: int  # of rows, less `absorbed_df`
    fixed_terms: frozenset[int]
    partialled_gram: Floats | None = None  # `design_gram` less any factors' effects, as `gram` is
    absorbed_df: int = 0

    @classmethod
    def of(
        cls,
        design: Design,
        design_gram: Gram,
        shift: Floats,
        count: int,
        keep: Collection[int],
        sub: Collection[int],
        read_triangle: Callable[[], Floats],
    ) -> WorkingDesign:
        """Order the columns and leave out aliased ones: of two alike, the more doubtful goes."""
        terms = range(len(design.terms))
        splines = set(design.spline_terms)
        fixed = design.with_margins(keep) | splines
        first = sorted(
            {*fixed, *sub}, key=lambda at: (at not in splines, at not in fixed, at not in sub, at)
        )
        order = list(dict.fromkeys([*first, *terms]))
        rounding = _ROUNDING**2 * design_gram[0, 0] * shift**2
        coordinates = WorkingCoordinates.of(design, order, design_gram)
        coordinates, gram, triangle = _without_aliased(
            coordinates, design_gram, rounding[coordinates.picked], count, read_triangle
        )
        working = cls(design, coordinates, gram, triangle, design_gram, shift, count, fixed)
        if isinstance(gram, RowGram):
            if working.size < count:  # once the constant columns are left out
                raise design.width_error()
            if working.fixed > MAX_DESIGN_COLUMNS:
                raise unavailable("so many terms in keep=", "Keep fewer")
        return working

    def partialled(
        self,
        left: Floats,
        absorbed_df: int,
        least_share: float,
        read_triangle: Callable[[], Floats],
    ) -> WorkingDesign:
        """With the Gram matrix that some factors leave, less the columns of which it has none."""
        has_own = left.diagonal() > least_share * self.design_gram.diagonal()
        left, count = np.where(np.outer(has_own, has_own), left, 0.0), self.count - absorbed_df
        floors = least_share * self.gram.diagonal()
        coordinates, gram, triangle = _without_aliased(
            self.coordinates, left, floors, count, read_triangle
        )
        return replace(
            self,
            coordinates=coordinates,
            gram=gram,
            triangle=triangle,
            count=count,
            partialled_gram=left,
            absorbed_df=absorbed_df,
        )

    @property
    def rows_used(self) -> int:
        """The number of rows, whatever the absorbed levels use of them."""
        return self.count + self.absorbed_df

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights."""
        return float(self.design_gram[0, 0])

    def weight_of(self, gram: Gram, count: int) -> float:
        """The sum of the weights of `count` rows that have this working Gram matrix."""
        if self.design.has_intercept and self.partialled_gram is None:
            return float(gram[0, 0])
        return self.total_weight * count / self.count  # no column of ones holds it

    @property
    def size(self) -> int:
        """The number of working columns, the response aside."""
        return len(self.gram) - 1

    @cached_property
    def fixed(self) -> int:
        """The number of leading columns that every model has."""
        columns = int(
            np.count_nonzero(np.isin(self.coordinates.terms[:-1], list(self.fixed_terms)))
        )
        return columns + 1 if self.design.has_intercept else columns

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
    def prior(self) -> SmoothingPrior:
        """That of the penalised working columns."""
        return SmoothingPrior.of(self.design, self.coordinates)

    @cached_property
    def optional(self) -> Bools:
        """Which working columns are the bends and pairs that s(.) offers."""
        return np.isin(self.coordinates.terms[:-1], list(self.design.optional_terms))

    def only(self, kept: Bools) -> WorkingDesign:
        """With some of the working columns. The mask does not cover the response, which stays."""
        columns = np.append(kept, True)
        return replace(
            self,
            coordinates=self.coordinates.only(kept),
            gram=block(self.gram, np.flatnonzero(columns)),
            triangle=None if self.triangle is None else self.triangle[:, columns],
        )

    @cached_property
    def aliased(self) -> Bools:
        """Which design columns are left out."""
        aliased = np.ones(self.coordinates.width, dtype=bool)
        aliased[self.coordinates.picked] = False
        for span, _ in self.coordinates.rotations:
            aliased[span] = False
        return aliased[1:-1]

    @property
    def aliased_names(self) -> tuple[str, ...]:
        """The names of the design columns that are left out."""
        return tuple(self.design.names[at] for at in np.flatnonzero(self.aliased))

    def about_centre(self, coefficients: Floats) -> Floats:
        """Working coefficients as the prediction at `shift`, and the design's slopes."""
        lifted = self.coordinates.lift(coefficients)
        lifted[0] += self.shift[-1]
        return lifted

    def in_design(self, coefficients: Floats) -> Floats:
        """Working coefficients as the intercept, and the design's slopes."""
        return uncentre(self.about_centre(coefficients), self.shift[:-1])

    def design_map(self) -> Floats:
        """The linear part of `in_design`, as a matrix."""
        return uncentre(self.coordinates.lift(np.eye(self.size)), self.shift[:-1])

    def term_contrasts(self, term: int, contrasts: Floats) -> Floats:
        """Rows of contrasts of one term's coefficients, as contrasts of the working ones."""
        padded = np.zeros((self.coordinates.width, len(contrasts)))
        padded[np.array(self.design.columns_of(term)) + 1] = contrasts.T
        return self.coordinates.project(padded)[:-1].T

    def term_means(self, term: int) -> Floats:
        """The weighted means of one term's design columns."""
        own = np.array(self.design.columns_of(term)) + 1
        return self.shift[own] + self.design_gram[0, own] / self.total_weight

    @cached_property
    def shrunk_columns(self) -> ShrunkColumns:
        """The candidates, with each factor's baseline restored so that no level is favoured."""
        design, terms = self.design, self.candidate_terms
        with_factor = [
            term
            for term, parts in enumerate(design.terms if design.factors else ())
            if term not in self.fixed_terms and any(part.basis in design.factors for part in parts)
        ]
        if not with_factor:
            return ShrunkColumns(np.arange(self.fixed, self.size), np.zeros((self.size, 0)), terms)
        cells = sum(
            np.prod([design.sizes[part.basis] for part in design.terms[term]])
            for term in with_factor
        )
        most = (
            _MOST_LEVEL_COLUMNS * MAX_DESIGN_COLUMNS // max(design.starts[-1], MAX_DESIGN_COLUMNS)
        )
        if cells > most:
            raise ShrinkwiseError(
                f"Lasso and ridge need a column for each of {cells:,} combinations of levels; the "
                f"limit is {most:,}. Use fewer interactions, or give sub=."
            )
        plain = np.flatnonzero(~np.isin(terms, with_factor))
        sums = [(term, each) for term in with_factor for each in every_level(design, term)]
        in_design = np.zeros((self.coordinates.width, len(sums)))
        for place, (_, multipliers) in enumerate(sums):
            in_design[[column + 1 for column in multipliers], place] = list(multipliers.values())
        levels = in_design[self.coordinates.picked[:-1]]
        aliased = np.flatnonzero(self.aliased & in_design[1:-1].any(axis=1)) + 1
        if len(aliased):
            equivalents = self.in_working_columns(aliased)
            levels += equivalents @ in_design[aliased]
            # An empty cell must cancel exactly, or its rounding error would be standardised.
            levels[abs(levels) < _OWN_SPREAD * abs(equivalents) @ abs(in_design[aliased])] = 0.0
        if len(sums) >= _SPARSE_LEVELS:
            from scipy.sparse import csr_array  # which is slow to import

            levels = csr_array(levels)
        owners = np.concatenate([terms[plain], [term for term, _ in sums]])
        return ShrunkColumns(self.fixed + plain, levels, owners)

    def in_working_columns(self, aliased: Ints) -> Floats:
        """Aliased columns as sums of the working columns."""
        if isinstance(self.gram, RowGram):  # it leaves out only those that are 0 once centred
            return np.zeros((self.size, len(aliased)))
        gram = (self.gram + np.diag(self.coordinates.roughness))[:-1, :-1]
        whole = self.design_gram if self.partialled_gram is None else self.partialled_gram
        crosses = self.coordinates.project(whole[:, aliased])[:-1]
        scales = np.sqrt(gram.diagonal())[:, None]
        sums = np.linalg.lstsq(gram / scales / scales.T, crosses / scales)[0]
        return np.where(
            abs(sums) > _OWN_SPREAD * abs(sums).max(axis=0, initial=0), sums / scales, 0.0
        )

    @cached_property
    def families(self) -> Ints:
        """A label for each working column that related terms, such as a, b and a:b, share."""
        labels = np.arange(len(self.design.terms) + 1)
        for term, margin in zip(*np.nonzero(self.design.margins), strict=True):
            labels[labels == labels[term]] = labels[margin]
        return labels[self.coordinates.terms[:-1]]


def uncentre(coefficients: Floats, centre: Floats) -> Floats:
    """Turn the prediction at `centre` into the intercept, for a vector or for columns."""
    return np.concatenate([[coefficients[0] - centre @ coefficients], coefficients[1:]])


def _without_aliased(
    coordinates: WorkingCoordinates,
    design_gram: Gram,
    rounding: Floats,
    count: int,
    read_triangle: Callable[[], Floats],
) -> tuple[WorkingCoordinates, Gram, Floats | None]:
    """The columns with more than `rounding` of their own, their Gram matrix and any triangle."""
    spreads = coordinates.gram(design_gram).diagonal() + coordinates.roughness
    varies = (spreads > rounding)[:-1]
    coordinates, rounding = coordinates.only(varies), rounding[:-1][varies]

    gram, triangle = coordinates.gram(design_gram), None
    if isinstance(gram, RowGram):
        return coordinates, gram, gram.rows
    penalised = gram + np.diag(coordinates.roughness) if coordinates.roughness.any() else gram
    unpenalised = np.count_nonzero(coordinates.roughness[:-1] == 0)
    if unpenalised < count + _MOST_COPIES and not _is_well_conditioned(penalised):
        triangle = coordinates.project(read_triangle().T).T
        rows = np.vstack([triangle, np.diag(np.sqrt(coordinates.roughness))])
        kept = ordered_qr(rows, _OWN_SPREAD**2 * penalised.diagonal()[:-1] + rounding)
        if unpenalised - np.count_nonzero(~kept) < count:
            coordinates, triangle = coordinates.only(kept), triangle[:, np.append(kept, True)]
            gram = coordinates.gram(design_gram)
    return coordinates, gram, triangle


def _is_well_conditioned(gram: Floats) -> bool:
    sizes = gram.diagonal()
    kept, rows = ordered_cholesky(gram, GRAM_RESOLUTION * sizes[:-1])
    if not kept.all():
        return False
    inverse = invert_upper(rows[:, :-1])
    inflation = np.vecdot(inverse, inverse) * sizes[:-1]
    residual = sizes[-1] - rows[:, -1] @ rows[:, -1]
    return (
        inflation.max(initial=0) < _MOST_INFLATION and residual > _LEAST_RESIDUAL_SHARE * sizes[-1]
    )
