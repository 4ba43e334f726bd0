"""The passages that open a regression's summary."""

from __future__ import annotations

import pandas as pd

from shrinkwise.core.errors import listing
from shrinkwise.core.garbage import collection_paused
from shrinkwise.regression.fitted import FittedRegression
from shrinkwise.results.regression.answers.accuracy import Accuracy
from shrinkwise.results.regression.answers.bends import curve_effects
from shrinkwise.results.regression.answers.scale import EffectScale
from shrinkwise.results.regression.answers.terms import TermEffect, term_effects
from shrinkwise.results.regression.families import separating_terms
from shrinkwise.results.regression.model import RegressionModel
from shrinkwise.results.regression.shapes import STRAIGHT
from shrinkwise.results.wording import agreeing, counted, series
from shrinkwise.views.summary import Passage
from shrinkwise.views.text import format_apart, percent

_SAID, _SHOWN, _SAID_CURVES = 5, 10, 4


@collection_paused()
def answer(
    fitted: FittedRegression, model: RegressionModel, coefficients: pd.DataFrame, shapes: pd.Series
) -> list[Passage]:
    """From the `coefficient_table`, and the shape of each column in s(.)."""
    scale, accuracy = EffectScale.of(fitted, model.response), Accuracy(fitted, model.response)
    curves = sorted(curve_effects(fitted, scale), key=lambda curve: -curve.term.size)
    terms = {each.label: each for each in term_effects(fitted, coefficients)}
    for label in shapes.index[shapes != STRAIGHT].intersection(list(terms)):
        if terms[label].is_clear:  # by its interval, but not by the stricter rule of s(.)
            terms[label] = terms[label]._replace(is_clear=False)
    for label in terms.keys() & separating_terms(fitted):  # the data give no size to quote
        terms[label] = terms[label]._replace(change=None)
    terms |= {curve.term.label: curve.term for curve in curves}
    ranked = sorted(terms.values(), key=lambda term: -term.size)
    is_tested = fitted.is_testable
    leading = [term for term in ranked if (term.is_clear if is_tested else term.size)]

    opening = _which_matter(fitted, model, ranked, leading) + _for_instance(leading, scale)
    found = [curve.text for curve in curves if curve.term.is_clear or not is_tested]
    passages = [
        Passage(opening, *_table(fitted, leading, scale)),
        Passage(_curves(fitted, found)),
        Passage(_the_rest(fitted, ranked, leading) if is_tested else ""),
        Passage(_factors(model)),
        Passage(f"{accuracy.of_predictions()} {accuracy.of_estimators()}".strip() if terms else ""),
    ]
    return [passage for passage in passages if passage.text]


def _which_matter(
    fitted: FittedRegression,
    model: RegressionModel,
    terms: list[TermEffect],
    leading: list[TermEffect],
) -> str:
    names, rows = series([term.label for term in leading], shown=_SAID), counted(model.count, "row")
    if not terms:
        return f"The model of {model.response} has no terms to judge."
    if not fitted.is_testable:
        rows += ", some of them copies" if fitted.rows.copies else ""
        text = f"With {counted(len(terms), 'term')} and only {rows}, none can be tested."
        return f"{text} The fit leans most on {names}." if leading else text
    text = f"Of {counted(len(terms), 'term')}, {agreeing(len(leading), 'is', 'are')} clearly "
    text += f"related to {model.response} in these {rows}"
    if not leading:
        return f"{text}."
    return f"{text}: {names}{', the largest first' if leading[1:] else ''}."


def _for_instance(leading: list[TermEffect], scale: EffectScale) -> str:
    for term in leading:
        if term.change and term.size and not term.is_partial:
            effect = scale.as_noun(term.change.effects[0])
            return f" With the rest equal, {term.change.phrase} goes with {effect}."
    return ""


def _table(
    fitted: FittedRegression, leading: list[TermEffect], scale: EffectScale
) -> tuple[pd.DataFrame | None, str]:
    rows, shown = [], [(term, term.change) for term in leading if term.change][:_SHOWN]
    for term, change in shown:
        effect, *full = scale.shown(change.effects.tolist())
        unshrunk = "{} ({} to {})".format(*full) if full[1:] else "".join(full)
        rows.append(
            (term.label + (" *" if term.is_partial else ""), change.brief, effect, unshrunk)
        )
    if not rows:
        return None, ""
    last = f"Unshrunk ({percent(fitted.options.level)} interval)"
    table = pd.DataFrame(rows, columns=["Term", "Change", "Effect", last])
    does = "multiplies" if scale.multiplies else "is added to"
    key = (
        f"Effect {does} {scale.subject} for that change, in this fit and with the other terms "
        "equal. It need not be a cause."
    )
    if not fitted.is_testable:
        table = table.drop(columns=last)
    else:
        key += " Unshrunk is the full model's effect, by which a term is judged clear."
    if any(term.has_many_levels for term, _ in shown):
        key += " A factor is judged by all its levels; the furthest from its first is shown."
    if any(term.is_partial for term, _ in shown):
        key += " * Its columns are in other terms too, so this is only part of their effect."
    return table, key


def _curves(fitted: FittedRegression, sentences: list[str]) -> str:
    if not sentences:
        return "No column clearly bends." if fitted.working.design.bend_of else ""
    text, more = " ".join(sentences[:_SAID_CURVES]), len(sentences) - _SAID_CURVES
    return f"{text} The fit has {counted(more, 'more curve')}." if more > 0 else text


def _the_rest(fitted: FittedRegression, terms: list[TermEffect], leading: list[TermEffect]) -> str:
    sentences, separating = [], separating_terms(fitted)
    if separating:
        sentences.append(
            f"Some rows that all have one outcome can be picked out by {series(separating)}, so "
            "the data set no limit to that effect, and the sizes and tests here are rough."
        )
    unclear = [term.label for term in terms if term.is_clear is False]
    if unclear := [label for label in unclear if label not in separating]:
        sentences.append(
            f"No effect is clear for {series(unclear, shown=_SHOWN)}, though one may exist."
        )
    if untested := [term.label for term in terms if term.is_clear is None]:
        sentences.append(f"The data allow no test of {listing(untested)}.")
    if leading and (by_chance := len(terms) * (1 - fitted.options.level)) >= 1:
        sentences.append(
            f"Among so many terms, up to about {by_chance:.0f} may look clear by chance."
        )
    return " ".join(sentences)


def _factors(model: RegressionModel) -> str:
    shrunk = [name for name in model.factors if name in model.variances.index[:-1]]
    sentences = [_shrunk_factor(model, name) for name in shrunk]
    if absorbed := series([name for name in model.factors if name not in shrunk]):
        sentences.append(
            f"Effects are measured within each {absorbed}, whose own differences are taken out."
        )
    return " ".join(sentences)


def _shrunk_factor(model: RegressionModel, name: str) -> str:
    variances = model.variances
    if not variances[name]:
        return f"The levels of {name} differ no more than noise would make them."
    effects = model.effects(name)["estimate"]
    sd = format_apart([variances[name] ** 0.5])[0]
    ends = [
        " ".join(map(str, at)) if isinstance(at, tuple) else at
        for at in (effects.idxmax(), effects.idxmin())
    ]
    return (
        f"The levels of {name} differ with a standard deviation of {sd} in {model.response}, which "
        f"is {variances[name] / variances.sum():.0%} of the variance that the terms leave; "
        f"{ends[0]} is the highest and {ends[1]} the lowest."
    )
