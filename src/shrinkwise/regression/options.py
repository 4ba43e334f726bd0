"""The options of `regress`, checked against each other."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from shrinkwise.core.errors import ShrinkwiseError, check_choice, check_fraction
from shrinkwise.regression.stein import STEIN_FAMILY

PENALISED = ("lasso", "ridge")
ESTIMATORS = (*STEIN_FAMILY, *PENALISED, "blend")
MAX_FOLDS = 50


@dataclass(frozen=True)
class Options:
    """What to fit, with every default filled in."""

    estimator: str
    selections: tuple[str, ...]  # how sub-models are found; ("given",) when the user gave one
    test: str
    alpha: float
    penalty: float | None
    se: str
    level: float
    folds: int
    seed: int

    @property
    def select(self) -> str:
        """How the sub-model of the six Stein-family estimators is found."""
        return self.selections[0]

    @property
    def needs_folds(self) -> bool:
        """Whether the fit itself cross-validates."""
        tunes = self.estimator in PENALISED or self.select == "lasso"
        return self.estimator == "blend" or (tunes and self.penalty is None)

    @classmethod
    def checked(cls, given: dict[str, Any]) -> Options:
        """Build from the arguments of `regress`, refusing any that the estimator would ignore."""
        estimator, select, test, penalty = map(
            given.get, ("estimator", "select", "test", "penalty")
        )
        has_sub, clustered = given["sub"] is not None, given["cluster"] is not None
        _check_values(given)
        if estimator == "auto":
            estimator = "positive" if has_sub else "blend"
        if estimator in PENALISED:
            for name in ("sub", "select", "test", "alpha"):
                if given[name] is not None:
                    raise ShrinkwiseError(
                        f"estimator={estimator!r} has no sub-model, so it cannot honour {name}=. "
                        "Remove it. To leave terms unpenalised, use keep=."
                    )
        elif penalty is not None and (select != "lasso" or estimator == "blend"):
            raise ShrinkwiseError(
                f"estimator={estimator!r} cannot honour penalty={penalty!r}. It is for "
                "estimator='lasso' or 'ridge', or for a sub-model found by select='lasso'."
            )
        if has_sub and select is not None:
            raise ShrinkwiseError(
                f"sub= gives the sub-model and select={select!r} would search for one. Pass one."
            )
        if clustered and test not in (None, "robust"):
            raise ShrinkwiseError(
                f"test={test!r} takes the rows as independent, but cluster= says that they are "
                "not. Use test='robust', the default with cluster=."
            )
        if clustered and given["se"] is not None:
            raise ShrinkwiseError("cluster= gives clustered standard errors. Remove se=.")
        searched = ("aic", "bic") if select is None else (select,)
        return cls(
            estimator=str(estimator),
            selections=("given",) if has_sub else searched,
            test=test or ("robust" if clustered else "F"),
            alpha=float(given["alpha"] or 0.05),
            penalty=None if penalty is None else float(penalty),
            se="clustered" if clustered else given["se"] or "hc3",
            level=float(given["level"]),
            folds=int(given["folds"]),
            seed=int(given["seed"]),
        )


def _check_values(given: dict[str, Any]) -> None:
    check_choice("estimator", given["estimator"], ("auto", *ESTIMATORS))
    choices = {
        "select": ("aic", "bic", "lasso"),
        "test": ("F", "chisq", "robust"),
        "se": ("hc3", "classical"),
    }
    for name, known in choices.items():
        if given[name] is not None:
            check_choice(name, given[name], known)
    if given["alpha"] is not None:
        check_fraction("alpha", given["alpha"], 0.05)
    check_fraction("level", given["level"], 0.95)
    penalty, folds, seed = given["penalty"], given["folds"], given["seed"]
    if penalty is not None and not (isinstance(penalty, Real) and 0 <= float(penalty) < 1e308):
        raise ShrinkwiseError(f"penalty={penalty!r} must be a finite number, 0 or more.")
    if not isinstance(folds, Integral) or not 3 <= int(folds) <= MAX_FOLDS:
        raise ShrinkwiseError(f"folds={folds!r} must be a whole number from 3 to {MAX_FOLDS}.")
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise ShrinkwiseError(f"seed={seed!r} must be a whole number, 0 or more.")
