"""RKHS comparison"""

import numpy as np
import peers

import fastntk


def test_compare(race):
    race.over(
        "`compare(NTK(4, 1), Laplace())` over `taylor(10**6)`",
        lambda: fastntk.compare(fastntk.NTK(4, 1), fastntk.Laplace()),
        lambda: fastntk.NTK(4, 1).taylor(10**6),
    )


def test_a_hard_comparison(race):
    def compare():
        return fastntk.compare(fastntk.ExpPower(0.05, 0.02), fastntk.ExpPower(0.03, 0.02), dim=3)

    assert compare().relation == "smaller"
    measure = "`compare(ExpPower(0.05, 0.02), ExpPower(0.03, 0.02), dim=3)`"
    race.alone(measure, compare)


def test_density(race):
    a, t = 0.75, np.geomspace(0.3, 100, 1000)  # the bulk, where the peer is right
    np.testing.assert_allclose(peers.levy_stable(a, t), fastntk.stable_density(a, t), rtol=1e-6)
    measure = "the density at 1,000 points, against SciPy's `levy_stable`"
    ours, peer = lambda: fastntk.stable_density(a, t), lambda: peers.levy_stable(a, t)
    race.faster(measure, ours, peer, "which runs on one thread")
