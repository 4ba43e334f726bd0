"""A saved regression. The keys here are the file format, whatever the classes are called."""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace

import numpy as np

from shrinkwise.core.arrays import Floats
from shrinkwise.core.schema import Field, Json
from shrinkwise.formula.design import Design
from shrinkwise.formula.saved import (
    design_from_format_1,
    read_design,
    with_saved_dates,
    write_dates,
    write_design,
)
from shrinkwise.regression.estimators.catalogue import ESTIMATORS
from shrinkwise.regression.glm.families import FAMILIES, POISSON
from shrinkwise.regression.glm.outcome import Outcome
from shrinkwise.regression.inference.counts import CountLaw
from shrinkwise.regression.inference.error_law import SCORES, ErrorLaw
from shrinkwise.regression.inference.original_mean import MeanShift
from shrinkwise.regression.inference.prediction import PredictionError, Predictor
from shrinkwise.regression.inference.support import Support
from shrinkwise.regression.inference.weight_law import WeightLaw
from shrinkwise.results.saved.level_effects import read_levels, write_levels

_LARGEST_LOG = 700.0  # its exponential is still a float


@dataclass(frozen=True, repr=False)
class RegressionRecord:
    """All that a saved regression holds."""

    formula: str
    estimator: str
    response: str
    count: int  # of training rows
    matrix_columns: tuple[str, ...]  # the names given to a matrix's columns, if the data was one
    aliased: tuple[str, ...]
    predictor: Predictor


def write_regression(record: RegressionRecord) -> Json:
    """The record as JSON values and arrays."""
    predictor, error = record.predictor, record.predictor.error
    written: Json = {
        "formula": record.formula,
        "estimator": record.estimator,
        "response": record.response,
        "rows_used": record.count,
        "matrix_columns": record.matrix_columns,
        "design": write_design(predictor.design),
        "dates": write_dates(predictor.design),
        "fills": predictor.design.fills,
        "support": _write_support(predictor.support) if predictor.support else None,
        "aliased": record.aliased,
        "centre": predictor.centre,
        "coefficients": predictor.coefficients,
        "interval": {
            "noise_variance": error.noise_variance,
            "df": error.df,
            "covariance_root": error.covariance_root,
            "weights_column": error.weights,
            "typical_weight": error.typical_weight,
            "law": _write_law(error.law) if error.law else None,
            "interval_weight_law": _write_weight_law(error.interval_weight_law),
            "mean_weight_law": _write_weight_law(error.mean_weight_law),
            "mean_shift": _write_mean_shift(error.mean_shift),
        },
    }
    if predictor.levels is not None:
        # Under another key, so that a release which knows no levels does not predict without them.
        written["within_coefficients"] = written.pop("coefficients")
        return written | {"levels": write_levels(predictor.levels)}
    if predictor.outcome is None:
        return written
    # Under another key, so that a release which knows no links refuses the file, and does not
    # give log odds for probabilities.
    written["link_coefficients"] = written.pop("coefficients")
    return written | {
        "outcome": _write_outcome(predictor.outcome, error.count_law, predictor.ceiling)
    }


def _write_outcome(outcome: Outcome, law: CountLaw | None, ceiling: float | None) -> Json:
    return {
        "family": outcome.family.name,
        "levels": outcome.levels,
        "trials": outcome.trials,
        "exposure": outcome.exposure,
        "count_variance": None if law is None else [law.linear, law.quadratic],
        "ceiling": ceiling,
    }


def _write_support(support: Support) -> Json:
    return {
        "ranges": support.limits,
        "level_shares": list(support.level_shares.values()),
        "effect_variances": support.effect_variances,
        "level_variances": list(support.level_variances.values()),
    }


def _write_law(law: ErrorLaw) -> Json:
    return {
        "knots": law.knots,
        "locations": law.locations,
        "log_scales": law.log_scales,
        "slopes": law.slopes,
        "slope_limits": law.slope_limits,
        "quantiles": law.quantiles,
        "reach": law.reach,
        "noise_share": law.noise_share,
    }


def _write_weight_law(law: WeightLaw | None) -> Json | None:
    if law is None:
        return None
    return {
        "variance": law.variance,
        "power": law.power,
        "typical_weight": law.typical_weight,
        "least_weight": law.least_weight,
    }


def _write_mean_shift(shift: MeanShift | None) -> Json | None:
    if shift is None:
        return None
    return {"knots": shift.knots, "heights": shift.heights, "limits": shift.limits}


def read_regression(saved: Field) -> RegressionRecord:
    """The inverse of `write_regression`."""
    design = _with_dates_and_fills(saved, read_design(saved["design"]))
    width = len(design.names) + 1
    centre = saved["centre"].array([width])
    saved["centre"].require(centre[0] == 0, "start with 0")
    outcome = _read_outcome(saved) if "outcome" in saved.fields() else None
    levels = read_levels(saved["levels"], width) if "levels" in saved.fields() else None
    key = "within_coefficients" if levels else "link_coefficients" if outcome else "coefficients"
    coefficients = saved[key].array([width])
    aliased = saved["aliased"].names()
    saved["aliased"].require(set(aliased) <= set(design.names), "name columns of the design")
    matrix_columns = saved["matrix_columns"].names()
    if matrix_columns:
        has_variables = set(design.variables) <= set(matrix_columns)
        saved["matrix_columns"].require(has_variables, "have every column that the design uses")
    error = _read_interval(saved["interval"], width)
    if outcome and outcome.family is POISSON:
        variance = saved["outcome"]["count_variance"].array([2], 0, sys.float_info.max)
        error = replace(error, count_law=CountLaw(*variance.tolist()))
    ceiling = saved["outcome"].optional("ceiling") if outcome else None
    support = _read_support(saved["support"], design) if saved.optional("support") else None
    return RegressionRecord(
        formula=saved["formula"].text(),
        estimator=saved["estimator"].choice(ESTIMATORS),
        response=saved["response"].text(),
        count=saved["rows_used"].whole(low=1),
        matrix_columns=matrix_columns,
        aliased=aliased,
        predictor=Predictor(
            design,
            centre,
            coefficients,
            error,
            support,
            outcome,
            levels,
            ceiling.number() if ceiling else None,
        ),
    )


