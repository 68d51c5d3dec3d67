"""A schedule with its workspaces, followed in calls that are short enough for Ctrl-C."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.convolutional import walk
from fastntk.kernels.convolutional.layout import WIDTH, Layout, aligned_zeros
from fastntk.kernels.convolutional.lines import NO_STRAND
from fastntk.kernels.convolutional.network import Network
from fastntk.kernels.convolutional.schedule import schedule

_CALL_COST = 5e7  # nanoseconds


class _Workspace(NamedTuple):
    work: Floats
    lists: Integers


class Walker:
    """The walk up to a pool. Several threads may use it at once."""

    def __init__(self, network: Network, layout: Layout, pool: int) -> None:
        self._schedule, self.demands = schedule(network, layout, pool)
        self._idle: list[_Workspace] = []

    @contextlib.contextmanager
    def _workspace(self) -> Iterator[_Workspace]:
        try:
            workspace = self._idle.pop()
        except IndexError:
            floats, whole_numbers, *_ = self.demands
            remedy = "use smaller images, a larger first pool or stride, or fewer threads"
            checks.memory(
                8 * (floats + whole_numbers), "each thread's sums for the pairs of pixels", remedy
            )
            workspace = _Workspace(aligned_zeros(floats), np.full(whole_numbers, NO_STRAND))
        yield workspace
        self._idle.append(workspace)

    def release(self) -> None:
        """Give back the memory of the workspaces that are not in use."""
        self._idle.clear()

    def _follow(self, workspace: _Workspace, x: Floats, y: Floats) -> Floats:
        out = np.empty((len(x), walk.FIRST_DOUBT + self._schedule.operations, WIDTH))
        steps_a_call = int(_CALL_COST / (self.demands.slice_cost + 1)) + 1
        for steps in threads.spans(0, len(x) * self._schedule.slices, steps_a_call):
            threads.leave_if_abandoned()
            walk.walk(self._schedule, *workspace, x, y, steps.start, steps.stop, out)
        return out

    def results(self, x: Floats, y: Floats) -> Floats:
        """Return what `walk` writes."""
        with self._workspace() as workspace:
            return self._follow(workspace, x, y)

    def deficits_with_itself(self, tables: Floats) -> Floats:
        """Return the pool's sums of `below` for each pixel with itself, as [pixel, image]."""
        pool = self._schedule.passes[-1]
        with self._workspace() as workspace:
            self._follow(workspace, tables[None], tables)
            sums = workspace.work[pool["sums"] : pool["sums"] + pool["sums_size"]]
            return sums.reshape(-1, pool["sums_pair"])[:, :WIDTH].copy()
