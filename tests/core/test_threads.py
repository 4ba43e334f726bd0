"""The user's BLAS has its own number of threads again after a fit, whatever overlaps it."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import scipy.linalg  # noqa: F401  (loads its BLAS)
from threadpoolctl import OpenBLASController, ThreadpoolController, threadpool_limits

from shrinkwise.core import threads
from shrinkwise.core.threads import in_threads, single_blas_thread

USERS = 3


def counts():
    return {each["num_threads"] for each in ThreadpoolController().select(user_api="blas").info()}


@pytest.fixture(autouse=True)
def users_count():
    with threadpool_limits(USERS, "blas"):
        OpenBLASController.clear_controlling_thread()
        yield


@contextmanager
def held_by_another_thread(make_limit):
    """Yields a function that ends the limit. The thread outlives its limit."""
    with ThreadPoolExecutor(1) as other:
        limit = other.submit(make_limit).result()
        other.submit(limit.__enter__).result()
        yield lambda: other.submit(limit.__exit__, None, None, None).result()


def test_the_limit_lasts_until_the_last_of_overlapping_fits_ends():
    with held_by_another_thread(single_blas_thread) as end, single_blas_thread():
        end()
        assert counts() == {1}
    assert counts() == {USERS}


@pytest.mark.parametrize("limit", [1, 2, USERS])
def test_a_fit_ends_inside_a_limit_that_began_during_it(limit):
    fit = single_blas_thread()
    fit.__enter__()
    with held_by_another_thread(lambda: threadpool_limits(limit, "blas")) as end:
        before = set(threading.enumerate())
        fit.__exit__(None, None, None)
        (waiting,) = set(threading.enumerate()) - before
        assert counts() == {limit}
        end()
        waiting.join(60)
        assert counts() == {USERS}


@pytest.mark.parametrize("limit", [1, 2])
def test_a_limit_that_began_before_a_fit_ends_during_it(limit):
    with held_by_another_thread(lambda: threadpool_limits(limit, "blas")) as end:
        with single_blas_thread():
            end()
        assert counts() == {USERS}


def counts_around_a_fit():
    before = counts()
    with single_blas_thread():
        during = counts()
    return before, during, counts()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_fit_has_the_users_count():
    with held_by_another_thread(single_blas_thread) as end:
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(counts_around_a_fit).get(60) == ({USERS}, {1}, {USERS})
        assert counts() == {1}
        end()


def test_results_that_are_abandoned_hold_no_limit(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda: 2)
    results = in_threads(lambda _: counts(), range(2))
    assert [next(results), next(results)] == [{1}, {1}]
    assert counts() == {USERS}


def test_a_count_kept_for_each_thread_is_put_back_by_that_thread(monkeypatch):
    class PerThreadBlas(threading.local):
        num_threads = USERS

        def set_num_threads(self, count):
            self.num_threads = count

    blas = PerThreadBlas()
    monkeypatch.setattr(threads, "_blas_libraries", lambda per_thread: [blas] if per_thread else [])
    with held_by_another_thread(single_blas_thread) as end:
        with single_blas_thread():
            assert blas.num_threads == 1
        assert blas.num_threads == USERS
        end()
