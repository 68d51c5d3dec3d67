"""The methods that large Gram matrices of any activation take, against quadrature and mpmath."""

import functools

import numpy as np
import pytest
from support import assert_entries

import fastntk
from fastntk import NNGP, NTK, Activation, reference
from fastntk.kernels.networks.pairs.general import integrals, mehler, quadrature, tables

SOFTSIGN = Activation(lambda x, m: x / (1 + abs(x)), kinks=[0])
HARD_SWISH = Activation(lambda x, m: x * min(max(x + 3, 0), 6) / 6, kinks=[-3, 3])
SOFT_SHRINK = Activation(lambda x, m: max(x - 0.5, 0) + min(x + 0.5, 0), kinks=[-0.5, 0.5])
SIGN = Activation(lambda x, m: 1 if x > 0 else -1, kinks=[0])
HARD = 12  # the first rows, among which are the hard pairs


def rows(dim, spread=0.5, seed=0):
    """Rows whose lengths range over `spread` decades, with equal, near and opposite ones first."""
    draws = np.random.default_rng(seed)
    points = draws.standard_normal((60, dim))
    points[1] = points[0]
    points[2] = points[0] + 1e-9 * points[9]
    points[3] = -points[0] + 1e-5 * points[9]
    points[5] = -points[4]
    points[6] = points[4] + 1e-2 * points[8]
    points[7] = points[4] + 0.3 * points[8]
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    points[7:] *= 10 ** draws.uniform(-spread, spread, (53, 1))
    return points


def by_quadrature_alone(kernel, points, monkeypatch):
    """Every pair as its own double integral, which shares no formula with the other methods."""

    def write(self, rows, columns, width, is_symmetric, chords, outcomes):
        left, right = self._left, self._right
        for i, j in np.ndindex(len(rows), width):
            below, above = chords[:, i, j]
            outcomes[:, i, j] = quadrature.outcomes(
                left.brackets[left.bracket_indices[rows[i]]].integrand,
                left.summaries[rows[i]][None, None],
                right.brackets[right.bracket_indices[columns[j]]].integrand,
                right.summaries[columns[j]][None],
                np.array([min(below, above)]),
                1.0 if below < above else -1.0,
            )[0, 0]

    with monkeypatch.context() as patch:
        patch.setattr(integrals.Integrals, "write", write)
        return kernel.gram(points)


def without_quadrature(monkeypatch):
    def refuse(*_):
        raise AssertionError("a pair has gone by quadrature")

    monkeypatch.setattr(integrals, "_integrate", refuse)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "points"),
    [
        (NTK(3, 0.5, activation="elu", bias_var=0.1), rows(2)),
        (NTK(2, activation="selu", input_var=20), rows(3, spread=1.5)),  # three brackets
        (NTK(12, activation="selu", weight_var=0.3, bias_var=1), rows(3)),  # angles die away
        (NTK(3, activation="relu2"), rows(2, spread=0.2)),
        (NTK(2, activation="mish", residual=True), rows(4)),
        (NTK(1, activation="gelu_tanh", input_var=1e3), rows(2, spread=0)),
        (NTK(10, activation=SOFTSIGN, weight_var=20), rows(2)),  # chaotic, and odd
        (NTK(3, activation=["sigmoid", "relu", "tanh"], input_var=1e-6), rows(2)),
        (NTK(4, activation="hard_tanh"), rows(2)),
        (NTK(3, activation="hard_tanh", input_var=1e-4, weight_var=1), rows(1)),
        (NTK(3, 1, activation="relu6", bias_var=0.1, input_var=9), rows(3)),
        (NTK(2, activation=SOFT_SHRINK, layer_norm=True, residual=True), rows(2)),
        (NTK(3, activation=HARD_SWISH, bias_var=0.1), rows(2, spread=0)),  # one σ in each layer
    ],
    ids=lambda x: str(x) if isinstance(x, fastntk.Kernel) else "",
)
def test_tables_and_lines_need_no_quadrature_and_agree_with_it(kernel, points, monkeypatch):
    exact = by_quadrature_alone(kernel, points[:HARD], monkeypatch)
    without_quadrature(monkeypatch)
    matrix = kernel.gram(points)
    assert (matrix == matrix.T).all()
    assert_entries(matrix[:HARD, :HARD], exact, 1e-13)
    assert_entries(kernel.gram(points[:HARD], points)[:, :HARD], exact, 1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel",
    [
        NTK(2, activation=HARD_SWISH),  # curved, with kinks that move
        NTK(2, activation="hard_tanh", input_var=1e4),  # at which Price's sums cancel
        NNGP(1, activation=SIGN, bias_var=0.1),
    ],
    ids=str,
)
def test_the_long_series_serves_the_others(kernel, monkeypatch):
    points = rows(3)[[0, *range(2, 30)]]
    exact = by_quadrature_alone(kernel, points[2:HARD], monkeypatch)
    assert_entries(kernel.gram(points)[2:HARD, 2:HARD], exact, 1e-13)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["elu", "hard_tanh", "relu6"])
