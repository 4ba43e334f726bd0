"""What a regression's summary says of its absorbed and shrunk factors."""

from __future__ import annotations

import pandas as pd

from shrinkwise.core.errors import listing
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.regression.levels.rows import LevelRows
from shrinkwise.results.regression.model import RegressionModel

_NOTABLE_SPLIT = 0.1  # about this share of overfitting then goes unseen


def level_facts(fitted: FittedRegression) -> dict[str, str]:
    """Each factor, with its number of levels."""
    if not isinstance(fitted.rows, LevelRows):
        return {}
    kinds = {"Absorbed": fitted.rows.census.absorbed, "Shrunk": fitted.rows.census.shrunk}
    return {
        kind: listing([f"{each.label} ({len(each):,} levels)" for each in factors])
        for kind, factors in kinds.items()
        if factors
    }


def variance_tables(model: RegressionModel) -> dict[str, pd.DataFrame]:
    """One, if there are shrunk factors."""
    if model.predictor.levels is None or len(variances := model.variances) == 1:
        return {}
    table = variances.to_frame().assign(sd=variances**0.5, share=variances / variances.sum())
    return {"Variances (the full model's, by REML)": table}


def level_notes(fitted: FittedRegression, model: RegressionModel) -> list[str]:
    """Rows that say nothing, effects that cannot be compared, split levels and variances of 0."""
    rows, notes = fitted.rows, []
    if not isinstance(rows, LevelRows):
        return []
    if singletons := rows.census.singletons:
        notes.append(
            f"{singletons:,} row(s) are alone in an absorbed level, which fits them exactly. They "
            "do not change the coefficients, and are not counted in the standard errors."
        )
    if rows.connected_sets.any():
        notes.append(
            f"The absorbed levels fall into {rows.connected_sets.max() + 1:,} sets that no row "
            "links. Effects can be compared only within a set."
        )
    if fitted.options.folds.is_needed and (share := rows.split_share()) > _NOTABLE_SPLIT:
        notes.append(
            f"The folds cut across factors that have an effect for every {1 / share:.1f} rows, so "
            "cross-validation may flatter the larger models, and shrink too little."
        )
    if flat := [str(name) for name, variance in model.variances.iloc[:-1].items() if not variance]:
        notes.append(
            f"The variance of {listing(flat)} is estimated as 0: its levels differ no more than "
            "noise would make them, so their effects are all 0."
        )
    return notes
