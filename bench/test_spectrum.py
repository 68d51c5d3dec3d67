"""Eigenvalues"""

import numpy as np
import peers
import pytest

import fastntk

KERNEL = fastntk.NTK(4, 1)


@pytest.mark.parametrize("dim", [3, 100])
def test_against_quadrature(race, dim):
    exact = np.array(fastntk.reference.eigenvalues(KERNEL, dim, 1000, 17), float)
    runs = lambda: KERNEL.eigenvalues(dim, 1000), lambda: peers.gauss_gegenbauer(KERNEL, dim, 1000)
    errors = [abs(run() / exact - 1) for run in runs]
    assert errors[0].max() < 1e-11
    assert errors[1][:4].max() < 1e-6  # the peer is right until its sum cancels
    detail = f"worst errors {errors[0].max():.0e} and {errors[1].max():.0e}"
    measure = f"degrees 0 … 1,000 at dim {dim}, over Gauss–Gegenbauer on 2,000 nodes"
    race.compare(measure, race.ours(runs[0]), race.peer(runs[1]), most=1, detail=detail)


@pytest.mark.parametrize("degree", [10**4, 10**5])
def test_growth(race, degree):
    long = race.ours(lambda: KERNEL.eigenvalues(3, degree))
    short = race.peer(lambda: KERNEL.eigenvalues(3, degree // 10))
    race.compare(f"time to degree {degree:,} over time to {degree // 10:,}", long, short, most=15)


def test_memory(race):
    _, peak = race.peak("", "fastntk.NTK(4, 1).eigenvalues(3, 10**5)")
    race.record("peak memory of the process at degree 1e5", peak / 1e6, " MB", most=500)
