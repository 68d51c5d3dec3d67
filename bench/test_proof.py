"""Proofs, to 30 digits"""

import pytest

from fastntk import NTK, Laplace, proof


@pytest.mark.parametrize("depth", [4, 20, 50])
def test_the_best_constants(race, depth):
    measure = f"the constants of `NTK({depth}, 1)` against `Laplace()`, over all orders"
    race.alone(measure, lambda: proof.compare(NTK(depth, 1), Laplace()))


@pytest.mark.parametrize(
    ("depth", "n", "way"),
    [
        (4, 100, "by a table"),
        (4, 10**15, "by the asymptotic series"),
        (100, 3001, "by Cauchy's integral"),
        (100, 10**15, "by the asymptotic series"),
    ],
)
def test_a_coefficient(race, depth, n, way):
    race.alone(f"`NTK({depth}, 1)` at order {n:,}", lambda: proof.enclose(NTK(depth, 1), n), way)
