"""A threshold, and the chance of passing it, as an answer says them."""

from __future__ import annotations

from shrinkwise.core.blocks import header
from shrinkwise.data.arguments import names_in
from shrinkwise.results.means.answers.subject import Subject
from shrinkwise.results.means.thresholds import TARGET, Threshold

_NOTABLE_ZEROS = 0.1  # with a larger share of exact zeros, chances and intervals visibly disagree


def thresholds_in_words(subject: Subject, threshold: Threshold) -> str:
    """The threshold of all outcomes, in words."""
    limits = {threshold_in_words(subject, threshold, at) for at in subject.outcomes}
    return limits.pop() if len(limits) == 1 else "the threshold"


def among_units(subject: Subject, outcome: int) -> str:
    """How a sentence about a threshold opens."""
    return f"Of {subject.all_units} judged by {subject.measure(outcome)}"


def chance_key(subject: Subject, claim: str) -> str:
    """The key to a table that has a column of chances."""
    text, zeros = f"Chance is that of truly being {claim}", subject.rule.ensemble.zeros
    if zeros and zeros.expected_shares.max() > _NOTABLE_ZEROS:
        text += "; unlike the interval, it allows for effects of exactly 0"
    return f"{text}. {subject.key}"


def threshold_heading(subject: Subject, threshold: Threshold) -> str:
    """The heading of the units' thresholds, unless they share one."""
    return "" if shared_thresholds(subject, threshold) else "Threshold"


def shared_thresholds(subject: Subject, threshold: Threshold) -> dict[int, float]:
    """By outcome, if the threshold is a number."""
    if names_in(threshold.given) is not None or threshold.is_array_of_units:
        return {}
    return dict(enumerate(threshold.of(header(subject.batches), subject.rule.ensemble).tolist()))


def threshold_in_words(subject: Subject, threshold: Threshold, outcome: int) -> str:
    """That of one outcome."""
    if shared := shared_thresholds(subject, threshold):
        return f"{shared[outcome]:,.12g}"
    names = names_in(threshold.given)
    if names == (TARGET,):
        return "the value expected"
    return f"their own {names[outcome % len(names)]}" if names else "their own thresholds"
