"""Sums of Hermite's polynomials on limbs, against exact fractions."""

import math
import random
from fractions import Fraction

import pytest

from fastntk.kernels.networks.activations.examination import limbs
from fastntk.kernels.networks.activations.examination.rules import Rule


@pytest.mark.parametrize(("point", "count"), [(16, 3), (24, 64), (25, 65), (200, 9)])
def test_the_sums_past_several_batches(point, count):
    draws = random.Random(point)
    bits = 200
    nodes = [draws.randrange(-3 << point, 3 << point) for _ in range(count)]
    weights = [draws.randrange(-1 << (bits - 4), 1 << (bits - 4)) for _ in range(count)]
    sums = limbs.hermite_sums(Rule(nodes, point, []), weights, bits)

    z = [Fraction(node, 1 << point) for node in nodes]
    earlier, current = [0] * count, weights
    for j, (whole, shift) in zip(range(140), sums, strict=False):
        assert abs((whole << shift) - sum(current)) <= 2**20 * math.isqrt(math.factorial(j))
        earlier, current = (
            current,
            [x * a - j * b for x, a, b in zip(z, current, earlier, strict=True)],
        )
