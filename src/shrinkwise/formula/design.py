"""A design: the recipe, fixed by the training data, that turns any rows into columns."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools, Floats
from shrinkwise.core.errors import ShrinkwiseError, listing, warn
from shrinkwise.core.garbage import collection_paused
from shrinkwise.core.limits import MAX_DESIGN_COLUMNS, MAX_WIDE_COLUMNS
from shrinkwise.data.dates import DateReading, as_moments
from shrinkwise.data.table import Table
from shrinkwise.formula.bases import Basis, BoundedNumber, Factor, Smooth, SmoothKind
from shrinkwise.formula.columns import Columns, RowsLeftOut
from shrinkwise.formula.expressions import Expression, Scalings
from shrinkwise.formula.learning import Learned
from shrinkwise.formula.parse import Formula, term_label
from shrinkwise.formula.splines import Spline


class Part(NamedTuple):
    """One of the bases that a term multiplies."""

    basis: int  # its place in the design
    drops_baseline: bool

    @property
    def first_column(self) -> int:
        """The first of the basis's columns that the term uses."""
        return 1 if self.drops_baseline else 0


@dataclass(frozen=True)
class Design:
    """Terms as products of bases. No method returns the intercept's column."""

    bases: tuple[Basis, ...]
    terms: tuple[tuple[Part, ...], ...]
    has_intercept: bool
    scalings: Scalings
    notes: tuple[str, ...] = ()
    dates: Mapping[str, DateReading] = field(default_factory=dict)
    fills: tuple[tuple[float, ...], ...] | None = None  # each basis's columns where it is missing
    offsets: tuple[Expression, ...] = ()  # added with no coefficient

    def __post_init__(self) -> None:
        if sum(self.widths) > MAX_WIDE_COLUMNS:
            raise self.width_error()

    def width_error(self) -> ShrinkwiseError:
        """That for having too many columns."""
        widest, remedy = int(np.argmax(self.widths)), "Use fewer terms."
        if self.widths[widest] > 1:
            remedy = (
                f"The largest term, {self.labels[widest]}, has {self.widths[widest]:,}. Leave it "
                "out, or merge rare levels. A factor of any size can be written (1|g) or, in a "
                "regression, passed as absorb=."
            )
        return ShrinkwiseError(
            f"The design has {sum(self.widths):,} columns; the limit is {MAX_DESIGN_COLUMNS:,}, or "
            f"{MAX_WIDE_COLUMNS:,} in a regression where those that vary outnumber the rows. "
            f"{remedy}"
        )

    @classmethod
    @collection_paused()
    def of(cls, formula: Formula, learned: Learned) -> Design:
        """Code the terms as R does: a factor drops its baseline if the rest of its term is in."""
        places = {atom: place for place, atom in enumerate(formula.atoms)}
        bases = tuple(learned.bases[atom] for atom in formula.atoms)
        has_interactions = any(len(term) > 1 for term in formula.terms)
        present = {frozenset(term) for term in formula.terms if has_interactions}
        if formula.has_intercept:
            present.add(frozenset())
        terms: list[tuple[Part, ...]] = []
        for term in formula.terms:
            if len(term) == 1 and not bases[place := places[term[0]]].has_baseline:
                terms.append((Part(place, False),))
                continue
            parts = []
            for atom in term:
                basis, rest = learned.bases[atom], frozenset(term) - {atom}
                parts.append(Part(places[atom], basis.has_baseline and rest in present))
                if basis.has_baseline and not rest:
                    present.add(rest)  # all its levels together make an intercept
                if rest and not basis.can_interact:
                    raise ShrinkwiseError(
                        f"A penalised spline cannot be in the interaction {term_label(term)}. "
                        "Write s(x, by=g) or s(a, b), or give it a size, as in s(x, intervals=3)."
                    )
            terms.append(tuple(parts))
        notes = tuple(learned.notes)
        return cls(
            bases,
            tuple(terms),
            formula.has_intercept,
            learned.scalings,
            notes,
            offsets=formula.offsets,
        ).extended(learned.bends)

    def extended(self, smooths: Sequence[Smooth]) -> Design:
        """With a term for each of these after the others. Any fills are yet to be learned."""
        if not smooths:
            return self
        added = tuple((Part(len(self.bases) + at, False),) for at in range(len(smooths)))
        return replace(self, bases=(*self.bases, *smooths), terms=self.terms + added, fills=None)

    @cached_property
    def factors(self) -> dict[int, Factor]:
        """The bases that are factors, by their place."""
        return {at: basis for at, basis in enumerate(self.bases) if isinstance(basis, Factor)}

    @cached_property
    def factor_terms(self) -> list[int]:
        """The terms that have columns, and are made of factors alone."""
        return [
            term
            for term, parts in enumerate(self.terms)
            if self.widths[term] and all(part.basis in self.factors for part in parts)
        ]

    @cached_property
    def splines(self) -> dict[int, Spline | Smooth]:
        """The bases that are splines or made of them, by their place."""
        return {at: one for at, one in enumerate(self.bases) if isinstance(one, Spline | Smooth)}

    @cached_property
    def smooth_terms(self) -> dict[int, Smooth]:
        """The bends, pairs, surfaces and curves by level, by their term."""
        return {term: one for term, one in self.spline_terms.items() if isinstance(one, Smooth)}

    @cached_property
    def optional_terms(self) -> frozenset[int]:
        """The bends and pairs that s(.) offers."""
        return frozenset(term for term, smooth in self.smooth_terms.items() if smooth.is_optional)

    @cached_property
    def bend_of(self) -> dict[int, int]:
        """For the straight term of each column that may bend, the term that bends it."""
        smooths = self.smooth_terms.items()
        bends = {one.argument: term for term, one in smooths if one.kind is SmoothKind.BEND}
        return {
            term: bends[line.argument]
            for term, line in self.lines.items()
            if line.argument in bends
        }

    @cached_property
    def lines(self) -> dict[int, BoundedNumber]:
        """The numbers in s(.), by their term."""
        alone = {
            at: self.bases[term[0].basis] for at, term in enumerate(self.terms) if not term[1:]
        }
        return {term: basis for term, basis in alone.items() if isinstance(basis, BoundedNumber)}

    @cached_property
    def labels(self) -> list[str]:
        """The name of each term."""
        labels = [basis.label for basis in self.bases]
        return [":".join([labels[part.basis] for part in term]) for term in self.terms]

    @cached_property
    def sizes(self) -> list[int]:
        """The number of columns of each basis, baseline included."""
        return [len(basis.suffixes) for basis in self.bases]

    @cached_property
    def widths(self) -> list[int]:
        """The number of columns of each term."""
        return [math.prod(map(self.width_of, term)) for term in self.terms]

    def width_of(self, part: Part) -> int:
        """The number of its basis's columns that a part uses."""
        return self.sizes[part.basis] - part.first_column

    @cached_property
    def starts(self) -> list[int]:
        """The first column of each term, and then the number of columns."""
        return list(itertools.accumulate(self.widths, initial=0))

    def columns_of(self, term: int) -> range:
        """The columns of one term."""
        return range(self.starts[term], self.starts[term + 1])

    @cached_property
    def names(self) -> list[str]:
        """The name of each column."""

        def part_names(part: Part) -> list[str]:
            basis = self.bases[part.basis]
            if part.drops_baseline:
                return [f"{basis.label}[T.{suffix[1:]}" for suffix in basis.suffixes[1:]]
            return [basis.label + suffix for suffix in basis.suffixes]

        names: list[str] = []
        for term in self.terms:
            if len(term) == 1:
                names += part_names(term[0])
            else:
                names += map(":".join, itertools.product(*map(part_names, term)))
        counts = Counter([*names, "Intercept"] if self.has_intercept else names)
        if repeated := [repr(name) for name, count in counts.items() if count > 1]:
            raise ShrinkwiseError(
                f"Two coefficients would be named {listing(repeated)}. Rename one."
            )
        return names

    def check_names(self) -> None:
        """Refuse now, rather than when they are first shown, columns that share a name."""
        _ = self.names

    @cached_property
    def variables(self) -> list[str]:
        """The input columns used."""
        return list(dict.fromkeys(name for each in self._expressions for name in each.columns))

    @property
    def _expressions(self) -> list[Expression]:
        return [*(basis.argument for basis in self.bases), *self.offsets]

    def offset(self, rows: Columns) -> Floats:
        """The sum of the offsets in each row, NaN where one is missing."""
        values = (each.evaluate(rows, self.scalings) for each in self.offsets)
        return sum(values, np.zeros(len(rows)))

    @cached_property
    def text_variables(self) -> list[str]:
        """The input columns that are read as labels."""
        names = [name for each in self._expressions for name in each.compared_with_text()]
        factors = [factor.argument for factor in self.factors.values()]
        names += [argument.columns[0] for argument in factors if argument.is_column]
        return list(dict.fromkeys(names))

    @cached_property
    def number_variables(self) -> list[str]:
        """The input columns that are read as numbers."""
        texts = set(self.text_variables)
        return [name for name in self.variables if name not in texts]

    def pieces(self, rows: Columns, left_out: RowsLeftOut = None) -> list[Floats]:
        """Each term's (columns, rows) values, views of the input where possible.

        Infinities are not looked for. Rows that are left out may hold unseen levels.
        """
        return self.products(self.filled(self.basis_values(rows, left_out)))

    def basis_values(self, rows: Columns, left_out: RowsLeftOut) -> list[Floats]:
        """Each basis's (columns, rows) values."""
        return [basis.columns(rows, self.scalings, left_out) for basis in self.bases]

    def filled(self, values: list[Floats]) -> list[Floats]:
        """The bases' values with the missing ones filled in, if the design imputes."""
        if self.fills is None:
            return values
        return [
            np.where(np.isnan(own), np.array(fill)[:, None], own)
            for own, fill in zip(values, self.fills, strict=True)
        ]

    def products(self, values: list[Floats]) -> list[Floats]:
        """Each term's (columns, rows) values, from those of the bases."""

        def of_part(part: Part) -> Floats:
            return values[part.basis][1:] if part.drops_baseline else values[part.basis]

        return [
            functools.reduce(_row_products, map(of_part, term)) if term[1:] else of_part(term[0])
            for term in self.terms
        ]

    def matrix(self, table: Table) -> Floats:
        """The (rows, columns) matrix, NaN throughout a row that has a missing value."""
        rows = Columns.of(table, self.variables)
        rows.refuse_infinite(self.number_variables)
        matrix = np.vstack([np.empty((0, len(rows))), *self.pieces(rows)]).T
        matrix[rows.missing(self.variables)] = np.nan
        self.beyond_splines(rows, warning=True)
        return matrix

    def beyond_splines(self, rows: Columns, warning: bool = False) -> Bools:
        """The rows in which a spline is extended past the range of its training data."""
        anywhere = np.zeros(len(rows), dtype=bool)
        for term, spline, extension in self._named_splines():
            values, (low, high) = spline.argument.evaluate(rows, self.scalings), spline.limits
            beyond = (values < low) | (values > high)
            anywhere |= beyond
            if warning and beyond.any():
                label, limits = spline.argument.label, f"{low:g} to {high:g}"
                shown: Floats | pd.Series = values
                if label in self.dates:
                    limits = " to ".join(as_moments(np.array(spline.limits)).astype(str))
                    shown = rows.series(label).astype(str)
                warn(
                    f"{label!r} is beyond the range that {term} was "
                    f"fitted on, {limits}, at {rows.table.name_rows(beyond, shown)}"
                    f". The curve is extended there {extension}: treat it with care."
                )
        return anywhere

    def _named_splines(self) -> Iterator[tuple[str, Spline, str]]:
        """Each spline that the formula names: its term's label, and how it goes on."""
        for basis in self.splines.values():
            if isinstance(basis, Spline):
                yield basis.label, basis, "as a straight line"
            elif not basis.is_optional:
                for margin in basis.margins:
                    if isinstance(margin.basis, Spline):
                        yield basis.label, margin.basis, "straight, and then level"

    def spline_of(self, term: int) -> Spline | Smooth | None:
        """The spline that makes up a term on its own, if one does."""
        return self.spline_terms.get(term)

    @cached_property
    def spline_terms(self) -> dict[int, Spline | Smooth]:
        """The same, by term."""
        return {
            term: self.splines[parts[0].basis]
            for term, parts in enumerate(self.terms)
            if len(parts) == 1 and parts[0].basis in self.splines
        }

    @property
    def spline_names(self) -> list[str]:
        """The columns of the splines, whose coefficients mean little one by one."""
        return [
            self.names[column] for term in self.spline_terms for column in self.columns_of(term)
        ]

    @property
    def penalised_names(self) -> list[str]:
        """Those of them whose spline has a penalty."""
        return [
            self.names[column]
            for term, one in self.spline_terms.items()
            if isinstance(one, Smooth) or one.penalty
            for column in self.columns_of(term)
        ]

    def term_of(self, bases: Iterable[int]) -> int:
        """The term that is the product of these bases."""
        return self._term_places[frozenset(bases)]

    @cached_property
    def _term_places(self) -> dict[frozenset[int], int]:
        return {frozenset(part.basis for part in term): at for at, term in enumerate(self.terms)}

    @cached_property
    def margins(self) -> Bools:
        """[a, b] says that term a needs term b, as an interaction needs its main effects."""
        needs = np.zeros((len(self.terms),) * 2, dtype=bool)
        for term in range(len(self.terms)):
            if margins := self._margins_of(term):
                needs[term, margins] = True
        return needs

    def with_margins(self, terms: Iterable[int]) -> frozenset[int]:
        """These terms, and those that they need."""
        return frozenset(each for term in terms for each in (term, *self._margins_of(term)))

    def _margins_of(self, term: int) -> list[int]:
        if len(self.terms[term]) == 1:
            return []
        own = frozenset(part.basis for part in self.terms[term])
        nested = (other for basis in own for other in self._led_by.get(basis, ()) if other < own)
        return [self._term_places[other] for other in nested]

    @cached_property
    def _led_by(self) -> dict[int, list[frozenset[int]]]:
        """Each term's bases, under the first of them."""
        led: dict[int, list[frozenset[int]]] = {}
        for bases in self._term_places:
            led.setdefault(min(bases), []).append(bases)
        return led


def _row_products(left: Floats, right: Floats) -> Floats:
    with np.errstate(invalid="ignore", over="ignore"):
        return (left[:, None] * right[None]).reshape(len(left) * len(right), left.shape[1])