def test_both_sides_of_the_near_chord_against_mpmath(name):
    cosines = 1 - (mehler.near_chord(mehler.SHORT) * np.array([0.999, 1.001])) ** 2
    cosines = np.append(cosines, -cosines)
    others = 3 * np.column_stack([cosines, np.sqrt(1 - cosines**2)])
    points = np.vstack([[2.0, 0.0], others, rows(2)])
    kernel = NTK(1, activation=name)
    exact = np.array(reference.gram(kernel, points[:5], digits=17), float)
    assert_entries(kernel.gram(points)[:5, :5], exact, 2e-14)


def test_a_smooth_feature_at_a_large_variance():
    """Its flanks are flat, but the other row's noise smears it far over them."""

    def slope(x):
        inner = np.sqrt(2 / np.pi) * np.array([x + 0.044715 * x**3, x + 3 * 0.044715 * x**3])
        return (1 + np.tanh(inner[0])) * (1 + inner[1] * (1 - np.tanh(inner[0]))) / 2

    root, cosine = 90.0, 1 - 2.0**-10
    sine = np.sqrt(1 - cosine**2)
    u = np.arange(-9 * 512, 9 * 512)[:, None] / 512
    v = np.arange(-9 * 16, 9 * 16) / 16
    density = np.exp(-(u * u + v * v) / 2) / (2 * np.pi * 512 * 16)
    exact = (density * slope(root * u) * slope(root * (cosine * u + sine * v))).sum()

    points = root * np.array([[1, 0], [cosine, sine]])
    kernel = NTK(1, activation="gelu_tanh", weight_var=1)
    of_slopes = kernel.gram(points) - kernel.nngp().gram(points)
    assert of_slopes[0, 1] / (root * root * cosine) == pytest.approx(exact, rel=1e-12)


@pytest.mark.parametrize(
    ("activation", "root"),
    [
        (Activation(lambda x, m: x / (1 + x**20) ** (m.one / 20)), 1e-8),
        (Activation(lambda x, m: min(x, 1000) + m.exp(-((x - 250) ** 2)), kinks=[1000]), 1),
    ],
)
def test_a_function_that_is_straight_only_near_zero(activation, root):
    points = root * rows(2, spread=0)
    kernel = NTK(1, activation=activation, weight_var=1)
    for chosen in (points, points[:HARD]):
        assert_entries(kernel.gram(chosen), 2 * chosen @ chosen.T, 1e-14)


def test_a_wave_at_a_large_variance():
    x, y = 70 * np.array([[1, 0], [1 - 2.0**-14, 2.0**-7]])
    kernel = NNGP(1, activation=Activation(lambda x, m: m.cos(x)), weight_var=1)
    assert kernel.gram([x, y])[0, 1] == pytest.approx(np.exp(-(x - y) @ (x - y) / 2) / 2, rel=1e-12)


def test_tables_belong_to_the_activation(monkeypatch):
    points = rows(3, spread=0.2)
    NTK(2, activation="elu", bias_var=0.1).gram(points)
    monkeypatch.setattr(tables, "Samples", None)
    kernel = NNGP(4, activation="elu", weight_var=1.4, input_var=1.5)
    exact = by_quadrature_alone(kernel, points[:HARD], monkeypatch)
    assert_entries(kernel.gram(points)[:HARD, :HARD], exact, 1e-13)


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("elu", "fastntk.kernels.networks.pairs.general.integrals._KEPT_TERMS"),
        ("relu6", "fastntk.kernels.networks.pairs.general.integrals._KEPT_TERMS"),
        ("silu", "fastntk.kernels.networks.pairs.smooth.walk._KEPT_TERMS"),
    ],
)
def test_terms_that_are_too_many_to_keep(name, limit, monkeypatch):
    gram = functools.partial(NTK(2, activation=name, bias_var=0.1).gram, rows(3, spread=0.3))
    kept = gram()
    monkeypatch.setattr(limit, 0)
    assert_entries(gram(), kept, 1e-15)


@pytest.mark.parametrize("name", ["elu", "tanh"])
def test_a_model_predicts_from_what_it_kept_of_its_rows(name):
    points = rows(3)[7:]
    kernel = NTK(2, activation=name, bias_var=0.1)
    model = fastntk.fit(kernel, points, points[:, 0], ridge=0.1)
    weights = np.linalg.solve(kernel.gram(points) + 0.1 * np.eye(len(points)), points[:, 0])
    for length in (1, 5, 0.01, 1):  # a longer row needs more terms of the fitted ones
        new = length * np.array([[0.6, 0.0, 0.8]])
        np.testing.assert_allclose(model.predict(new), kernel.gram(new, points) @ weights, 1e-10)
