"""Predictions as users get them: on either scale, with a status and warnings."""

from __future__ import annotations

import numpy as np
import pandas as pd

from shrinkwise.core.arrays import Bools
from shrinkwise.core.errors import listing, warn
from shrinkwise.formula.bases import level_values
from shrinkwise.formula.columns import Columns
from shrinkwise.formula.design import Design
from shrinkwise.mixed.levels import NO_LEVEL
from shrinkwise.regression.inference.prediction import Predictions
from shrinkwise.regression.levels.effects import LevelEffects

# A row's status is the last of these that holds.
OK, IMPUTED, EXTRAPOLATED, UNSEEN, MISSING = STATUSES = (
    "ok",
    "imputed",
    "extrapolated",
    "unseen level",
    "missing value",
)


def statuses(design: Design, rows: Columns, made: Predictions) -> pd.api.extensions.ExtensionArray:
    """Each row's status."""
    holds = {
        EXTRAPOLATED: design.beyond_splines(rows) | (made.far_column > 0) | made.is_capped,
        UNSEEN: made.is_unseen,
        MISSING: np.isnan(made.values[0]),
    }
    if design.fills is not None:
        holds = {IMPUTED: rows.missing(design.variables)} | holds
    codes = np.zeros(len(rows), dtype=np.int8)
    for status, where in holds.items():
        codes[where] = STATUSES.index(status)
    return pd.array(STATUSES, dtype="str").take(codes)


def warn_of_novelty(
    design: Design, levels: LevelEffects | None, rows: Columns, made: Predictions
) -> None:
    """One warning for all unseen levels, and one for all rows far out along a line."""
    design.beyond_splines(rows, warning=True)
    if made.is_unseen.any():
        places = _unseen(design, rows, made.is_unseen)
        places += _unseen_levels(levels, rows, made.is_unseen) if levels else []
        warn(
            f"Levels unseen in training: {'; '.join(places)}. Such "
            "a row is predicted at the factor's average effect, with a wider interval."
        )
    if made.is_capped.any():
        warn(
            f"No training row combined values like those at {rows.table.name_rows(made.is_capped)}"
            ". Their rate is held at twice the highest that was fitted: check those values."
        )
    if made.far_column.any():
        places = [
            f"{design.names[column - 1]!r} at {rows.table.name_rows(made.far_column == column)}"
            for column in np.unique(made.far_column[made.far_column > 0])
        ]
        warn(
            f"Far beyond the range that the model was fitted on: {listing(places)}. The model is "
            "extended there as it stands: check those values, and treat the results with care."
        )


def _unseen_levels(levels: LevelEffects, rows: Columns, among: Bools) -> list[str]:
    places = []
    for grouping in (each.grouping for each in levels.factors):
        if (unseen := (grouping.codes(rows) == NO_LEVEL) & among).any():
            values = rows.series(grouping.levels.columns[0])
            places.append(f"{grouping.label!r} at {rows.table.name_rows(unseen, values)}")
    if (unlinked := levels.is_unlinked(rows) & among).any():
        places.append(f"absorbed levels that no rows link, at {rows.table.name_rows(unlinked)}")
    return places


def _unseen(design: Design, rows: Columns, among: Bools) -> list[str]:
    places = []
    for factor in design.factors.values():
        if (unseen := factor.places(rows, design.scalings)[1] & among).any():
            values = level_values(factor.argument, rows, design.scalings)
            places.append(f"{factor.argument.label!r} at {rows.table.name_rows(unseen, values)}")
    return places
