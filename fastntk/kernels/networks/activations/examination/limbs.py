"""Weighted sums of Hermite's polynomials at many nodes, in long whole numbers and compiled code.

A number is held as *limbs*, which are its digits in the base 2^24, lowest first, each with a sign
of its own. Products of two limbs can then be added up by the thousand in 64 bits. One limb of many
nodes lies side by side in memory, so the loops over the nodes vectorise.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastntk._runtime.jit import inline, jit, unsigned
from fastntk._runtime.types import Integers
from fastntk.kernels.networks.activations.examination.rules import Rule

BITS = 24  # of a limb
_HALF = 1 << (BITS - 1)
_NODES = 64  # that go through a batch of steps together, in the cache
_GUARD_LIMBS = 2  # of a product, below those that are kept
_SPARE_LIMBS = 3  # above the largest value, which has room to grow by one before it is rescaled
_BATCH = 64  # steps in one compiled call


def _split(numbers: list[int], count: int) -> Integers:
    """Return [block, limb, node] so many limbs of each number, filled up with zeros to blocks."""
    sizes = b"".join([int(abs(x)).to_bytes(count * BITS // 8, "little") for x in numbers])
    octets = np.frombuffer(sizes, np.uint8).reshape(len(numbers), count, -1)
    limbs = np.zeros((-(-len(numbers) // _NODES) * _NODES, count), np.int64)
    limbs[: len(numbers)] = octets @ 256 ** np.arange(BITS // 8, dtype=np.int64)
    limbs[: len(numbers)][[x < 0 for x in numbers]] *= -1
    return np.ascontiguousarray(limbs.reshape(-1, _NODES, count).swapaxes(1, 2))


@inline
def _step(z: Integers, current: Integers, earlier: Integers, j: int, column: Integers) -> None:
    """Write z·current − j·earlier over `earlier`. The last limb of z is its whole part."""
    point = len(z) - 1
    column[:] = 0
    for limb in range(-_GUARD_LIMBS, len(current)):
        for m in range(max(limb + point + 1 - len(current), 0), min(limb + point, point) + 1):
            for n in range(_NODES):
                column[n] += z[unsigned(m), n] * current[unsigned(limb + point - m), n]
        if limb < 0:
            for n in range(_NODES):
                column[n] >>= BITS
            continue
        for n in range(_NODES):
            total = column[n] - j * earlier[unsigned(limb), n]
            column[n] = (total + _HALF) >> BITS  # which is carried
            earlier[unsigned(limb), n] = total - (column[n] << BITS)


@inline
def _drop_limb(numbers: Integers) -> None:
    for limb in range(len(numbers) - 1):
        for n in range(_NODES):
            numbers[limb, n] = numbers[limb + 1, n]
    numbers[-1] = 0


@jit
def _steps(z: Integers, values: Integers, first: int, drops: Integers, sums: Integers) -> None:
    """Take a step for each of `drops`, and add to `sums` the limbs of the values before each.

    `values[j % 2]` are those of He_j. Where `drops` has a 1, a limb is dropped after the step.
    """
    column = np.empty(_NODES, np.int64)
    for block in range(len(z)):
        for k, drop in enumerate(drops):
            j = first + k
            current = values[j % 2, block]
            earlier = values[1 - j % 2, block]
            for limb in range(len(current)):
                total = 0
                for n in range(_NODES):
                    total += current[limb, n]
                sums[k, limb] += total
            _step(z[block], current, earlier, j, column)
            if drop:
                _drop_limb(current)
                _drop_limb(earlier)


def hermite_sums(rule: Rule, weights: list[int], bits: int) -> Iterator[tuple[Any, int]]:
    """Yield Σ weight·He_j(node) for j = 0, 1, …, as a whole number and its unit's exponent.

    The polynomials follow He_{j+1} = z·He_j − j·He_{j−1}. They grow like √j!, and the unit keeps
    just below that. No weight·He_j/√j! may pass 2^bits.
    """
    point_limbs = -(-rule.point // BITS)
    shift = point_limbs * BITS - rule.point
    z = _split([node << shift for node in rule.nodes], point_limbs + 1)
    count = bits // BITS + _SPARE_LIMBS
    current = _split(weights, count)
    values = np.array([current, 0 * current])
    places = np.array([1 << (BITS * limb) for limb in range(count)], object)

    for first in itertools.count(0, _BATCH):
        log_roots = [math.lgamma(j + 1) / math.log(4) for j in range(first, first + _BATCH + 1)]
        dropped = np.array(log_roots, np.int64) // BITS
        sums = np.zeros((_BATCH, count), np.int64)
        _steps(z, values, first, np.diff(dropped), sums)
        yield from zip(sums.astype(object) @ places, (BITS * dropped).tolist(), strict=False)
