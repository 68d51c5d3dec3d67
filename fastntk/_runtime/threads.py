"""The one place that knows the thread pool. NUMBA_NUM_THREADS sets its size."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba

Item = TypeVar("Item")

COUNT: int = numba.config.NUMBA_NUM_THREADS

_pool: ThreadPoolExecutor


def _start_pool() -> None:
    global _pool
    _pool = ThreadPoolExecutor(COUNT, "fastntk")


_start_pool()
if hasattr(os, "register_at_fork"):  # a child has the pool's record of its threads, but no threads
    os.register_at_fork(after_in_child=_start_pool)


def for_each(work: Callable[[Item], object], items: Iterable[Item], threaded: bool = True) -> None:
    """Call `work` on every item, on the calling thread and the pool's.

    An error or Ctrl-C stops the others after the item each has in hand, so keep items short.
    """
    queue = deque(items)

    def drain() -> None:
        try:
            while True:
                try:
                    item = queue.popleft()
                except IndexError:
                    return
                work(item)
        finally:
            queue.clear()

    helpers = [_pool.submit(drain) for _ in range(min(COUNT, len(queue)) - 1 if threaded else 0)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():  # one that never started is waiting behind another caller
                helper.result()


def spans(start: int, stop: int, size: int) -> list[slice]:
    """Cut range(start, stop) into slices of at most `size`."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]
