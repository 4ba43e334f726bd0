"""Repeat random experiments on all cores, with results that depend on the seed alone."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Protocol, TypeVar

import numpy as np
from joblib import Parallel, delayed

from shrinkwise.core.arrays import Floats
from shrinkwise.core.threads import single_blas_thread, thread_count
from shrinkwise.studies.options import Progress

LEAST_REPEATS = 2  # for a standard error
_BATCH = 50  # repeats sent to a worker at a time
_REPEATS_PER_WORKER = 400  # fewer are over before another process has loaded the package


class Experiment(Hashable, Protocol):
    """One setting of a simulation. It must be picklable, to reach the workers."""

    def losses(self, rng: np.random.Generator) -> Floats:
        """Draw one data set, and return each method's loss on it."""
        ...


Setting = TypeVar("Setting", bound=Experiment)


def simulate(plan: Mapping[Setting, int], seed: int, progress: Progress) -> dict[Setting, Floats]:
    """Each experiment's losses, (repeats, methods), for the number of repeats in `plan`."""
    batches = [
        (experiment, range(repeats)[start : start + _BATCH])
        for experiment, repeats in plan.items()
        for start in range(0, repeats, _BATCH)
    ]
    done, total = 0, sum(plan.values())
    progress(done, total)

    # Small fits hold the GIL, so threads would not help. Unlike those of multiprocessing, loky's
    # processes do not run the caller's script again, so it needs no `__main__` guard.
    workers = max(1, min(thread_count(), total // _REPEATS_PER_WORKER))
    in_order = Parallel(workers, backend="loky", return_as="generator", batch_size=1)
    results = in_order(delayed(_run_batch)(*batch, seed) for batch in batches)

    losses: dict[Setting, list[Floats]] = {experiment: [] for experiment in plan}
    for (experiment, repeats), result in zip(batches, results, strict=True):
        losses[experiment].append(result)
        done += len(repeats)
        progress(done, total)
    return {experiment: np.concatenate(parts) for experiment, parts in losses.items()}


def _run_batch(experiment: Experiment, repeats: range, seed: int) -> Floats:
    # A repeat has the same stream in every experiment, which steadies comparisons between them.
    with single_blas_thread(), warnings.catch_warnings():
        # In a rare small data set SURE has only a limit, and the estimates there still count.
        warnings.filterwarnings("ignore", ".*criterion keeps improving")
        return np.array([experiment.losses(np.random.default_rng([seed, at])) for at in repeats])


def standard_error(values: Floats) -> Floats:
    """The Monte Carlo error of the mean of each column."""
    return values.std(axis=0, ddof=1) / np.sqrt(len(values))


def ratio_to_first(losses: Floats) -> tuple[Floats, Floats]:
    """The first column's mean over each column's, and its Monte Carlo error by the delta method."""
    means = losses.mean(axis=0)
    ratio = means[0] / means
    return ratio, standard_error(losses[:, :1] - ratio * losses) / means
