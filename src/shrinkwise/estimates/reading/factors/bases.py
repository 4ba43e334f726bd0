"""The two bases for the columns of a `FactorCoding`: one for shrunk effects, one for unshrunk."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from shrinkwise.core.arrays import Floats, Ints
from shrinkwise.core.blocks import Source
from shrinkwise.estimates.reading.basis import ColumnSummary, CovariateBasis
from shrinkwise.estimates.reading.factors.coding import FactorCoding
from shrinkwise.estimates.reading.factors.survey import survey
from shrinkwise.estimates.reading.factors.terms import FactorTerms
from shrinkwise.estimates.units import Census, Units

_NO_DIRECTION = 1e-7  # a smaller singular value of part of an orthonormal matrix is rounding


@dataclass(frozen=True)
class FactorBases:
    """Both follow from one summary of the coding's columns, and of `follow`'s after them."""

    coding: FactorCoding
    fullest: Ints  # the most units in a cell of each component
    summary: ColumnSummary
    follow: str | None

    @classmethod
    def learn(
        cls, terms: FactorTerms, source: Source[Units], census: Census, follow: str | None
    ) -> FactorBases:
        """From units whose covariates are in compact form."""
        coding, fullest = survey(terms, source, census)
        summary = ColumnSummary.learn(source, coding.width, coding.expanded)
        return cls(coding, fullest, summary, follow)

    @cached_property
    def shrunk(self) -> CovariateBasis:
        """Each cell keeps its own column, between the free covariates and `follow`."""
        free, width = len(self.coding.terms.free_products), self.coding.width
        unshrunk = np.array([*range(free), *range(width, len(self.summary.mean))], int)
        kept, whiten = self.summary.whitening(unshrunk)
        effects = np.array([column for span in self._shrunk_spans for column in span], int)
        columns = np.concatenate([kept, effects])
        order = np.argsort(columns)
        transform = block_diag(whiten, np.eye(len(effects)))[np.ix_(order, order)]
        names = zip(self._on_design.names, self.coding.terms.design_columns, strict=False)
        left_out = [self.coding.terms.free_products[at] for at in range(free) if at not in kept]
        aliased = [
            name for name, (each, _) in names if not each.factors and each.multiplier in left_out
        ]
        return self._basis(columns[order], transform, tuple(aliased))

    @property
    def effect_rows(self) -> list[Ints]:
        """For each component, the rows of the centre's coefficients in the `shrunk` basis."""
        return [1 + np.searchsorted(self.shrunk.kept, span) for span in self._shrunk_spans]

    @cached_property
    def unshrunk(self) -> CovariateBasis:
        """It spans what the design does, and puts a cell with no data at the others' average."""
        summary, width = self.summary, self.coding.width
        kept, whiten = summary.whitening(np.arange(len(summary.mean)))
        transform = np.zeros((len(summary.mean), len(kept)))
        transform[kept] = whiten
        # An aliased column, less its regression on those kept, changes no fitted value.
        aliased = np.setdiff1d(np.arange(self.coding.spans[0].start, width), kept)
        plain = transform[:width, kept < width]
        null = np.eye(width)[:, aliased] - plain @ (plain.T @ summary.cov[:width, aliased])
        transform[:width] = _least_effects(transform[:width], null, self.coding.spans)
        columns = np.union1d(np.arange(width), kept)
        return self._basis(columns, transform[columns], self._on_design.aliased)

    def unobserved_effects(self) -> tuple[Floats, ...]:
        """For each outcome, the effects that only other outcomes have data on.

        Each is a row of weights on the centre's coefficients in the `unshrunk` basis.
        """
        width = self.coding.width
        effects = np.pad(self.unshrunk.transform[:width], ((0, 0), (1, 0)))
        return tuple(effects[~observed] for observed in self.coding.observed[:width].T)

    def coefficients(self, basis: CovariateBasis, coef: Floats) -> tuple[tuple[str, ...], Floats]:
        """The same centre on the design's own columns, baselines left out: names and values."""
        design, kept = self._on_design, list(basis.kept)
        slopes = basis.transform[:, : len(coef) - 1] @ coef[1:]
        covariance = (self._to_design.T @ self.summary.cov[:, kept] @ slopes)[list(design.kept)]
        projected = np.vstack([coef[0], design.transform.T @ covariance])
        return design.coefficients(projected[: design.plain_terms + len(coef) - basis.plain_terms])

    @property
    def _shrunk_spans(self) -> list[range]:
        """A cell for each unit cannot be told from the units' own spread, and is left to that."""
        parts = zip(self.coding.terms.components, self.coding.spans, self.fullest, strict=True)
        return [span if most > 1 or each.multiplier else range(0) for each, span, most in parts]

    @cached_property
    def _to_design(self) -> Floats:
        following = len(self.summary.mean) - self.coding.width
        return block_diag(self.coding.to_design(), np.eye(following))

    @cached_property
    def _on_design(self) -> CovariateBasis:
        summary = self.summary.combined(self._to_design)
        return CovariateBasis.of(summary, self.coding.terms.design.names, self.follow)

    def _basis(self, kept: Ints, transform: Floats, aliased: tuple[str, ...]) -> CovariateBasis:
        return replace(
            self._on_design,
            names=(),
            kept=tuple(kept.tolist()),
            mean=self.summary.mean,
            transform=transform,
            covariates=self.coding.width,
            aliased=aliased,
        )


def _least_effects(coefs: Floats, null: Floats, spans: list[range]) -> Floats:
    """Move each column of `coefs` along `null` to make the effects least, the finest first.

    A factor's effects then add up to 0, and an interaction keeps only what is its own.
    """
    null = np.linalg.qr(null)[0]
    for span in sorted(spans, key=len, reverse=True):
        left, sizes, right = np.linalg.svd(null[span])
        rank = np.count_nonzero(sizes > _NO_DIRECTION)
        coefs = coefs - null @ right[:rank].T @ ((left[:, :rank] / sizes[:rank]).T @ coefs[span])
        null = null @ right[rank:].T
    return coefs
