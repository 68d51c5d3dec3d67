"""A kernel that is no function of a dot product or a distance gets all that works on data."""

import importlib
import math
import pickle
import sys
from typing import Annotated

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import WhiteKernel
from support import ROOT, assert_relative

import fastntk
from fastntk import NTK, GramKernel, Kernel, Laplace, cli, extend
from fastntk.campaign import draws
from fastntk.kernels import registry


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_entries", list(registry._entries))


@pytest.fixture
def family():
    sys.modules.pop("intersection", None)
    return importlib.import_module("intersection").Intersection


def histograms(count, width=4, seed=0):
    return np.random.default_rng(seed).random((count, width))


def by_pairs(x, y, power=1.0):
    """Use min(a, b) = (a + b − |a − b|)/2."""
    a, b = x[:, None] ** power, y**power
    return ((a + b - abs(a - b)) / 2).sum(axis=2)


def with_block(block):
    """Return a kernel with no parameters that is made of a function of two blocks."""
    members = {"word": "made", "_block": staticmethod(block)}
    return extend.register(type("Made", (GramKernel,), members))()


def test_the_manual_shows_it():
    source = (ROOT / "tests" / "intersection.py").read_text("utf-8")
    assert source.split("\n\n\n")[1].strip() in (ROOT / "docs" / "code.md").read_text("utf-8")


@pytest.mark.parametrize("count", [1, 15, 16, 17, 33, 450])
def test_gram_matrices_across_the_edges_of_tiles(family, count):
    x, y = histograms(count), histograms(21, seed=1)
    kernel = family(1.5)
    square = kernel.gram(x)
    assert (square == square.T).all()
    assert_relative(square, by_pairs(x, x, 1.5), 1e-13)
    assert_relative(kernel.gram(x, y), by_pairs(x, y, 1.5), 1e-13)
    assert (kernel.diag(x) == square.diagonal()).all()
    assert (kernel.gram(x, dtype=np.float32) == square.astype(np.float32)).all()


def test_rows_reach_the_block_as_they_were_given(family):
    x = histograms(40) * (histograms(40, seed=1) > 0.3)
    x[3] *= 1e200  # such rows are stored with a scale apart
    x[4] *= 1e-200
    expected = np.minimum(x[:, None], x).sum(axis=2)
    for rows in (x, x.tolist(), scipy.sparse.csr_array(x), da.from_array(x, (7, 4))):
        assert_relative(np.asarray(family().gram(rows)), expected, 1e-15)


def test_a_block_may_overwrite_its_rows():
    def doubling(x, y):
        x *= 2
        return x @ y.T

    x = histograms(5)
    assert_relative(with_block(doubling).gram(x), 2 * histograms(5) @ histograms(5).T, 1e-14)
    assert (x == histograms(5)).all()


def test_the_algebra_mixes_it_with_other_kernels(family):
    x = histograms(30)
    first, second = by_pairs(x, x), NTK(2).gram(x)
    mixed = (2 * family() + NTK(2)) ** 2 * Laplace() / 3 + 1
    expected = (2 * first + second) ** 2 * Laplace().gram(x) / 3 + 1
    assert isinstance(mixed, GramKernel)
    assert not isinstance(mixed, Kernel)
    assert_relative(mixed.gram(x), expected, 1e-13)
    roots = np.sqrt(expected.diagonal())
    assert_relative(mixed.normalized().gram(x), expected / np.outer(roots, roots), 1e-13)
    assert (pickle.loads(pickle.dumps(mixed)).gram(x) == mixed.gram(x)).all()
    assert NTK(2) + family() + NTK(2) == family() + 2 * NTK(2)
    assert (
        repr(family() * (Laplace() + 1)) == "Intersection(power=1.0) * (Laplace(sigma=1.0) + 1.0)"
    )
    assert isinstance(2 * NTK(2) * Laplace() + 1, Kernel)


