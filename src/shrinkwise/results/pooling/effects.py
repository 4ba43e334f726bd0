"""The entry point `effects`, and how a later fit recognises what it made."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from shrinkwise.core.errors import ShrinkwiseError, check_choice, warn
from shrinkwise.data.arguments import Arguments, Bound, ColumnArgument, ColumnsArgument
from shrinkwise.data.source import Data
from shrinkwise.data.table import Table, free_name
from shrinkwise.estimates.pooling.arms import Arms
from shrinkwise.estimates.pooling.measures import MEASURES, Measure
from shrinkwise.views.result_columns import with_results

MEASURE_COLUMN = "measure"  # a file has no attributes, so there a column names the measure

_ATTRIBUTE = "shrinkwise.measures"  # of a pandas frame: the measure of each column of effects
_EFFECT, _SE = "effect", "se"


def effects(
    data: Data | None = None,
    *,
    measure: str | None = None,
    treated: Sequence[ColumnArgument] | None = None,
    control: Sequence[ColumnArgument] | None = None,
    id: ColumnsArgument | None = None,
) -> pd.DataFrame:
    """Turn the two arms of each study into an effect and its standard error, for `means`.

    This is R's ``metafor::escalc``. As there, a study with a zero cell gets 0.5 added to each of
    its cells, and is kept even if both arms have no events. A warning names those rows.

    Parameters
    ----------
    data : table, optional
        As for `means`.
    measure : str
        "log-odds-ratio", "log-risk-ratio" or "risk-difference", from (events, total);
        "log-rate-ratio", from (events, exposure); "difference", "standardised-difference"
        (Hedges' g) or "lift" (the difference over the control mean), from (mean, sd, n).
    treated, control : tuple of columns, arrays or numbers
        Each arm's values, in that order. The effect is the treated arm's less the control's.
    id : column, optional
        Names the rows in messages.

    Returns
    -------
    DataFrame
        The input with `effect` and `se`, which are missing where a value is. Lazy for Dask.

    Examples
    --------
    >>> trials = {"a": [4, 6], "n1": [100, 300], "c": [8, 30], "n2": [100, 300]}
    >>> table = effects(trials, measure="log-risk-ratio", treated=("a", "n1"), control=("c", "n2"))
    >>> table.effect.round(3).tolist()
    [-0.693, -1.609]
    """
    check_choice("measure", measure, MEASURES)
    chosen, arguments = MEASURES[str(measure)], Arguments(data)
    inputs = list(arguments.taken)
    arms = Arms(
        chosen,
        _bound(arguments, chosen, "treated", treated),
        _bound(arguments, chosen, "control", control),
    )
    if arguments.length is None and data is None:
        raise ShrinkwiseError("Pass a table and name its columns, or pass arrays of numbers.")
    if arms.treated == arms.control:
        raise ShrinkwiseError("treated= and control= are the same. Give each arm its own columns.")
    effect_name, se_name = free_name(_EFFECT, inputs), free_name(_SE, inputs)
    if (effect_name, se_name) != (_EFFECT, _SE):
        warn(
            f"The table already has {_EFFECT!r} or {_SE!r}, which is kept. The new columns are "
            f"{effect_name!r} and {se_name!r}."
        )

    def with_effects(table: Table) -> pd.DataFrame:
        effect, se = arms.effects(table)
        return with_results(table.to_pandas(), {effect_name: effect, se_name: se})

    result = arguments.source(arguments.ids(id)).frame(with_effects)
    if isinstance(result, pd.DataFrame):
        earlier = data.attrs if isinstance(data, pd.DataFrame) else {}
        measures = earlier.get(_ATTRIBUTE, {}) | {effect_name: chosen.name}
        result.attrs = earlier | {_ATTRIBUTE: measures}
    return result


def ratio_in(table: Table | None, column: str) -> str | None:
    """What a column is the logarithm of, such as "odds ratio", if `effects` made it so."""
    if table is None:
        return None
    attributes = table.frame.attrs if isinstance(table.frame, pd.DataFrame) else {}
    name = attributes.get(_ATTRIBUTE, {}).get(column)
    if name is None and column == _EFFECT and table.columns.count(MEASURE_COLUMN) == 1:
        names = table.series(MEASURE_COLUMN).astype(str).unique()
        name = names[0] if len(names) == 1 else None
    return MEASURES[name].ratio if name in MEASURES else None


def _bound(
    arguments: Arguments, measure: Measure, option: str, parts: Sequence[ColumnArgument] | None
) -> tuple[Bound, ...]:
    names = measure.arm.value
    if not isinstance(parts, list | tuple) or len(parts) != len(names):
        raise ShrinkwiseError(
            f"For measure={measure.name!r}, {option}= takes {len(names)} columns, in this order: "
            f"{', '.join(names)}."
        )
    bound = []
    for name, part in zip(names, parts, strict=True):
        is_array = pd.api.types.is_list_like(part)
        if is_array and arguments.data is None and arguments.length is None:
            arguments.length = len(arguments.array(option, part))
        bound.append(arguments.column(f"{option}_{name}" if is_array else option, part))
    return tuple(bound)
