"""The pairs of pixels along one axis, sorted by their *offset*, which is y's index less x's.

A convolution moves both pixels by the same tap. So an offset of its output depends on one offset of
its input, or on two more if it wraps around. The offsets that depend on each other through a run of
convolutions make a *strand*, which can go through all of them by itself.
"""

from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Integers
from fastntk.kernels.convolutional.windows import Window

Links = tuple[Integers, Integers]  # offsets of an output, and those of the input that each needs


def convolution_links(window: Window, offsets: Integers) -> Links:
    """Return the links from some offsets of a convolution's output."""
    outputs = [np.empty(0, np.int64)]
    inputs = [np.empty(0, np.int64)]
    for offset in offsets.tolist():
        x = window.taps[max(-offset, 0) : window.outputs - max(offset, 0)]
        y = window.taps[max(offset, 0) : window.outputs - max(-offset, 0)]
        differences = (y - x)[(x < window.length) & (y < window.length)]
        if len(differences):
            least, most = differences.min(), differences.max()
            inputs.append(np.unique(differences) if least < most else np.array([least]))
            outputs.append(np.full(len(inputs[-1]), offset))
    return np.concatenate(outputs), np.concatenate(inputs)


def pool_offsets(window: Window, offsets: Integers) -> Integers:
    """Return the offsets of the input that some offsets of a pool's output need."""
    is_needed = np.zeros(2 * window.length - 1, bool)  # by offset, where the negative ones wrap
    for offset in offsets.tolist():
        x = window.taps[max(-offset, 0) : window.outputs - max(offset, 0)]
        y = window.taps[max(offset, 0) : window.outputs - max(-offset, 0)]
        for x_tap in x.T:
            is_inside = (x_tap[:, None] < window.length) & (y < window.length)
            is_needed[(y - x_tap[:, None])[is_inside]] = True
    indices = np.flatnonzero(is_needed)
    return np.sort(np.where(indices < window.length, indices, indices - len(is_needed)))


class Level(NamedTuple):
    """The needed pairs of one layer. Within its strand, the pairs of an offset lie in a run."""

    length: int  # of the axis
    offsets: Integers  # ascending
    strands: Integers  # of each offset

    @property
    def counts(self) -> Integers:
        """The number of pairs at each offset."""
        return self.length - abs(self.offsets)

    @property
    def longest(self) -> int:
        """The most pairs in one strand."""
        return int(np.bincount(self.strands, self.counts).max(initial=0))

    def runs(self, strand_count: int) -> Integers:
        """Return where each strand's offsets start in the result itself, and then those offsets."""
        starts = np.bincount(self.strands + 1, minlength=strand_count + 1).cumsum()
        by_strand = self.offsets[self.strands.argsort(kind="stable")]
        return np.concatenate([starts + len(starts), by_strand])

    def bases(self, within_strands: bool) -> Integers:
        """Return for each offset + length − 1 what x's index adds to, to give a pair's place.

        Places count from 1, within each strand or else through all. A base is of no use at an
        offset that is not needed, and there it is −length.
        """
        order = self.strands.argsort(kind="stable")
        counts = self.counts[order]
        before = counts.cumsum() - counts
        if within_strands:
            strands = self.strands[order]
            before -= before[strands.searchsorted(strands)]
        offsets = self.offsets[order]
        bases = np.full(2 * self.length - 1, -self.length)
        bases[offsets + self.length - 1] = 1 + before - np.maximum(-offsets, 0)
        return bases


def _packed(sizes: Integers, capacity: int) -> Integers:
    """Return a bin for each of some sizes. The largest one left is topped up with small ones."""
    order = sizes.argsort(kind="stable").tolist()
    bins = np.empty(len(sizes), np.int64)
    smallest = 0
    count = 0
    while smallest < len(order):
        largest = order.pop()
        bins[largest] = count
        room = capacity - sizes[largest]
        while smallest < len(order) and sizes[order[smallest]] <= room:
            bins[order[smallest]] = count
            room -= sizes[order[smallest]]
            smallest += 1
        count += 1
    return bins


def levels(
    windows: list[Window], pool: Window, needed: Integers, least_capacity: int
) -> list[Level]:
    """Return the levels before each of some convolutions, before the pool after them, and after it.

    `needed` has the offsets of the pool's output. Each is put into the strand that its pool would
    read if it were a convolution. Short strands are joined, so that all are about as long.
    """
    from scipy import sparse
    from scipy.sparse import csgraph

    offsets = [pool_offsets(pool, needed), needed]
    links = [convolution_links(pool, needed)]
    for window in reversed(windows):
        links.insert(0, convolution_links(window, offsets[0]))
        offsets.insert(0, np.unique(links[0][1]))

    starts = np.cumsum([0, *map(len, offsets)])
    heads = [starts[k + 1] + offsets[k + 1].searchsorted(x) for k, (x, _) in enumerate(links)]
    tails = [starts[k] + offsets[k].searchsorted(x) for k, (_, x) in enumerate(links)]
    ends = np.concatenate(heads), np.concatenate(tails)
    graph = sparse.coo_matrix((np.ones(len(ends[0])), ends), (starts[-1],) * 2)
    count, components = csgraph.connected_components(graph, directed=False)

    lengths = [*(window.length for window in (*windows, pool)), pool.outputs]
    by_level = np.split(components, starts[1:-1])
    sizes = [
        np.bincount(members, length - abs(of_level), count)
        for members, length, of_level in zip(by_level, lengths, offsets, strict=True)
    ]
    bins = _packed(np.max(sizes, axis=0).astype(np.int64), max(*lengths, least_capacity))
    return list(map(Level, lengths, offsets, [bins[members] for members in by_level]))
