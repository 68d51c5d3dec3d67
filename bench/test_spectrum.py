"""Spectra and learning curves of `NTK(4, 1)`"""

import numpy as np
import peers
import pytest

from fastntk import NTK, learning_curve, reference


@pytest.mark.parametrize("dim", [3, 100])
def test_against_quadrature(race, dim):
    exact, rule = (
        np.array(reference.eigenvalues(NTK(4, 1), dim, 100, 17), float),
        peers.gegenbauer_rule(dim),
    )
    runs = (
        lambda: NTK(4, 1).eigenvalues(dim, 1000),
        lambda: peers.gauss_gegenbauer(NTK(4, 1), dim, 1000, rule),
    )
    errors = [abs(run()[:101] / exact - 1) for run in runs]
    assert errors[0].max() < 1e-11
    assert errors[1][:4].max() < 1e-6  # the peer is right until its sum cancels
    detail = f"worst errors to degree 100: {errors[0].max():.0e} and {errors[1].max():.0e}"
    measure = f"degrees 0 … 1,000 at dim {dim}, against Gauss–Gegenbauer on 2,000 ready nodes"
    race.faster(measure, *runs, f"{detail}; it runs on one thread")


def test_growth(race):
    race.over(
        "time to degree 100,000 over time to 1,000",
        lambda: NTK(4, 1).eigenvalues(3, 10**5),
        lambda: NTK(4, 1).eigenvalues(3, 1000),
    )


def test_memory(race):
    _, peak = race.peak("", "fastntk.NTK(4, 1).eigenvalues(3, 10**5)")
    race.record("peak memory of the process at degree 1e5", peak / 1e6, " MB")


@pytest.mark.parametrize("samples", [1e6, 1e12])
def test_a_learning_curve(race, samples):
    sizes = np.geomspace(1, samples, 100)
    race.over(
        f"a learning curve of 100 points up to 1e{np.log10(samples):.0f} samples at dim 8, over "
        "the degrees 0 … 1,000",
        lambda: learning_curve(NTK(4, 1), 8, sizes, {1: 1, 2: 0.5}, ridge=1e-3, noise=0.01),
        lambda: NTK(4, 1).eigenvalues(8, 1000),
    )


@pytest.mark.parametrize(
    ("measure", "n", "dim"),
    [
        ("the remainder past order 100", 100, None),
        ("the remainders past a million orders", np.arange(10**6), None),
        ("the trace past degree 1,000 at dim 784", 1000, 784),
    ],
)
def test_remainders(race, measure, n, dim):
    race.alone(measure, lambda: NTK(4, 1).remainder(n, dim))