def test_a_true_zero_is_kept_and_an_underflow_is_refused():
    sheet = with_block(lambda x, y: np.minimum(x[:, None], y).prod(axis=2))  # Brownian
    rows = [[0.0, 1.0], [1.0, 4.0], [4.0, 1.0]]
    assert sheet.gram(rows).tolist() == [[0, 0, 0], [0, 4, 1], [0, 1, 4]]
    assert (sheet * NTK(1)).normalized().gram(rows)[0].tolist() == [0, 0, 0]
    assert (2 * sheet).normalized().gram(rows).diagonal().tolist() == [0, 1, 1]
    assert_relative(fastntk.fit(sheet, rows, [0, 1, 2]).predict(rows)[1:], [1, 2], 1e-14)
    with pytest.raises(ValueError, match="underflows at row 0"):
        (sheet**2).gram([[1e-100, 1e-100]])


@pytest.mark.parametrize("wrap", [np.asarray, lambda x: da.from_array(x, (25, 4))])
def test_fit(family, wrap):
    x, z = histograms(60), histograms(5, seed=1)
    y = np.sin(x.sum(axis=1))
    expected = by_pairs(z, x) @ np.linalg.solve(by_pairs(x, x) + 0.1 * np.eye(60), y)
    assert_relative(fastntk.fit(family(), wrap(x), y, 0.1).predict(z), expected, 1e-7)


def test_the_posterior_in_one_column_is_a_brownian_bridge(family):
    model = fastntk.fit(family(), [[1.0], [3.0]], [2.0, 6.0])
    assert_relative(model.predict([[0.5], [2.0], [9.0]]), [1, 4, 6], 1e-14)
    assert_relative(model.covariance([[2.0], [9.0]]).diagonal(), [0.5, 6], 1e-14)


def test_a_block_gives_the_data_curve_of_the_family_that_it_spells_out():
    x = histograms(120)
    y = np.sin(3 * x).sum(axis=1)
    spelled_out = with_block(lambda x, y: np.exp(-cdist(x, y)))
    expected = fastntk.data_curve(Laplace(), x, y, [20, 60], ridge=0.01)
    curve = fastntk.data_curve(spelled_out, x, y, [20, 60], ridge=0.01)
    assert_relative(curve.error, expected.error, 1e-9)


@pytest.mark.parametrize("power", [0.01, 1.0, 100.0])  # at the range's ends it is one-sided
def test_the_gradient_for_scikit_learn(family, power):
    x = 0.5 + histograms(20) / 2
    _, gradient = fastntk.sklearn.Intersection(power)(x, eval_gradient=True)
    least = np.minimum(x[:, None], x)
    assert_relative(gradient[..., 0], (power * np.log(least) * least**power).sum(axis=2), 1e-7)


def test_scikit_learn_tunes_it(family):
    x = histograms(80, 1)
    covariance = by_pairs(x, x, 3.0) + 1e-4 * np.eye(80)
    y = np.linalg.cholesky(covariance) @ np.random.default_rng(1).standard_normal(80)
    kernel = fastntk.sklearn.Intersection() + WhiteKernel(1e-4, "fixed")
    assert 2 < GaussianProcessRegressor(kernel).fit(x, y).kernel_.k1.power < 4.5


@pytest.mark.parametrize("combine", [lambda k: k, lambda k: NTK(1) + k, lambda k: k.normalized()])
@pytest.mark.parametrize(
    "ask",
    [
        lambda k: k(0.5),
        lambda k: k.trace(),
        lambda k: k.taylor(3),
        lambda k: k.coefficient(3),
        lambda k: k.remainder(3),
        lambda k: k.asymptotics(),
        lambda k: k.eigenvalues(dim=3, degree=4),
        lambda k: fastntk.compare(Laplace(), k),
        lambda k: fastntk.learning_curve(k, 3, 10, {1: 1.0}),
        lambda k: fastntk.validate(k, 10),
        lambda k: fastntk.reference.taylor(k, 3),
    ],
)
def test_a_series_or_a_spectrum_is_refused_with_a_remedy(family, combine, ask):
    with pytest.raises(TypeError, match=r"Intersection.* no series and no spectrum; on data, use"):
        ask(combine(family()))


