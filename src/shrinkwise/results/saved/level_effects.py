"""The absorbed and shrunk factors of a saved regression."""

from __future__ import annotations

import sys
from dataclasses import replace

import numpy as np

from shrinkwise.core.schema import Field, Json
from shrinkwise.mixed.levels import Levels
from shrinkwise.regression.levels.effects import FactorEffects, LevelEffects, Partners
from shrinkwise.regression.levels.groupings import Grouping

_MOST_ROWS = 2.0**53


def write_levels(levels: LevelEffects) -> Json:
    """As JSON values and arrays."""
    factors = [
        {
            "labels": each.grouping.levels.saved(),
            "variance": each.variance,
            "df": each.df,
            "rows": each.counts,
            "effects": each.effects,
            "standard_errors": each.standard_errors,
            "variances_given_others": each.given_others,
            "variances_given_terms": each.given_terms,
            "loadings": each.loadings,
            "connected_sets": each.connected_sets,
        }
        | ({"partners": _write_partners(each.partners)} if each.partners else {})
        for each in levels.factors
    ]
    return {"factors": factors, "noise_variance": levels.noise_variance, "df": levels.df}


def _write_partners(partners: Partners) -> Json:
    return {"levels": partners.levels, "covariances": partners.covariances}


def read_levels(saved: Field, width: int) -> LevelEffects:
    """The inverse of `write_levels`, for a design of `width` columns with the ones."""
    items = saved["factors"].items()
    factors = tuple(_read_factor(each, width) for each in items)
    labels = {each.grouping.levels.columns for each in factors}
    saved["factors"].require(0 < len(factors) == len(labels), "name each factor once")
    most = max(len(each.effects) for each in factors)
    factors = tuple(
        replace(factor, partners=_read_partners(each["partners"], most))
        if "partners" in each.fields()
        else factor
        for each, factor in zip(items, factors, strict=True)
    )
    noise_variance = saved["noise_variance"].number(0, sys.float_info.max)
    return LevelEffects(factors, noise_variance, saved["df"].positive())


def _read_partners(saved: Field, count: int) -> Partners:
    levels = saved["levels"].array([count], 0, count).astype(np.intp)
    return Partners(levels, saved["covariances"].array([count], high=0))


def _read_factor(saved: Field, width: int) -> FactorEffects:
    levels = Levels.restored(saved["labels"])
    each_level, largest = [len(levels)], sys.float_info.max
    variance, sets = saved.optional("variance"), saved.optional("connected_sets")
    return FactorEffects(
        grouping=Grouping(levels),
        variance=None if variance is None else variance.number(0, largest),
        df=saved["df"].positive(),
        counts=saved["rows"].array(each_level, 1, _MOST_ROWS).astype(np.int64),
        effects=saved["effects"].array(each_level),
        standard_errors=saved["standard_errors"].array(each_level, 0, largest),
        given_others=saved["variances_given_others"].array(each_level, 0, largest),
        given_terms=saved["variances_given_terms"].array(each_level, 0, largest),
        loadings=saved["loadings"].array([len(levels), width]),
        connected_sets=None if sets is None else sets.array(each_level, 0, _MOST_ROWS).astype(int),
    )
