"""What a yes/no or count response is, as its values show."""

from __future__ import annotations

from dataclasses import dataclass

from shrinkwise.regression.glm.families import BINOMIAL, Family

_OVERDISPERSION_LEVEL = 0.05  # of the test that Pearson's statistic must fail to be believed
_LEAST_DISPERSION = 1e-20  # of a perfect fit


@dataclass(frozen=True)
class Outcome:
    """A response with a family."""

    family: Family
    label: str  # of the response
    levels: tuple[str, str] | None = None  # if it has two values: the other, and then the event
    trials: str | None = None  # what gives their number
    exposure: str | None = None  # the column that holds it
    is_counted: bool = True  # whether it is whole and unweighted, so that its variance is known

    @property
    def predicted(self) -> str:
        """What the model's means are, in words."""
        if self.family is not BINOMIAL:
            return f"the expected count of {self.label}"
        if self.levels is None:
            return f"the probability of {self.label} in each trial"
        return f"the probability that {self.label} is {self.levels[1]}"

    @property
    def error(self) -> tuple[str, float]:
        """What held-out rows are scored by, and its ratio to their mean deviance."""
        return ("log loss", 0.5) if self.levels else ("deviance", 1.0)

    def row_worth(self, typical_weight: float) -> float:
        """The weight of one observation. Only trials are several to a row."""
        return 1.0 if self.is_counted or self.trials else typical_weight

    def dispersion(self, pearson: float, df: int, typical_weight: float) -> float:
        """The variance of a row of weight 1, over what the family gives it."""
        from scipy.special import chdtri

        if self.levels or df < 1:  # a yes or no has no variance of its own to show
            return self.row_worth(typical_weight)
        if self.is_counted and pearson < chdtri(df, _OVERDISPERSION_LEVEL):
            return 1.0
        return max(pearson / df, _LEAST_DISPERSION)

    def why_constant(self, mean: float, count: int) -> str:
        """The error for rows whose mean response is at the end of its range."""
        value = "0"
        if self.levels:
            value = repr(self.levels[round(mean)])
        elif self.family is BINOMIAL and mean > 0:
            value = "all successes"
        return (
            f"{self.label!r} is {value} in all {count:,} rows used, so its {self.family.scale} "
            "cannot be estimated. Add rows with another outcome."
        )
