"""A schedule with its workspaces, followed in calls that are short enough for Ctrl-C."""

import contextlib
from collections.abc import Iterator

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.types import Floats
from fastntk.kernels.convolutional import walk
from fastntk.kernels.convolutional.layout import WIDTH, Layout, aligned_zeros
from fastntk.kernels.convolutional.network import Network
from fastntk.kernels.convolutional.schedule import schedule

_CALL_COST = 5e7  # nanoseconds


class Walker:
    """The walk up to a pool. Several threads may use it at once."""

    def __init__(self, network: Network, layout: Layout, pool: int) -> None:
        self._schedule, self.demands = schedule(network, layout, pool)
        self._idle: list[Floats] = []

    @contextlib.contextmanager
    def _workspace(self) -> Iterator[Floats]:
        try:
            work = self._idle.pop()
        except IndexError:
            size = self.demands.workspace
            remedy = "use smaller images, a larger first pool or stride, or fewer threads"
            checks.memory(8 * size, "each thread's sums for the pairs of pixels", remedy)
            (work,) = aligned_zeros(1, size)
        yield work
        self._idle.append(work)

    def release(self) -> None:
        """Give back the memory of the workspaces that are not in use."""
        self._idle.clear()

    def _follow(self, work: Floats, x: Floats, y: Floats) -> Floats:
        out = np.empty((len(x), walk.FIRST_DOUBT + self._schedule.operations, WIDTH))
        steps_a_call = int(_CALL_COST / (self.demands.slice_cost + 1)) + 1
        for steps in threads.spans(0, len(x) * self._schedule.slices, steps_a_call):
            threads.leave_if_abandoned()
            walk.walk(self._schedule, work, x, y, steps.start, steps.stop, out)
        return out

    def results(self, x: Floats, y: Floats) -> Floats:
        """Return what `walk` writes."""
        with self._workspace() as work:
            return self._follow(work, x, y)

    def deficits_with_itself(self, tables: Floats) -> Floats:
        """Return the pool's sums of `below` for each pixel with itself, as [pixel, image]."""
        pool = self._schedule.passes[-1]
        with self._workspace() as work:
            self._follow(work, tables[None], tables)
            sums = work[pool["sums"] : pool["sums"] + pool["sums_size"]]
            return sums.reshape(-1, pool["sums_pair"])[:, :WIDTH].copy()
