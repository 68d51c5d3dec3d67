"""Small calls that between them compile every function, for `fastntk compile`.

A *rehearsal* is a function in `ALL`. Its results are thrown away, and its arguments are chosen only
to reach some branch. The rehearsals run in several processes at once, which share the cache on the
disk. So neighbours in `ALL` have little code in common, and the longest come first.
`tools/check_compiled.py` names any compiled function that none of them reaches.
"""

import numpy as np
from scipy import sparse

import fastntk
from fastntk._runtime.types import Floats
from fastntk.gram.direction import Direction
from fastntk.gram.operator import GramOperator
from fastntk.kernels.base import Kernel
from fastntk.kernels.convolutional import layers
from fastntk.kernels.exp_power import ExpPower, Laplace
from fastntk.kernels.matern import Matern
from fastntk.kernels.networks import NNGP, NTK
from fastntk.learning.solvers import refinement


def _rows(count: int = 20) -> Floats:
    """Return rows in the plane, of which some are nearly parallel and some far apart."""
    angles = np.geomspace(1e-6, 3, count)
    lengths = np.linspace(1, 2, count)
    return np.column_stack([lengths * np.cos(angles), lengths * np.sin(angles)])


def _matrices(kernel: Kernel, *tuned: str) -> None:
    """Ask for Gram matrices and values, and for the derivatives by the `tuned` parameters."""
    rows = _rows()
    kernel.gram(rows, sparse.csr_array(rows))
    kernel.normalized().gram(rows)
    kernel(np.linspace(-1, 1, 3))
    for name in tuned:
        kernel._gram_derivative(rows, Direction(name), np.empty((len(rows), len(rows))))


def _orders(kernel: Kernel, last: int = 3000) -> None:
    """Ask for coefficients in every way, from the head and from the tail."""
    for log in (False, True):
        kernel.taylor(last, log=log)
        kernel.coefficient([1, last], log=log)
        kernel.coefficient(1, log=log)
        kernel.coefficient(last, log=log)


def _spectra(kernel: Kernel, degree: int = 300) -> None:
    """Ask for eigenvalues on a sphere and a cube, and for remainders."""
    kernel.eigenvalues(3, degree)
    kernel.eigenvalues(8, 8, domain="cube")
    kernel.remainder(10)
    kernel.remainder(10, dim=3)


# The rehearsals.


def _relu_and_learning() -> None:
    kernel = NTK(3, 1, bias_var=1e-3)
    _orders(kernel)
    _spectra(kernel)
    kernel.gram(np.ones((1, 100)))
    fastntk.learning_curve(kernel, 8, [10, 1e6], {1: 1}, noise=0.1)
    for rate in (None, 0.1):
        fastntk.training_curve(kernel, 8, 100, [1, 1000], {1: 1}, learning_rate=rate)


def _smooth_matrices() -> None:
    _matrices(NTK(2, activation="tanh"), "weight_var")
    _matrices(NTK(30, activation="gelu", weight_var=4))


def _general_matrices() -> None:
    mixed = NTK(4, activation=("elu", "hard_tanh", "sin", "relu"))
    _matrices(mixed)
    mixed.gram(_rows(2))  # too few for tables
    NNGP(1, activation="step").gram(np.eye(2))
    NNGP(1, activation="relu2")(np.linspace(-1, 1, 1000))


def _long_series() -> None:
    for order in (100, 10**5):
        NTK(3).taylor(order, "series")


def _exponential_powers() -> None:
    for kernel in (Laplace(), ExpPower(1.9, 0.01), ExpPower(2), ExpPower(0.1)):
        _orders(kernel, 10**4)
        kernel.taylor(10**4, "series", log=True)
    fastntk.compare(Laplace(), ExpPower(0.5), domain="euclidean")
    fastntk.stable_density(0.5, [0.1, 1, 1e3])


def _relu_matrices() -> None:
    _matrices(NTK(2, 1), "beta")
    _matrices(NTK(2, bias_var=0.1), "bias_var")
    NTK(1).gram(_rows(200))
    GramOperator(NTK(1), _rows(200)).product(np.ones((200, 5)))
    refinement.rounded(np.ones((2, 2), order="F"), np.ones(2))  # as a fit of many rows does


def _gradients() -> None:
    rows = _rows()
    kernel = NTK(2, activation=("erf", "relu")) + Laplace() + fastntk.Polynomial([1, 1])
    fastntk.fit(kernel, rows, rows[:, 0], ridge=1).gradient(rows[-2:])


def _convolutions() -> None:
    stack = [layers.Conv(), layers.Erf(), layers.AvgPool(), layers.Conv(), layers.Relu()]
    image = np.linspace(1, 2, 16)
    kernel = fastntk.ConvNTK((*stack, layers.GlobalAvgPool()), (4, 4, 1))
    kernel.gram([image, image + 1e-9 * image**2])


def _general_tables() -> None:
    _orders(NTK(2, activation="elu", bias_var=0.1))
    _spectra(NTK(1, 1, activation="relu6", input_var=9), degree=10)
    NTK(1, activation="relu6", input_var=0.01).taylor(3)
    NTK(1, activation="mish", input_var=0.1).taylor(100)


def _smooth_tables() -> None:
    kernel = NTK(5, activation="erf", bias_var=0.1)
    _orders(kernel)
    _spectra(kernel)
    _spectra(NTK(2, activation="tanh", bias_var=0.1), degree=10)
    NTK(2, activation="sigmoid", input_var=1e-3, bias_var=1).taylor(100, log=True)
    NTK(2, activation="tanh", input_var=1e6, bias_var=1e6).taylor(3)


def _other_families() -> None:
    kernel: Kernel
    polynomial = fastntk.Polynomial([1, 1])
    for kernel in (Matern(0.8), Matern(1.5), Laplace(), ExpPower(0.5)):
        _matrices(kernel, "sigma")
    _matrices(polynomial)
    for kernel in (Matern(0.8), Laplace() * Laplace(2) + polynomial):
        _orders(kernel)
        _spectra(kernel)
    for dim in (None, 3):
        fastntk.compare(NTK(2), Laplace(), dim)


ALL = (
    _relu_and_learning,
    _convolutions,
    _smooth_matrices,
    _general_matrices,
    _long_series,
    _relu_matrices,
    _exponential_powers,
    _general_tables,
    _gradients,
    _smooth_tables,
    _other_families,
)
