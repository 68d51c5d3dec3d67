"""Small calls, and the start of a process"""

import os
import subprocess
import sys
import tempfile

import numpy as np
import peers
import pytest
from sklearn.gaussian_process import kernels

from fastntk import NTK, Laplace, Matern

X = np.random.default_rng(0).standard_normal((200, 64)) / 8
ON_DEVICE = peers.jnp.asarray(X)
BIASED = {"weight_var": 2.0, "bias_var": 0.1}
MATRICES = {
    "ReLU, against `jax.jit`": (lambda: NTK(3, 0.1), lambda: peers.jax_ntk(ON_DEVICE, 3, 0.1)),
    "ReLU with biases, against `jax.jit`": (
        lambda: NTK(3, **BIASED),
        lambda: peers.jax_ntk(ON_DEVICE, 3, **BIASED),
    ),
    "erf, against `jax.jit`": (
        lambda: NTK(3, activation="erf", **BIASED),
        lambda: peers.jax_closed(ON_DEVICE, 3, "erf", 2.0, 0.1),
    ),
    "Laplace, against scikit-learn": (Laplace, lambda: peers.laplace_by_scikit_learn(X)),
    "Matérn 3/2, against scikit-learn": (
        lambda: Matern(1.5),
        lambda: kernels.Matern(nu=1.5)(X),
    ),
}


@pytest.mark.parametrize("name", MATRICES)
def test_a_small_matrix(race, name):
    make, peer = MATRICES[name]
    np.testing.assert_allclose(peer(), make().gram(X), rtol=1e-6)
    race.faster(f"Gram matrix, 200 × 64: {name}", lambda: make().gram(X), peer)


def test_one_row_against_many(race):
    many = np.random.default_rng(0).standard_normal((10**4, 784))
    one = many[:1] + 1
    np.testing.assert_allclose(peers.numpy_ntk(one, many, 3, 0.1), NTK(3, 0.1).gram(one, many))
    race.faster(
        "one row against 10,000 × 784, against NumPy's recursion",
        lambda: NTK(3, 0.1).gram(one, many),
        lambda: peers.numpy_ntk(one, many, 3, 0.1),
    )


def test_a_few_eigenvalues(race):
    def peer():
        return peers.gauss_gegenbauer(NTK(4, 1), 10, 10, peers.gegenbauer_rule(10, nodes=200))

    np.testing.assert_allclose(peer(), NTK(4, 1).eigenvalues(10, 10), rtol=1e-6)
    race.faster(
        "eigenvalues to degree 10, against Gauss–Gegenbauer on 200 nodes, built in the call",
        lambda: NTK(4, 1).eigenvalues(10, 10),
        peer,
    )


def run(*arguments, **settings):
    subprocess.run(
        [sys.executable, *arguments], env=os.environ | settings, capture_output=True, check=True
    )


def test_a_new_process(race):
    race.over(
        "a new process to `NTK(4, 1).taylor(100)`, over one to `import numba`",
        lambda: run("-c", "import fastntk; fastntk.NTK(4, 1).taylor(100)"),
        lambda: run("-c", "import numba"),
    )


def test_compiling_everything(race, tmp_path):
    def compiling(jobs):
        return lambda: run(
            "-m", "fastntk", "compile", "--jobs", jobs, NUMBA_CACHE_DIR=str(tmp_path / jobs)
        )

    two, one = (race.once(compiling(jobs), f"--jobs {jobs}") for jobs in "21")
    race.over("`fastntk compile` on two cores, over one", two, one)


EXAMPLE = """
import fastntk
k = fastntk.NTK(depth=4, beta=1)
k.taylor(10**6), k.coefficient(10**15), k.eigenvalues(3, 2), k.gram([[1, 0], [0, 1]])
fastntk.learning_curve(k, 8, [100, 1e6], {1: 1, 2: 0.5}, noise=0.01)
fastntk.compare(k, fastntk.Laplace())
"""


def test_the_first_run(race, tmp_path):
    def cold():
        run("-c", EXAMPLE, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=tmp_path))

    measure = 'the README\'s calls under "In Python", with nothing compiled'
    race.alone(measure, race.once(cold, rounds=2))
