"""How the errors of prediction depart from normal ones of one variance, from held-out rows.

An error over its normal-theory standard deviation is location + scale × Z. The location and the
log of the scale are broken lines in the prediction, and the scale may follow the columns too.
Each part is used only if the rows show that it is needed.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from shrinkwise.core.arrays import Floats

SCORES = np.linspace(-6, 6, 49)  # the normal scores at which Z's quantiles are kept

_FEWEST_ROWS = 30  # fewer say less than the normal law does
_KNOT_COUNTS, _ROWS_PER_KNOT = (2, 3, 5, 8), 20
_OUTER_KNOT = 0.01  # a quantile: lines are flat beyond it, where rows are too few to steer them
# In deviance: the price of any line, which is that of a test near 2%, and of each further knot.
_LINE_PRICE, _KNOT_PRICE = 5.0, 3.0
_MOST_RATIO = 6.0  # of an error to its scale, so that one outlier cannot bend the scale
_LEAST_SIZE = 0.01  # of the mean, so that errors of exactly 0 have a logarithm
# Over the rows: a fitted knot flatters its own errors, and its noise thickens a new error's tails.
_OPTIMISM_PER_KNOT = 2.0
_SCORING_STEPS = 8  # from a constant, enough for scales that differ a hundredfold
_ROWS_PER_COLUMN, _COLUMNS_LEVEL = 10, 0.001  # for the scale to follow the columns
_JARQUE_BERA_LIMIT, _NORMAL_LIMIT = 9.21, 2.58  # tests at 1%


@dataclass(frozen=True)
class ErrorLaw:
    """See the module."""

    knots: Floats  # predictions
    locations: Floats
    log_scales: Floats
    slopes: Floats  # of the log scale, on (1, design) less the centre
    slope_limits: Floats  # of their contribution
    quantiles: Floats | None  # of Z at `SCORES`; None if it is normal
    reach: float  # the score of the largest error seen
    noise_share: float  # of the errors' spread that is noise, rather than error of estimation

    def location_and_scale(self, predictions: Floats, values: Floats) -> tuple[Floats, Floats]:
        """Those of rows with these predictions and packed `values`."""
        log_scales = np.interp(predictions, self.knots, self.log_scales)
        log_scales += np.clip(self.slopes @ values, *self.slope_limits)
        return np.interp(predictions, self.knots, self.locations), np.exp(log_scales)

    def ends(self, level: float) -> Floats | None:
        """Z's central interval, or None if Z is normal."""
        from scipy.special import ndtri

        if self.quantiles is None:
            return None
        return np.interp(ndtri([(1 - level) / 2, (1 + level) / 2]), SCORES, self.quantiles)

    def nodes(self) -> Floats:
        """Z at `SCORES`, for a mean. Like Duan's smearing, it goes no further than the errors."""
        if self.quantiles is None:
            return SCORES
        return np.interp(np.clip(SCORES, -self.reach, self.reach), SCORES, self.quantiles)


def fit_error_law(
    errors: Floats, predictions: Floats, values: Floats, is_forecast: bool
) -> ErrorLaw | None:
    """The law of standardised held-out errors, or None if the normal one will do.

    Forecasts that ran high or low in the past need not do so again, so their law is symmetric.
    """
    count = len(errors)
    if count < _FEWEST_ROWS or not errors.any():
        return None
    grids = [_knots(predictions, size) for size in _KNOT_COUNTS if size * _ROWS_PER_KNOT <= count]
    grids = [grid for grid in grids if len(grid) > 1]
    scale = _scale_line(abs(errors), predictions, grids)
    location = _Line.flat(0.0)
    if not is_forecast:
        location = _location_line(errors, np.exp(scale.at(predictions)), predictions, grids)
    centred = errors - location.at(predictions)
    if len(location.knots) > 1:
        scale = _scale_line(abs(centred), predictions, grids)
    standardised = centred / np.exp(scale.at(predictions))
    slopes, held_out_index = _scale_slopes(abs(standardised), values)
    standardised /= np.exp(held_out_index)
    if is_forecast:
        standardised = np.concatenate([standardised, -standardised])

    spread, error_size = np.sqrt(np.mean(standardised**2)), np.sqrt(np.mean(errors**2))
    knot_count = len(location.knots) + len(scale.knots) - 2
    is_normal = count * _non_normality(standardised) < _JARQUE_BERA_LIMIT
    is_as_expected = abs(error_size - 1) * np.sqrt(2 * count) < _NORMAL_LIMIT
    if is_normal and is_as_expected and not knot_count and not slopes.any():
        return None
    knots, index = np.union1d(location.knots, scale.knots), slopes @ values
    quantiles, reach = _quantiles(standardised / spread)
    optimism = 1 + _OPTIMISM_PER_KNOT * knot_count / count
    return ErrorLaw(
        knots=knots,
        locations=location.at(knots),
        log_scales=scale.at(knots) + np.log(spread * optimism),
        slopes=slopes,
        slope_limits=np.quantile(index, [_OUTER_KNOT, 1 - _OUTER_KNOT]),
        quantiles=None if is_normal else quantiles,
        reach=reach,
        noise_share=float(1 / (optimism * max(error_size, 1.0))),
    )


@dataclass(frozen=True)
class _Line:
    knots: Floats
    heights: Floats

    @classmethod
    def flat(cls, height: float) -> _Line:
        return cls(np.zeros(1), np.full(1, height))

    def at(self, predictions: Floats) -> Floats:
        return np.interp(predictions, self.knots, self.heights)

    @property
    def price(self) -> float:
        return 0.0 if len(self.knots) == 1 else _LINE_PRICE + _KNOT_PRICE * (len(self.knots) - 2)


