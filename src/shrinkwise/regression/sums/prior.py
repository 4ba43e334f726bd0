"""The components of the prior variance of a design's penalised columns."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.formula.bases import Component, SmoothKind
from shrinkwise.formula.design import Design
from shrinkwise.regression.sums.coordinates import WorkingCoordinates


class SmoothingPrior(NamedTuple):
    """Each component's variances, whose size is still to be estimated, and its price."""

    loadings: Floats  # (components, penalised working columns)
    prices: Floats

    @classmethod
    def of(cls, design: Design, coordinates: WorkingCoordinates) -> SmoothingPrior:
        """A spline has one component. A smooth states its own, and may share some."""
        penalised = np.flatnonzero(coordinates.roughness)
        terms, columns = coordinates.terms[penalised], coordinates.picked[penalised] - 1
        loadings: dict[SmoothKind | int, Floats] = defaultdict(lambda: np.zeros(len(penalised)))
        prices: dict[SmoothKind | int, float] = {}
        for term in np.unique(terms).tolist():
            own = terms == term
            components = [Component(1 / coordinates.roughness[penalised[own]])]
            if smooth := design.smooth_terms.get(term):
                cells = columns[own] - design.starts[term]
                components = [
                    each._replace(variances=each.variances[cells]) for each in smooth.components
                ]
            for component in components:
                key = component.shared_by or len(loadings)
                loadings[key][own], prices[key] = component.variances, component.price
        return cls(np.array(list(loadings.values())), np.array(list(prices.values())))
