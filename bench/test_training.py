"""Training, with `NTK(3, 0.1)`"""

import functools

import numpy as np
import peers

from fastntk import NTK, fit, training_curve
from fastntk.gram.operator import GramOperator


def test_fit_against_jax(race):
    random = np.random.default_rng(0)
    x, z = random.standard_normal((8000, 64)), random.standard_normal((1000, 64))
    y = np.sin(x[:, :10])
    on_device = [peers.jnp.asarray(array) for array in (x, y, z)]
    peer = functools.partial(peers.jax_predict, *on_device, 3, 0.1, 1e-3)

    def ours():
        return fit(NTK(3, 0.1), x, y, 1e-3).predict(z)

    np.testing.assert_allclose(peer(), ours(), atol=1e-5)
    race.faster("fit on 8,000 × 64 and predict 1,000 rows, against `jax.jit`", ours, peer)


def test_a_training_curve(race):
    times = np.geomspace(1e-2, 1e8, 100)
    race.over(
        "`training_curve` at 100 times, dim 8, 1,000 samples, over `eigenvalues(8, 1000)`",
        lambda: training_curve(NTK(3, 0.1), 8, 1000, times, {1: 1, 2: 0.5}, noise=0.01),
        lambda: NTK(3, 0.1).eigenvalues(8, 1000),
    )


def test_fifty_thousand_rows(race, tmp_path):
    setup = (
        "x = numpy.random.default_rng(0).standard_normal((50_000, 16)); k = fastntk.NTK(3, 0.1)\n"
        "y = numpy.sin(x[:, 0]) + x[:, 1] * x[:, 2]"
    )
    work = f"open({str(tmp_path / 'steps')!r}, 'w').write(str(fastntk.fit(k, x, y, 1e-3).steps))"
    peaks = []
    duration = race.once(lambda: peaks.extend(race.peak(setup, work)))
    steps = (tmp_path / "steps").read_text()
    race.alone(
        "fit on 50,000 × 16 at ridge 1e-3", duration, f"{steps} steps of conjugate gradients"
    )
    race.record("its peak memory", peaks[1] / 1e9, " GB")


def test_a_large_factorisation(race):
    setup = "x = numpy.random.default_rng(0).standard_normal((20_000, 8)); k = fastntk.NTK(3, 0.1)"
    work, peaks = "fastntk.fit(k, x, x[:, 0], 1e-3).predict(x[:2])", []
    duration = race.once(lambda: peaks.extend(race.peak(setup, work)))
    race.alone("fit on 20,000 × 8 by Cholesky's method", duration)
    race.record("its peak memory, over the matrix's", (peaks[1] - peaks[0]) / 8 / 20_000**2, "×")


def test_many_outputs_by_tiles(race):
    random = np.random.default_rng(0)
    x, columns = random.standard_normal((8000, 16)), random.standard_normal((8000, 100))
    operator = GramOperator(NTK(3, 0.1), x)
    race.over(
        "a step of conjugate gradients on 8,000 rows and 100 outputs, over `gram(X) @ columns`",
        lambda: operator.product(columns),
        lambda: NTK(3, 0.1).gram(x) @ columns,
    )