def _knots(predictions: Floats, count: int) -> Floats:
    shares = np.linspace(_OUTER_KNOT, 1 - _OUTER_KNOT, count)
    return np.unique(np.quantile(predictions, shares, method="nearest"))


def hats(predictions: Floats, knots: Floats) -> Floats:
    """(rows, knots): the columns whose coefficients are the heights of a broken line."""
    return np.column_stack([np.interp(predictions, knots, unit) for unit in np.eye(len(knots))])


def _gamma_regression(sizes: Floats, columns: Floats, start: Floats) -> Floats:
    """The coefficients of the log of the sizes' mean, by Fisher scoring."""
    projection, coefficients = np.linalg.pinv(columns.T @ columns) @ columns.T, start
    for _ in range(_SCORING_STEPS):
        ratios = np.minimum(sizes / np.exp(columns @ coefficients), _MOST_RATIO)
        coefficients = coefficients + np.clip(projection @ (ratios - 1), -1, 1)
    return coefficients


def _scale_line(sizes: Floats, predictions: Floats, grids: list[Floats]) -> _Line:
    """The log of the errors' mean size: the best of the lines, for its price."""
    sizes = sizes + _LEAST_SIZE * sizes.mean()
    lines = []
    for knots in [np.zeros(1), *grids]:
        columns, start = hats(predictions, knots), np.full(len(knots), np.log(sizes.mean()))
        lines.append(_Line(knots, _gamma_regression(sizes, columns, start)))
    ratios = np.minimum(sizes / np.exp(lines[-1].at(predictions)), _MOST_RATIO)
    dispersion = max(float(np.var(ratios)), _LEAST_SIZE)

    def criterion(line: _Line) -> float:
        logs = line.at(predictions)
        ratios = sizes / np.exp(logs)
        capped = np.minimum(ratios, _MOST_RATIO)
        return (
            2 * float((logs + capped * (1 + np.log(ratios / capped))).sum()) / dispersion
            + line.price
        )

    return min(lines, key=criterion)


def _location_line(
    errors: Floats, scales: Floats, predictions: Floats, grids: list[Floats]
) -> _Line:
    """The errors' mean, which is not 0 where the model misses a bend."""
    ratios = np.clip(errors / scales, -_MOST_RATIO, _MOST_RATIO)
    lines = [_Line.flat(0.0)]
    for knots in grids:
        lines.append(
            _Line(knots, np.linalg.lstsq(hats(predictions, knots) / scales[:, None], ratios)[0])
        )

    def criterion(line: _Line) -> float:
        misses = ratios - line.at(predictions) / scales
        price = line.price + _KNOT_PRICE if line.price else 0.0  # the flat one fits no height
        return float(misses @ misses / np.mean(ratios**2)) + price

    return min(lines, key=criterion)


def _scale_slopes(sizes: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Shrunk slopes of the log scale on the columns, and each row's value had it been held out."""
    from scipy.special import fdtrc

    count, none = len(sizes), (np.zeros(len(values)), np.zeros(len(sizes)))
    if not 1 < len(values) <= count / _ROWS_PER_COLUMN:
        return none
    spreads = np.sqrt((values**2).mean(axis=1))
    columns = values / np.where(spreads > 0, spreads, np.inf)[:, None]
    projection = np.linalg.pinv(columns @ columns.T, rtol=1e-10, hermitian=True) @ columns
    leverages = (projection * columns).sum(axis=0)
    rank = round(leverages.sum()) - 1
    logs = np.log(sizes + sizes.mean() / _MOST_RATIO)  # the offset steadies those of tiny errors
    logs -= logs.mean()
    fitted = projection @ logs @ columns
    unexplained = float((logs - fitted) @ (logs - fitted)) / (count - rank - 1)
    if rank < 1 or not unexplained > 0:
        return none
    statistic = float(fitted @ fitted) / rank / unexplained
    if fdtrc(rank, count - rank - 1, statistic) > _COLUMNS_LEVEL:
        return none
    held_out = (fitted - leverages * logs) / np.maximum(1 - leverages, _LEAST_SIZE)
    held_out = np.clip(held_out, *np.quantile(fitted, [_OUTER_KNOT, 1 - _OUTER_KNOT]))
    # The logs give the direction. How far to go along it is for held-out rows to say.
    start = np.array([np.log(sizes.mean()), 1.0])
    factor = _gamma_regression(sizes, np.column_stack([np.ones(count), held_out]), start)[1]
    return factor * (projection @ logs) / np.where(spreads > 0, spreads, np.inf), factor * held_out


def _non_normality(errors: Floats) -> float:
    """Jarque and Bera's statistic for one row."""
    if not errors.std() > 0:
        return np.inf
    scores = (errors - errors.mean()) / errors.std()
    return float(np.mean(scores**3) ** 2 / 6 + (np.mean(scores**4) - 3) ** 2 / 24)


def _quantiles(errors: Floats) -> tuple[Floats, float]:
    """Those at `SCORES`, and the last score that the errors reach.

    The i-th of n errors stands at i / (n + 1), the chance that a new one is smaller. Beyond the
    last, quantiles grow in proportion to the score.
    """
    from scipy.special import ndtr, ndtri

    reach = float(ndtri(len(errors) / (len(errors) + 1)))
    quantiles = np.quantile(errors, ndtr(SCORES), method="weibull")
    middle = np.median(errors)
    return middle + (quantiles - middle) * np.maximum(abs(SCORES) / reach, 1), reach
