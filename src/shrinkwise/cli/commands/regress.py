"""`shrinkwise regress`."""

from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Context

from shrinkwise.cli import console
from shrinkwise.cli.bundles import given, panel
from shrinkwise.cli.inputs import DateOrder, InputOptions
from shrinkwise.cli.named_columns import formula_columns, of_kind
from shrinkwise.cli.outputs import CommandResult, Compare, OutputOptions, Save, for_command_line
from shrinkwise.data.files.request import ColumnKind, ReadRequest

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwise.results.regression import RegressionFit
    from shrinkwise.views.report.page import Page

_option = panel("The model")
_SHOWN_EFFECTS = 25  # about one screen


@dataclass(frozen=True)
class ModelOptions:
    """The keywords of `shrinkwise.regress`."""

    family: Annotated[
        str | None,
        _option(
            "NAME",
            "gaussian, binomial or poisson. By default binomial for two values or --trials, "
            "poisson with --exposure, and else gaussian.",
        ),
    ] = None
    trials: Annotated[
        str | None, _option("COLUMN", "The response counts successes out of these.")
    ] = None
    exposure: Annotated[
        str | None, _option("COLUMN", "What a count is proportional to, such as years at risk.")
    ] = None
    sub: Annotated[str | None, _option("TERMS", 'The terms you trust, as "~ a + b".')] = None
    restrict: Annotated[
        list[str] | None, _option("EQUATIONS", 'A sub-model as equations, such as "a + b = 1".')
    ] = None
    estimator: Annotated[
        str | None,
        _option(
            "NAME",
            "auto (positive with --sub or --restrict, else blend), full, sub, stein, positive, "
            "pretest, improved-pretest, lasso, ridge or blend.",
        ),
    ] = None
    select: Annotated[str | None, _option("NAME", "Find a sub-model: aic, bic or lasso.")] = None
    keep: Annotated[list[str] | None, _option("TERMS", "Never dropped or penalised.")] = None
    test: Annotated[str | None, _option("NAME", "F (the default), chisq or robust.")] = None
    alpha: Annotated[float | None, _option("P", "The pretest's level; 0.05.")] = None
    penalty: Annotated[float | None, _option("X", "A fixed penalty for lasso or ridge.")] = None
    weights: Annotated[str | None, _option("COLUMN", "Precision weights.")] = None
    absorb: Annotated[
        list[str] | None,
        _option("COLUMN", "A factor of any size, with unshrunk effects. Repeatable."),
    ] = None
    cluster: Annotated[
        list[str] | None, _option("COLUMN", "Groups of dependent rows. Twice for two-way errors.")
    ] = None
    time: Annotated[
        str | None, _option("COLUMN", "Dates or numbers: forward folds and Newey–West errors.")
    ] = None
    lags: Annotated[int | None, _option("N", "Of Newey–West errors; chosen from the data.")] = None
    date_order: DateOrder = None
    missing: Annotated[
        str | None, _option("impute|drop", "Keep rows that lack a predictor, or leave them out.")
    ] = None
    se: Annotated[
        str | None, _option("NAME", "hc3 (the default) or classical; with --cluster, cr2 or cr1.")
    ] = None
    level: Annotated[float | None, _option("P", "Of intervals; 0.95.")] = None
    folds: Annotated[int | None, _option("N", "For cross-validation; 10.")] = None
    seed: Annotated[int | None, _option("N", "For dealing the folds; 0.")] = None


def regress(
    context: Context,
    source: InputOptions,
    formula: Annotated[str, Argument(metavar="FORMULA", help='Such as "y ~ a + b + s(t)".')],
    options: ModelOptions,
    outputs: OutputOptions,
    save: Save = None,
    compare: Compare = False,
    hypothesis: Annotated[
        list[str] | None, panel("Output")("EQUATIONS", 'Test "a = b" in the full model.')
    ] = None,
    effects: Annotated[
        str | None,
        panel("Output")("FACTOR", "Add this factor's effects. --out then gets those."),
    ] = None,
    vcov: Annotated[
        bool, panel("Output")(None, "Add the full model's covariance matrix.", "--vcov")
    ] = False,
) -> None:
    """Fit a regression, shrinking the terms that are in doubt.

    s(x) is a smooth curve, (1|g) is a shrunk effect for each level of g, and . stands for all
    other columns. --out gets the coefficients.

    \b
    Examples:
      shrinkwise regress wages.csv "wage ~ ." --compare
      shrinkwise regress wages.csv "wage ~ educ + region + s(age)" --sub "~ educ"
      shrinkwise regress days.csv "demand ~ s(temp) + C(weekday(date))" --time date
      shrinkwise regress patients.csv "died ~ age + sex + s(weight)"
      shrinkwise regress policies.csv "claims ~ ." --exposure years
      shrinkwise regress pupils.csv "score ~ prior + (1|school)" --effects school
      shrinkwise regress panel.csv "jobs ~ wage" --absorb county --absorb year --cluster state
    """
    import pandas as pd

    from shrinkwise.formula.grouping import split_grouping
    from shrinkwise.formula.parse import uses_all_columns
    from shrinkwise.results.regression import regress as fit_regression
    from shrinkwise.results.regression.levels import combined_columns
    from shrinkwise.views.legends import with_legend

    outputs.check([source.file], save, streamed=False)
    columns = {
        **of_kind(ColumnKind.LABEL, options.cluster),
        **formula_columns(formula),
        **of_kind(
            ColumnKind.NUMBER, options.weights, options.time, options.trials, options.exposure
        ),
    }
    # "a:b" is one column if the table has it, and else two.
    absorbed = [part for name in options.absorb or () for part in (name, *combined_columns(name))]
    request = ReadRequest(
        columns,
        all_columns=uses_all_columns(split_grouping(formula)[0]),
        if_present=of_kind(ColumnKind.LABEL, absorbed),
    )
    with source.open(request, repeats_input=False) as table:
        with console.progress("Fitting"):
            fit = fit_regression(formula, table.data, **given(**asdict(options)))
            tables = {}
            if compare:
                errors = fit.compare()
                measure = "error" if fit.family == "gaussian" else errors.attrs["error"]
                tables[f"Cross-validated {measure}"] = errors
            if hypothesis:
                tests = [fit.test(equations) for equations in hypothesis]
                tables["Tests of the full model"] = pd.DataFrame(
                    tests, pd.Index(hypothesis, name="hypothesis")
                )
            if vcov:
                legend = "Each pair of coefficients' covariance; the diagonal has their variances."
                tables["Covariance of the full model"] = with_legend(fit.vcov, legend)
            rows, labels = _with_labels(fit.table() if effects is None else fit.effects(effects))
            if effects is not None:
                shown = rows.head(_SHOWN_EFFECTS).astype(dict.fromkeys(labels, str))
                tables[f"Effects of {effects} ({len(shown)} of {len(rows):,} levels)"] = shown
            summary = for_command_line(fit.summary(), tables=tables)
        result = CommandResult(
            summary,
            lambda: rows,
            table,
            save=fit.save,
            page=partial(_page, fit),
            labels=labels,
            is_previewed=False,
            is_reported=effects is None,
        )
        outputs.deliver(result, context.obj, save)


def _with_labels(table: "pd.DataFrame") -> tuple["pd.DataFrame", tuple[str, ...]]:
    """The table with its index as columns, and their names."""
    from shrinkwise.data.table import free_name

    labels = tuple(free_name(name, table.columns) for name in table.index.names)
    return table.reset_index(names=list(labels)), labels


def _page(fit: "RegressionFit") -> "Page":
    from shrinkwise.views.report.regression import RegressionPage

    return RegressionPage(fit)
