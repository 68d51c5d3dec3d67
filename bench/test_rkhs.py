"""RKHS comparison"""

import numpy as np
import peers

import fastntk


def test_compare(race):
    a, b = fastntk.NTK(4, 1), fastntk.Laplace()
    ours, table = race.ours(lambda: fastntk.compare(a, b)), race.peer(lambda: a.taylor(10**6))
    race.compare("`compare(NTK(4, 1), Laplace())` over `taylor(10**6)`", ours, table, most=20)


def test_density(race):
    a, t = 0.75, np.geomspace(0.3, 100, 1000)  # the bulk, where the peer is right
    np.testing.assert_allclose(peers.levy_stable(a, t), fastntk.stable_density(a, t), rtol=1e-6)
    ours = race.ours(lambda: fastntk.stable_density(a, t))
    peer = race.peer(lambda: peers.levy_stable(a, t))
    race.compare(
        "the density at 1,000 points, against SciPy's `levy_stable`", ours, peer, faster=10
    )
