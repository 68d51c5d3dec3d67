"""Gradients in the inputs, against differences of the reference's values."""

import numpy as np
import pytest
from differences import exact_gradient, pairwise_gradients
from scipy import sparse

import fastntk
from fastntk import NNGP, NTK, ExpPower, Laplace, Matern, Polynomial
from fastntk.kernels.networks.pairs.gradient import precise

X = np.array([0.5, -1.25])
ASIDE = np.array([0.3, 0.7])
OTHERS = np.array(
    [
        [1, 2],
        [-0.3, 0.9],
        *[multiple * X for multiple in (1, 2, -1, -4, 1 + 2**-30, 0)],
        *[X + distance * ASIDE for distance in (1e-3, 1e-5, 1e-9, 1e-13)],
        2 * X + 1e-10 * ASIDE,
        -X + 1e-9 * ASIDE,
    ]
)
KERNELS = [
    NTK(0),
    NTK(3, 0.5),
    NNGP(2),
    NTK(3, bias_var=0.1),
    NTK(3, activation="abs", residual=True),
    NTK(2, activation="leaky_relu", slope=0.3, bias_var=[0, 0.2, 0.1], layer_norm=True),
    NTK(3, activation="erf", bias_var=0.1),
    NTK(2, 0.3, activation="gelu", residual=True, layer_norm=True),
    NTK(2, activation=["erf", "relu"], parameterization="standard", width=100),
    NTK(2, 0.4, bias_var=0.1, trainable=[False, True, False]),
    NTK(2, 0.4, activation="gelu", trainable=[False, False, True]),
    NTK(60, weight_var=1, bias_var=0.5),  # ordered
    NTK(20, activation="erf", weight_var=30, bias_var=0.1),  # chaotic
    NTK(2, activation="gelu", input_var=1e8),
    NTK(90, weight_var=1e6, bias_var=0.1).normalized(),  # whose K(x, x) is no float
    Laplace(),
    ExpPower(0.5, 2),
    ExpPower(2),
    Matern(0.8),
    Matern(2.5),
    Polynomial([1, 2, 0, 1]),
    (NTK(2, bias_var=0.1) * Laplace() ** 2 + 2).normalized() + 3 * NNGP(1),
]


def assert_gradients(kernel, x, others, digits=90):
    """Hold each to its own size, or to that of the first two, which are ordinary pairs."""
    exact = np.array([exact_gradient(kernel, x, y, digits) for y in others])
    scales = np.maximum(abs(exact).max(axis=1), abs(exact[:2]).max())
    errors = abs(pairwise_gradients(kernel, x[None], others)[0] - exact).max(axis=1)
    assert (errors <= 1e-9 * scales).all(), errors / scales


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_ordinary_equal_parallel_and_nearly_equal_rows(kernel):
    assert_gradients(kernel, X, OTHERS)


@pytest.mark.slow
@pytest.mark.parametrize("activation", ["sigmoid", "silu", "softplus"])
def test_mixtures(activation):
    assert_gradients(NTK(1, 0.5, activation=activation), X, OTHERS[:3], digits=36)


@pytest.mark.parametrize("scale", [1e-100, 1e-8, 1e8, 1e100])
@pytest.mark.parametrize("kernel", [NTK(2, 0.5), NTK(2, bias_var=0.1), NNGP(2).normalized()])
def test_rows_of_any_scale(kernel, scale):
    assert_gradients(kernel, scale * X, scale * OTHERS[:6], digits=90 if scale > 1e-9 else 400)


def test_a_variance_that_stays_at_an_unstable_point():
    unit_row = np.array([0.6, 0.8])
    assert_gradients(NNGP(110, activation="gelu"), unit_row, np.array([[0, 1], [0.8, -0.6]]))


def test_a_stationary_kernel_far_from_the_origin():
    offset = np.array([1e9, 0])
    assert_gradients(Laplace(), X + offset, OTHERS[:3] + offset)
    assert_gradients(Laplace() * NNGP(1).normalized(), X + offset, OTHERS[:3] + offset)


@pytest.mark.parametrize("kernel", [KERNELS[k] for k in (3, 6, 7, 15, 20, 21)], ids=str)
def test_at_the_origin(kernel):
    if kernel == KERNELS[21]:  # whose last term is a cone there
        kernel = kernel.parts[0]
    assert_gradients(kernel, np.zeros(2), OTHERS[:3])


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_rows_that_are_parallel_but_for_rounding_leave_out_the_cusp(kernel):
    x = np.array([[0.1, 0.7, -0.3]])
    rounded = pairwise_gradients(kernel, x, 3 * x)
    exactly = pairwise_gradients(kernel, x, np.vstack([(3 + h) * x for h in (-1e-7, 1e-7)]))
    across = rounded[0, 0] - rounded[0, 0] @ x[0] * x[0] / (x[0] @ x[0])
    assert np.linalg.norm(across) < 1e-9 * (1 + np.linalg.norm(exactly))
    assert np.isfinite(pairwise_gradients(kernel, np.vstack([x, 0 * x]), 0 * x)).all()


@pytest.mark.parametrize("kernel", KERNELS[1:8], ids=str)
def test_ordinary_data_needs_no_mpmath(kernel, monkeypatch):
    monkeypatch.setattr(precise, "derivatives", None)
    line = np.linspace(-3, 3, 201)[:, None]
    for rows in (line, np.random.default_rng(0).standard_normal((200, 2))):
        assert np.isfinite(pairwise_gradients(kernel, rows, rows)).all()


@pytest.mark.parametrize("kernel", [KERNELS[k] for k in (3, 7, 21)], ids=str)
def test_a_models_gradient_is_that_of_its_predictions(kernel):
    random = np.random.default_rng(1)
    rows, Z = random.standard_normal((450, 5)), random.standard_normal((230, 5))
    model = fastntk.fit(kernel, rows, 1000 * np.sin(rows[:, :3]), ridge=0.1)
    times = [[10, np.inf]]
    gradient = model.gradient(Z, times)
    assert gradient.shape == (1, 2, 230, 3, 5)
    step = 1e-5 * random.standard_normal(5)
    difference = (model.predict(Z + step, times) - model.predict(Z - step, times)) / 2
    np.testing.assert_allclose(gradient @ step, difference, atol=1e-7 * abs(difference).max())
    np.testing.assert_allclose(model.gradient(sparse.csr_array(Z)), gradient[0, 1], atol=1e-6)
    assert model.gradient(Z[:0]).shape == (0, 3, 5)


@pytest.mark.parametrize(
    ("kernel", "name"),
    [
        (NTK(2, activation=["relu", "elu"]), "activation elu"),
        (NTK(1) + fastntk.Formula(lambda u, m: m.exp(u)), "Formula"),
    ],
)
def test_others_are_refused_by_name(kernel, name):
    with pytest.raises(ValueError, match=f"{name}.* has no gradient"):
        fastntk.fit(kernel, np.eye(2), [1, 2]).gradient(np.eye(2))


def test_long_and_nearly_parallel_rows_whose_gap_a_smooth_layer_rounds_away():
    kernel = NTK(2, 2.0, activation=["gelu", "erf"], weight_var=[8.74, 0.44], input_var=46.1)
    x = np.array([-13329276.04564594, 4048497.816409031])
    y = np.array([-39987828.00986577, 12145493.417379284])
    assert_gradients(kernel, x, np.array([y, *[c * x + 0.1 * ASIDE for c in range(2, 12)]]))
