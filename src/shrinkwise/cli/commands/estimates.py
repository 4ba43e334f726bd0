"""`shrinkwise means`, `rates` and `groups`."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Annotated, Any

from typer import Context

from shrinkwise.cli.bundles import given, panel
from shrinkwise.cli.means_job import MeansJob
from shrinkwise.cli.named_columns import formula_columns, number_or_name, of_kind
from shrinkwise.core.errors import ShrinkwiseError, warn
from shrinkwise.data.files.request import ColumnKind, ReadRequest

_column = panel("Columns (repeat an option for several outcomes)")
_method = panel("The method")

Names = list[str]
Id = Annotated[Names | None, _column("COLUMN", "Names the units; repeat if it takes several.")]


@dataclass(frozen=True)
class MethodOptions:
    """The keywords that `shrinkwise.means`, `rates` and `groups` share."""

    method: Annotated[
        str | None,
        _method(
            "NAME",
            "auto (a blend; the default), sure, reml, ml, moments, james-stein, scale-mixture "
            "or npmle.",
            "--method",
        ),
    ] = None
    toward: Annotated[
        Names | None, _method("TARGET", "fitted (the default), mean, or a number per outcome.")
    ] = None
    covariates: Annotated[str | None, _method("TERMS", 'Such as "~ log(size) + (1|region)".')] = (
        None
    )
    follow: Annotated[
        str | None, _method("COLUMN", "A sample size on which the truth may depend.")
    ] = None
    no_follow: Annotated[
        bool, _method(None, "Stop rates and groups from following their sizes.", "--no-follow")
    ] = False
    prior_cov: Annotated[str | None, _method("NAME", "full (the default) or diagonal.")] = None
    loss: Annotated[
        str | None, _method("NAME", "scaled (the default), raw, or a matrix in JSON.")
    ] = None
    interval: Annotated[str | None, _method("NAME", "posterior (the default) or robust.")] = None
    level: Annotated[float | None, _method("P", "Of intervals; 0.95.")] = None
    seed: Annotated[int | None, _method("N", "For dealing the folds.")] = None

    def keywords(self) -> dict[str, Any]:
        """As the library takes them."""
        keywords = asdict(self) | {"toward": _literals(self.toward)}
        if self.loss is not None:
            keywords["loss"] = _literal(self.loss)
        if keywords.pop("no_follow"):
            if self.follow is not None:
                raise ShrinkwiseError("--follow and --no-follow contradict each other. Give one.")
            keywords["follow"] = False
        return given(**keywords)

    def columns(self) -> dict[str, ColumnKind]:
        """The columns that these options name."""
        return {**formula_columns(self.covariates), **of_kind(ColumnKind.NUMBER, self.follow)}


def means(
    context: Context,
    estimate: Annotated[Names, _column("COLUMN", "The noisy estimates.")],
    *,
    se: Annotated[Names | None, _column("COLUMN", "Their standard errors.")] = None,
    var: Annotated[Names | None, _column("COLUMN", "Or their variances.")] = None,
    ci: Annotated[Names | None, _column("LOWER UPPER", "Or their confidence limits.")] = None,
    moe: Annotated[Names | None, _column("COLUMN", "Or their margins of error.", "--moe")] = None,
    cov: Annotated[
        Names | None, _column("COLUMN", "Or their covariances: the upper triangle, row by row.")
    ] = None,
    sd: Annotated[
        Names | None, _column("COLUMN", "Or the standard deviations of their observations.")
    ] = None,
    n: Annotated[
        Names | None, _column("X", "With --sd, the observations: a number or a column.", "--n")
    ] = None,
    corr: Annotated[
        Names | None,
        _column("X", "The correlation of the outcomes' noise: a number, columns or a JSON matrix."),
    ] = None,
    ci_level: Annotated[float | None, _column("P", "The level of --ci or --moe; 0.95.")] = None,
    df: Annotated[
        Names | None, _column("X", "Degrees of freedom of the errors: a number or a column.")
    ] = None,
    id: Id = None,
    outcome: Annotated[str | None, _column("COLUMN", "Names the outcomes of a long table.")] = None,
    method: MethodOptions,
    job: MeansJob,
) -> None:
    """Shrink many noisy estimates, given their standard errors.

    \b
    Examples:
      shrinkwise means schools.csv --estimate gain --se se --out shrunk.csv
      shrinkwise means stores.csv --estimate spend --sd sd --n visits
      shrinkwise means areas.xlsx --estimate y --ci lo hi --covariates "~ region"
      shrinkwise means tests.csv --estimate lift --var v --id test \\
          --outcome metric --corr 0 --prob-above 0
    """
    from shrinkwise.results.means.entry import means as fit_means

    if ci and len(ci) != 2 * len(estimate):
        raise ShrinkwiseError("--ci takes two columns for each --estimate, as in --ci lower upper.")
    if moe and ci_level is None:
        warn("The margins are read as 95% ones. For the US Census Bureau's, add --ci-level 0.9.")
    pairs = list(zip(ci[::2], ci[1::2], strict=True)) if ci else []
    numbers = given(corr=_literals(corr), df=_literals(df), n=_literals(n))
    spreads = [(name,) for name in se or moe or sd or ()] or pairs
    request = ReadRequest(
        {
            **of_kind(ColumnKind.LABEL, id, outcome),
            **method.columns(),
            **of_kind(ColumnKind.NUMBER, estimate, se, var, ci, moe, cov, sd, *numbers.values()),
        },
        same_unit=tuple((name, *others) for name, others in zip(estimate, spreads, strict=False)),
        standard_errors=tuple(se or ()),
        outcome=outcome,
    )
    keywords = given(
        estimate=_one_or_list(estimate),
        se=_one_or_list(se),
        var=_one_or_list(var),
        moe=_one_or_list(moe),
        sd=_one_or_list(sd),
        ci=_one_or_list(pairs),
        id=_one_or_list(id),
        cov=cov,
        ci_level=ci_level,
        outcome=outcome,
    )
    keywords |= numbers | method.keywords()
    job.run(context.obj, request, lambda data: fit_means(data, **keywords))


def rates(
    context: Context,
    *,
    successes: Annotated[
        Names | None, _column("COLUMN", "Counts; several are categories of one total.")
    ] = None,
    trials: Annotated[
        str | None, _column("COLUMN", "The totals that they are out of, or one number.")
    ] = None,
    events: Annotated[Names | None, _column("COLUMN", "Or counts with no upper limit.")] = None,
    exposure: Annotated[
        str | None, _column("COLUMN", "Their time at risk or expected counts, or one number.")
    ] = None,
    per: Annotated[
        float | None, _column("X", "Give rates per this much exposure, such as 100000.")
    ] = None,
    suppressed: Annotated[
        tuple[int, int] | None, _column("LOW HIGH", "A missing count lies in this range.")
    ] = None,
    id: Id = None,
    c: Annotated[
        float | None, _column("X", "The constant in the categories' correlation; 0.25.", "--c")
    ] = None,
    method: MethodOptions,
    job: MeansJob,
) -> None:
    """Shrink many rates: successes in trials, or events over exposure.

    \b
    Examples:
      shrinkwise rates batters.csv --successes hits --trials at_bats --id name
      shrinkwise rates grades.csv --successes good --successes poor --trials n
      shrinkwise rates counties.csv --events deaths --exposure population \\
          --per 100000 --suppressed 0 9
    """
    from shrinkwise.results.means.entry import rates as fit_rates

    sizes = given(trials=number_or_name(trials), exposure=number_or_name(exposure))
    keywords = sizes | given(
        successes=_one_or_list(successes),
        events=_one_or_list(events),
        id=_one_or_list(id),
        per=per,
        suppressed=suppressed,
        c=c,
    )
    counts = of_kind(ColumnKind.NUMBER, successes, events, *sizes.values())
    request = ReadRequest(of_kind(ColumnKind.LABEL, id) | method.columns() | counts)
    if suppressed is None:
        request = replace(request, counts=tuple(successes or events or ()))
    else:
        request = replace(request, na=("Suppressed",))
    job.run(context.obj, request, lambda data: fit_rates(data, **keywords, **method.keywords()))


def groups(
    context: Context,
    value: Annotated[Names, _column("COLUMN", "The measurements.")],
    by: Annotated[Names, _column("COLUMN", "Names the groups; repeat if it takes several.")],
    *,
    adjust: Annotated[
        str | None, _method("TERMS", 'What to take out of each row, such as "~ age + (1|ward)".')
    ] = None,
    family: Annotated[
        str | None, _method("NAME", "auto (the default), gaussian, binomial or poisson.")
    ] = None,
    exposure: Annotated[
        str | None, _column("COLUMN", "For counts, each row's time at risk or expected count.")
    ] = None,
    method: MethodOptions,
    job: MeansJob,
) -> None:
    """Shrink the means of many groups, given one row per observation.

    \b
    Examples:
      shrinkwise groups pupils.csv --value score --by teacher --top 10
      shrinkwise groups pupils.csv --value maths --value reading --by school
      shrinkwise groups days.csv --value rate --by store --weights visits
      shrinkwise groups patients.csv --value died --by hospital \\
          --adjust "~ s(age) + sex" --covariates "~ (1|region)"
    """
    from shrinkwise.results.means.entry import groups as fit_groups

    may_be_labels = len(value) == 1 and not exposure
    columns = formula_columns(adjust) | of_kind(ColumnKind.LABEL, by)
    columns |= of_kind(ColumnKind.TERM if may_be_labels else ColumnKind.NUMBER, value)
    columns |= of_kind(ColumnKind.NUMBER, exposure)
    weights, job = _row_weights(job, method)
    others = method.columns() | of_kind(ColumnKind.NUMBER, job.decisions.weights)
    # Unless the file has a column n, that is the name of each group's size.
    size = {"n": others.pop("n")} if "n" in others else {}
    keywords = given(value=_one_or_list(value), by=_one_or_list(by), weights=weights)
    keywords |= given(adjust=adjust, family=family, exposure=exposure) | method.keywords()
    request = ReadRequest(others | columns | of_kind(ColumnKind.NUMBER, weights), if_present=size)
    job.run(context.obj, request, lambda data: fit_groups(data, **keywords), makes_groups=True)


def _row_weights(job: MeansJob, method: MethodOptions) -> tuple[str | None, MeansJob]:
    """`--weights` weights the rows, unless it names a column of the groups for a sum of them."""
    decisions = job.decisions
    is_summed = decisions.total or decisions.benchmark is not None
    if is_summed and decisions.weights in ("n", *method.columns()):
        return None, job
    return decisions.weights, replace(job, decisions=replace(decisions, weights=None))


def _one_or_list(values: Sequence[object] | None) -> object:
    """An option given once is a single value to the library, and one not given is None."""
    if not values:
        return None
    return values[0] if len(values) == 1 else values


def _literals(words: Names | None) -> object:
    return _one_or_list([_literal(word) for word in words or ()])


def _literal(word: str) -> object:
    """A number or a matrix if the word spells one; otherwise the word, which is a name."""
    try:
        return json.loads(word) if word.startswith("[") else number_or_name(word)
    except (ValueError, RecursionError):
        return word
