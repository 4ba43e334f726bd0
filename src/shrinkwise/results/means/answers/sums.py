"""Totals of the true values, and estimates adjusted to a known one."""

from __future__ import annotations

import math
from dataclasses import asdict

import numpy as np
import pandas as pd

from shrinkwise.data.levels import find_outcome
from shrinkwise.estimates.reading.layout import Batch
from shrinkwise.results.means.answers.decided import Decided
from shrinkwise.results.means.answers.question import Question
from shrinkwise.results.means.answers.shortlist import MOST_NAMED_OUTCOMES, largest, unit_rows
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.means.benchmark import Benchmark
from shrinkwise.results.means.decisions import Decisions
from shrinkwise.results.means.unit_values import OfSelected
from shrinkwise.results.wording import counted, with_interval
from shrinkwise.views.result_columns import UnitResult
from shrinkwise.views.summary import Passage
from shrinkwise.views.text import format_apart, format_cell, places_apart

# Each column of `fit.benchmark`: its name in the table, and what it means.
_BENCHMARK_PARTS = {
    "estimate": ("benchmarked", "the estimate, adjusted to sum to the known total"),
    "lower": ("benchmarked_lower", "the lower limit of its interval"),
    "upper": ("benchmarked_upper", "the upper limit of its interval"),
    "sd": ("benchmarked_sd", "its standard deviation, which includes the adjustment"),
}


def add_benchmark(fit: Decisions, subject: Subject, question: Question, decided: Decided) -> None:
    """Adjust one outcome."""
    outcomes = subject.rule.layout.outcomes
    at = find_outcome(question.outcome, outcomes, question.spell("outcome"))
    assert question.benchmark is not None
    found = fit.benchmarking(question.benchmark, question.weights, at, question.benchmark_by)

    def results(batch: Batch) -> list[UnitResult]:
        columns = found.of(batch).drop(columns="adjustment").items()
        return [UnitResult(_BENCHMARK_PARTS[name][0], at, own.to_numpy()) for name, own in columns]

    decided.results.append(results)
    decided.meanings |= dict(_BENCHMARK_PARTS.values())
    moved = _moved_most(subject, found)
    change = format_apart([moved["adjustment"]])[0]
    goal = "each region's total"
    if question.benchmark_by is None:
        goal = f"{np.asarray(question.benchmark, float).item():,.12g}"
    decided.passages.append(
        Passage(
            f"The {subject.measure(at)} of {subject.all_units} was adjusted to sum to {goal}"
            f"{_weighted(question)}. {moved['name']} moved most, by {change}."
        )
    )


def _moved_most(subject: Subject, benchmark: Benchmark) -> pd.Series:
    rule = subject.rule

    def of_batch(batch: Batch) -> list[pd.Series]:
        shift = benchmark.of(batch)["adjustment"].to_numpy()
        most = largest(np.abs(shift), 1)
        rows = unit_rows(rule, batch, benchmark.outcome, most).assign(adjustment=shift[most])
        return [row for _, row in rows.iterrows()]

    return max(subject.gather(of_batch, list.__add__), key=lambda row: abs(row["adjustment"]))


def add_totals(fit: Decisions, subject: Subject, question: Question, decided: Decided) -> None:
    """Sum each outcome over the selected units, or all."""
    selected, totals, sentences = decided.selected, {}, []
    weights = question.weights if selected is None else OfSelected(selected, question.weights)
    for at, outcome in enumerate(subject.rule.layout.outcomes):
        total = fit.total(weights, outcome)
        totals[outcome] = {"raw": total.raw} | asdict(total)
        limits = total.estimate, total.lower, total.upper
        text = f"the {subject.measure(at)} sums to {with_interval(*limits, subject.rule.level)}"
        if not math.isnan(total.raw):
            text += f", where the raw values give {format_cell(total.raw, places_apart(limits))}"
        sentences.append(text)
    over, caption = f"all {subject.all_units}", "Total of all units"
    if selected is not None:
        over = f"the {counted(decided.count_selected, f'selected {subject.noun}')}"
        caption = "Total of the selected units"
    text = "; ".join(sentences[:MOST_NAMED_OUTCOMES])
    decided.passages.append(Passage(f"Over {over}{_weighted(question)}, {text}."))
    table = pd.DataFrame.from_dict(totals, "index").rename_axis("outcome")
    decided.tables[caption + _weighted(question)] = table
    decided.values["total"] = totals


def _weighted(question: Question) -> str:
    if question.weights is None:
        return ""
    return (
        f", weighted by {question.weights}" if isinstance(question.weights, str) else ", weighted"
    )
