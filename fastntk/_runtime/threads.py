"""The one place that starts threads.

They are daemons of our own, because a `ThreadPoolExecutor` takes no more work once the main thread
has ended, while other threads may still be computing.
"""

import contextlib
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Generic, TypeVar

from fastntk._runtime import allowance

Item = TypeVar("Item")


class _Job(Generic[Item]):
    """Items that any number of threads take from, until none is left or one has failed."""

    def __init__(self, work: Callable[[Item], object], items: deque[Item], limit: int) -> None:
        self._work = work
        self._items = items
        self._limit = limit  # the caller's allowance of threads, which its helpers inherit
        self._helping = 0
        self._changed = threading.Condition()
        self._errors: list[BaseException] = []

    def _drain(self) -> None:
        try:
            while True:
                try:
                    item = self._items.popleft()
                except IndexError:
                    return
                self._work(item)
        finally:
            self._items.clear()

    def assist(self) -> None:
        with self._changed:
            self._helping += 1
        try:
            with allowance.fixed(self._limit):
                self._drain()
        except BaseException as error:
            self._errors.append(error)
        with self._changed:
            self._helping -= 1
            self._changed.notify()

    def lead(self) -> None:
        """Work, then wait for the helpers with an item in hand; a late one will find none."""
        try:
            self._drain()
        finally:
            with self._changed:
                self._changed.wait_for(lambda: not self._helping)
        if self._errors:
            raise self._errors[0]


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._calls: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._size = 0

    def _serve(self) -> None:
        while True:
            self._calls.get()()

    def offer(self, call: Callable[[], None], helpers: int) -> None:
        with contextlib.suppress(RuntimeError):  # no thread can start, so the caller does it all
            while self._size < helpers:
                threading.Thread(target=self._serve, name="fastntk", daemon=True).start()
                self._size += 1
        for _ in range(min(helpers, self._size)):
            self._calls.put(call)


_pool = _Pool()
if hasattr(os, "register_at_fork"):  # a child has the pool's record of its threads, but no threads
    os.register_at_fork(after_in_child=_pool.reset)


def for_each(work: Callable[[Item], object], items: Iterable[Item], threaded: bool = True) -> None:
    """Call `work` on every item, on the calling thread and the pool's.

    An error or Ctrl-C stops the others after the item each has in hand, so keep items short.
    """
    queue = deque(items)
    limit = allowance.threads() if threaded and len(queue) > 1 else 1
    if limit > 1:
        job = _Job(work, queue, limit)
        _pool.offer(job.assist, min(limit, len(queue)) - 1)
        job.lead()
    else:
        for item in queue:
            work(item)


def spans(start: int, stop: int, size: int) -> list[slice]:
    """Cut range(start, stop) into slices of at most `size`."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]