def test_the_command_refuses_it_and_campaigns_leave_it_out(family, capsys):
    assert cli.main(["table", "intersection:power=2", "--order", "3"]) == 2
    assert "no series and no spectrum" in capsys.readouterr().err
    assert family not in draws.drawable()


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        (lambda x, y: x @ y.T[:, :1], r"must return shape \(3, 3\), not \(3, 1\)"),
        (lambda x, y: x @ y.T * math.nan, "gave NaN"),
        (lambda x, y: np.where(cdist(x, y), math.inf, 1), "gave inf"),
        (lambda x, y: -x @ y.T, "must not be negative, but it is at row 0 of X"),
    ],
)
def test_a_faulty_block_is_named(block, complaint):
    with pytest.raises(ValueError, match=complaint):
        with_block(block).gram(histograms(3))


def test_an_incomplete_family_is_told_what_it_lacks():
    with pytest.raises(TypeError, match=r"write a subclass under @fastntk\.extend\.register"):
        type("Bare", (GramKernel,), {})()
    with pytest.raises(ValueError, match="word must be a name in lower case, not None"):
        extend.register(type("Nameless", (GramKernel,), {}))
    with pytest.raises(TypeError, match="must define _block, or _diagonal and _entries"):
        extend.register(type("Empty", (GramKernel,), {"word": "empty"}))().gram([[1.0]])


def test_an_argument_that_is_not_a_declared_parameter_is_refused():
    def family(**members):
        return extend.register(type("Own", (GramKernel,), {"word": "own", **members}))

    with pytest.raises(TypeError, match="must not define __init__; declare a parameter as in"):
        family(__init__=lambda self, scale=1.0: None)
    with pytest.raises(TypeError, match="scale of Own has no range"):
        family(__annotations__={"scale": float}, scale=1.0)
    with pytest.raises(TypeError, match="no parameter may be called theta"):
        family(__annotations__={"theta": Annotated[float, extend.Real(0, 1)]}, theta=1.0)
    with pytest.raises(TypeError, match="real numbers, not complex128"):
        with_block(lambda x, y: x @ y.T + 0j).gram([[1.0]])


@pytest.mark.parametrize("share", [0.1, 0.6, 1.0])
def test_the_gradient_follows_a_derived_value_and_keeps_to_the_range(share):
    @extend.register
    class Derived(GramKernel):
        share: Annotated[float, extend.Real(0.1, 1, tuned=(0.1, 1))] = 0.5

        word = "derived"

        def __post_init__(self):
            super().__post_init__()
            self.__dict__["cube"] = self.share**3

        def _block(self, x, y):
            assert 0.1 <= self.share <= 1
            return self.cube * (x @ y.T)

    x = histograms(4) * 1e152  # whose entries could not be divided by the step
    _, gradient = fastntk.sklearn.Derived(share)(x, eval_gradient=True)
    assert_relative(gradient[..., 0], 3 * share**3 * (x @ x.T), 1e-8)


def test_a_zero_that_is_an_underflow_within_the_block_is_refused():
    linear = with_block(lambda x, y: x @ y.T)
    assert linear.normalized().gram([[0.0], [1.0]]).tolist() == [[0, 0], [0, 1]]
    with pytest.raises(ValueError, match="row 1 of X is too long or too short"):
        linear.normalized().gram([[0.0], [1e-170], [1.0]])
    with pytest.raises(ValueError, match="underflows at row 1"):
        linear.gram([[0.0], [1e-170], [1.0]])
    with pytest.raises(ValueError, match="fewer features than there are rows"):
        fastntk.fit(linear, histograms(9), np.arange(9.0)).predict(histograms(1))


def test_a_multiple_of_an_overflowing_product_is_normalised(family):
    huge = NTK(2000, weight_var=4)
    x = histograms(3)
    expected = huge.normalized().gram(x) * family().normalized().gram(x)
    assert_relative((2 * (huge * family())).normalized().gram(x), expected, 1e-14)


def test_the_picture_of_a_data_curve(family):
    x = histograms(40)
    ax = fastntk.plots.data_curve([family(), NTK(1)], x, x[:, 0], [20], 0.1, Figure().subplots())
    expected = fastntk.data_curve(family(), x, x[:, 0], [20], 0.1).error
    assert (ax.lines[0].get_ydata() == expected).all()
