"""The one place that starts threads.

`for_each` makes a job of its items. The calling thread *leads*: it works through them itself, and
asks some threads of a pool to *assist*. So the job is done even if the pool is busy or has no
threads, and one job may start another without a deadlock.

The pool's threads are daemons of our own, because a `ThreadPoolExecutor` takes no more work once
the main thread has ended, while other threads may still be computing.
"""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

from fastntk._runtime import allowance

Item = TypeVar("Item")


def for_each(work: Callable[[Item], object], items: Iterable[Item], threaded: bool = True) -> None:
    """Call `work` on every item, on the calling thread and the pool's.

    An error or Ctrl-C stops each thread after the item that it has in hand, so keep items short,
    or call `leave_if_abandoned` within them.
    """
    queue = deque(items)
    limit = allowance.threads() if threaded and len(queue) > 1 else 1
    if limit == 1:
        for item in queue:
            work(item)
        return
    job = _Job(work, queue, limit)
    _pool.offer(job.assist, min(limit, len(queue)) - 1)
    job.lead()


class _Abandoned(Exception):
    """Ends an item of a job that another thread's error has ended."""


class _ThisThread(threading.local):
    jobs: tuple["_Job[Any]", ...] = ()  # whose items the thread is within, the outermost first


_this_thread = _ThisThread()


def leave_if_abandoned() -> None:
    """Give up the item in hand, if an error or Ctrl-C has ended its job or one around that."""
    if any(job.is_abandoned for job in _this_thread.jobs):
        raise _Abandoned


def spans(start: int, stop: int, size: int) -> list[slice]:
    """Cut range(start, stop) into slices of at most `size`."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


class _Job(Generic[Item]):
    """Items that any number of threads take from, until none is left or one has failed."""

    def __init__(self, work: Callable[[Item], object], items: deque[Item], limit: int) -> None:
        self._work = work
        self._items = items
        self._limit = limit  # the leader's allowance of threads, which its assistants inherit
        self._assistants = 0  # that are at work
        self._assistant_left = threading.Condition()  # which also guards their count
        self._errors: list[BaseException] = []  # of the assistants, for the leader to raise
        self._outer_jobs = _this_thread.jobs
        self.is_abandoned = False

    def _drain(self) -> None:
        own_jobs = _this_thread.jobs
        try:
            _this_thread.jobs = (*self._outer_jobs, self)
            while True:
                try:
                    item = self._items.popleft()  # which is atomic, so it needs no lock
                except IndexError:
                    return
                self._work(item)
        except _Abandoned:
            pass  # whoever has abandoned a job reports why
        except BaseException:
            self.is_abandoned = True
            raise
        finally:
            self._items.clear()  # after an error, this stops the other threads
            _this_thread.jobs = own_jobs

    def assist(self) -> None:
        """Work on a thread of the pool. An assistant that comes late finds no item, and leaves."""
        with self._assistant_left:
            self._assistants += 1
        try:
            with allowance.fixed(self._limit):
                self._drain()
        except BaseException as error:
            self._errors.append(error)
        with self._assistant_left:
            self._assistants -= 1
            self._assistant_left.notify()

    def lead(self) -> None:
        """Work, and then wait for the assistants that still have an item in hand."""
        try:
            self._drain()
        finally:
            self._wait()
        if self._errors:
            raise self._errors[0]
        leave_if_abandoned()  # as a job around this one may have cut its items short

    def _wait(self) -> None:
        try:
            with self._assistant_left:
                self._assistant_left.wait_for(lambda: not self._assistants)
        except BaseException:
            self.is_abandoned = True
            raise


class _Pool:
    """Threads that make the calls in a queue. They start when they are first needed."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._size = 0

    def _serve(self) -> None:
        while True:
            # A variable for the call would keep its job's arrays alive while this thread waits.
            self._calls.get()()

    def offer(self, call: Callable[[], None], count: int) -> None:
        """Have up to `count` threads make the call, each as soon as it is free."""
        with contextlib.suppress(RuntimeError):  # no thread can start, so the caller does it all
            while self._size < count:
                threading.Thread(target=self._serve, name="fastntk", daemon=True).start()
                self._size += 1
        for _ in range(min(count, self._size)):
            self._calls.put(call)


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # a child has the pool's record of its threads, but no threads
    os.register_at_fork(after_in_child=_pool.reset)
