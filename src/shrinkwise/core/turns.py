"""Jobs that take turns, so that what they all ask for can be fetched at one go.

Each job is ordinary code on a thread of its own, which stands still while it waits for an answer.
Only one runs at a time, in a fixed order, so jobs need no locks and results do not vary. They must
not wait inside the same `cached_property`, on which Python 3.11 holds a lock.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextvars import copy_context
from queue import SimpleQueue
from typing import Any

from shrinkwise.core.threads import single_blas_thread

Serve = Callable[[list[Any]], list[Any]]  # from requests to their answers

_this_thread = threading.local()


def ask(topic: object, requests: list[Any], serve: Serve) -> list[Any]:
    """The answers: at once or, in a job that takes turns over `topic`, along with the others'."""
    job = getattr(_this_thread, "job", None)
    return job.wait_for(requests) if job and job.topic is topic else serve(requests)


def take_turns(topic: object, works: Sequence[Callable[[], Any]], serve: Serve) -> list[Any]:
    """The result of each work. Whenever all wait, one call of `serve` answers them."""
    jobs = [_Job(topic, work) for work in works]
    try:
        for job in jobs:
            job.start()
        while waiting := [job for job in jobs if job.requests]:
            answers = iter(ask(topic, [each for job in waiting for each in job.requests], serve))
            for job in waiting:
                job.resume([next(answers) for _ in job.requests])
    finally:
        for job in jobs:
            job.cancel()
    return [job.outcome.result() for job in jobs]


class _Job:
    def __init__(self, topic: object, work: Callable[[], Any]) -> None:
        self.topic, self.work = topic, work
        self.requests: list[Any] = []  # none once it has ended
        self.outcome: Future[Any] = Future()
        self._asked: SimpleQueue[list[Any]] = SimpleQueue()
        self._answered: SimpleQueue[list[Any] | None] = SimpleQueue()

    def start(self) -> None:
        threading.Thread(target=copy_context().run, args=(self._run,), daemon=True).start()
        self._wait_out_turn()

    def resume(self, answers: list[Any]) -> None:
        self._answered.put(answers)
        self._wait_out_turn()

    def cancel(self) -> None:
        self._answered.put(None)

    def wait_for(self, requests: list[Any]) -> list[Any]:
        """Called on the job's own thread."""
        self._asked.put(requests)
        if (answers := self._answered.get()) is None:
            raise CancelledError
        return answers

    def _wait_out_turn(self) -> None:
        self.requests = self._asked.get()
        if not self.requests:
            self.outcome.result()  # an error ends all jobs at once

    def _run(self) -> None:
        _this_thread.job = self
        try:
            with single_blas_thread():
                self.outcome.set_result(self.work())
        except BaseException as error:
            self.outcome.set_exception(error)
        self._asked.put([])