def _read_outcome(regression: Field) -> Outcome:
    saved = regression["outcome"]
    levels, trials, exposure = map(saved.optional, ("levels", "trials", "exposure"))
    labels = None
    if levels is not None:
        other, event = levels.items(2)
        labels = other.text(), event.text()
    return Outcome(
        FAMILIES[saved["family"].choice(FAMILIES)],
        regression["response"].text(),
        labels,
        trials=None if trials is None else trials.text(),
        exposure=None if exposure is None else exposure.text(),
    )


def _with_dates_and_fills(saved: Field, design: Design) -> Design:
    fills = None
    if saved.optional("fills"):
        items = zip(saved["fills"].items(len(design.bases)), design.sizes, strict=True)
        fills = tuple(tuple(item.array([size]).tolist()) for item, size in items)
    return replace(with_saved_dates(saved["dates"], design), fills=fills)


def _read_support(saved: Field, design: Design) -> Support:
    shares = zip(design.factors, saved["level_shares"].items(len(design.factors)), strict=True)
    unseen = saved["level_variances"].array([len(design.factors)], 0, sys.float_info.max)
    return Support(
        level_variances=dict(zip(design.factors, unseen.tolist(), strict=True)),
        limits=saved["ranges"].array([2, len(design.names) + 1]),
        level_shares={at: item.array([design.sizes[at]], 0, 1) for at, item in shares},
        effect_variances=saved["effect_variances"].array(
            [len(design.bases)], 0, sys.float_info.max
        ),
    )


def _read_knots(saved: Field) -> Floats:
    knots = saved.array([None])
    saved.require(len(knots) and (np.diff(knots) > 0).all(), "rise, and not be empty")
    return knots


def _read_weight_law(saved: Field | None) -> WeightLaw | None:
    if saved is None:
        return None
    return WeightLaw(
        variance=saved["variance"].number(0, sys.float_info.max),
        power=saved["power"].number(0, 1),
        typical_weight=saved["typical_weight"].positive(),
        least_weight=saved["least_weight"].positive(),
    )


def _read_mean_shift(saved: Field | None) -> MeanShift | None:
    if saved is None:
        return None
    knots = _read_knots(saved["knots"])
    limits = saved["limits"].array([2])
    saved["limits"].require(limits[0] <= limits[1], "not fall")
    return MeanShift(knots, saved["heights"].array([len(knots)]), limits)


def _read_law(saved: Field, width: int) -> ErrorLaw:
    knots, quantiles = _read_knots(saved["knots"]), saved.optional("quantiles")
    return ErrorLaw(
        knots=knots,
        locations=saved["locations"].array([len(knots)]),
        log_scales=saved["log_scales"].array([len(knots)], -_LARGEST_LOG, _LARGEST_LOG),
        slopes=saved["slopes"].array([width]),
        slope_limits=saved["slope_limits"].array([2], -_LARGEST_LOG, _LARGEST_LOG),
        quantiles=None if quantiles is None else quantiles.array([len(SCORES)]),
        reach=saved["reach"].positive(),
        noise_share=saved["noise_share"].positive(1),
    )


def _read_interval(saved: Field, width: int) -> PredictionError:
    root, weights = saved["covariance_root"].array([None, width]), saved.optional("weights_column")
    saved["covariance_root"].require(len(root) <= width, f"have at most {width} rows")
    return PredictionError(
        noise_variance=saved["noise_variance"].number(0, sys.float_info.max),
        df=saved["df"].positive(),
        covariance_root=root,
        weights=None if weights is None else weights.text(),
        typical_weight=saved["typical_weight"].positive(),
        law=_read_law(saved["law"], width) if saved.optional("law") else None,
        interval_weight_law=_read_weight_law(saved.optional("interval_weight_law")),
        mean_weight_law=_read_weight_law(saved.optional("mean_weight_law")),
        mean_shift=_read_mean_shift(saved.optional("mean_shift")),
    )


def regression_from_format_1(saved: Field) -> Json:
    """Format 2 of a regression. Values are left for `read_regression` to check."""
    interval = saved["uncertainty"]
    return {
        "formula": saved["formula"].value,
        "estimator": saved["estimator"].value,
        "response": saved["response"].value,
        "rows_used": saved["count"].value,
        "matrix_columns": saved["matrix_columns"].value,
        "design": design_from_format_1(saved["design"]),
        "dates": {},
        "fills": None,
        "support": None,
        "aliased": saved["aliased"].value,
        "centre": saved["centre"].value,
        "coefficients": saved["coefficients"].value,
        "interval": {
            "noise_variance": interval["noise_variance"].value,
            "df": interval["df"].value,
            "covariance_root": interval["root"].value,
            "weights_column": interval["weights"].value,
            "typical_weight": interval["typical_weight"].value,
            "law": None,
            "interval_weight_law": None,
            "mean_weight_law": None,
            "mean_shift": None,
        },
    }
