"""Eigenvalues of `NTK(4, 1)`"""

import numpy as np
import peers
import pytest

from fastntk import NTK, reference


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
