"""A model as a whole Gaussian process, and the choice of its ridge."""

import pickle
import tracemalloc

import dask.array
import mpmath
import numpy as np
import pytest
from support import assert_relative

import fastntk
from fastntk import NTK, ExpPower, Laplace, Polynomial, fit
from fastntk.reference.regression import DIGITS, Regression

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_normal((12, 3))
LINE = np.linspace(-3, 3, 12)[:, None]
LABELS = 37 * RANDOM.standard_normal((12, 2))
TASKS = {  # a kernel, its rows, and their rank
    "regular": (NTK(2, bias_var=0.1), ROWS, 12),
    "repeated rows": (Laplace(), ROWS[[0, 1, 2, 0, 3, 4, 0, 1, 5, 6, 7, 8]], 9),
    "a line without biases": (NTK(3), LINE, 2),
    "a polynomial": (Polynomial([1, 1, 1]), ROWS, 10),
    "an outlier": (NTK(2, bias_var=0.1), ROWS * np.where(np.arange(12), 1, 1e7)[:, None], 12),
}


@pytest.mark.parametrize("ridge", [1e-9, 1e-3, 10])
@pytest.mark.parametrize("task", TASKS)
def test_weights_rank_and_likelihood_against_mpmath(task, ridge):
    kernel, rows, rank = TASKS[task]
    model = fit(kernel, rows, LABELS, ridge)
    with mpmath.workdps(60):
        matrix = mpmath.matrix(fastntk.reference.gram(kernel, rows, 60)) + ridge * mpmath.eye(12)
        weights = np.array((matrix**-1 * mpmath.matrix(LABELS.tolist())).tolist(), float)
        log_determinant = float(mpmath.log(mpmath.det(matrix)))
    likelihood = -np.sum(weights * LABELS) / 2 - log_determinant - 12 * np.log(2 * np.pi)
    assert model.rank == rank
    np.testing.assert_allclose(model.weights, weights, rtol=1e-9)
    assert_relative(model.log_marginal_likelihood, likelihood, 1e-10)


def test_a_singular_matrix_without_a_ridge():
    model = fit(NTK(3), LINE, np.sin(LINE[:, 0]))
    shortest = np.linalg.pinv(NTK(3).gram(LINE), rcond=1e-10) @ np.sin(LINE[:, 0])
    assert_relative(model.weights, shortest, 1e-10)
    assert "12 rows of rank 2," in repr(model)
    assert "rank" not in repr(fit(*TASKS["repeated rows"][:2], LABELS))
    with pytest.raises(ValueError, match="needs a ridge above 0"):
        _ = model.log_marginal_likelihood


def test_conjugate_gradients_give_the_same_weights():
    kernel, rows, rank = TASKS["repeated rows"]
    model = pickle.loads(pickle.dumps(fit(kernel, dask.array.from_array(rows), LABELS, 1e-6)))
    assert model.steps is not None
    assert model.rank == rank
    assert_relative(model.weights, fit(kernel, rows, LABELS, 1e-6).weights, 1e-6)
    with pytest.raises(ValueError, match="the variance needs the Gram matrix"):
        model.variance(rows)


@pytest.mark.parametrize("ridge", [0, 0.1])
@pytest.mark.parametrize("prior", [None, fastntk.NNGP(2)])
@pytest.mark.parametrize("task", TASKS)
def test_the_variance_is_the_covariances_diagonal(task, prior, ridge):
    kernel, rows, _ = TASKS[task]
    Z = np.random.default_rng(1).standard_normal((5, rows.shape[1]))
    model = fit(kernel, rows, LABELS, ridge)
    times = [[0, 3], [100, np.inf]]
    diagonals = np.einsum("abii->abi", model.covariance(Z, times, prior))
    np.testing.assert_allclose(model.variance(Z, times, prior), diagonals, rtol=1e-8, atol=1e-10)


def test_the_variance_of_many_rows_takes_little_memory():
    random = np.random.default_rng(2)
    rows, Z = random.standard_normal((1000, 2)), random.standard_normal((100_000, 2))
    model = fit(Laplace(), rows, rows[:, 0], 0.01)
    tracemalloc.start()
    variances = model.variance(Z)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8 * 1000 * 100_000 / 5
    assert_relative(variances[-3:], model.covariance(Z[-3:]).diagonal(), 1e-10)


@pytest.mark.parametrize("ridges", [[1e-2, 1], [0, 1e-12, 1e-6, 1e-3, 0.1, 1, 1e3, 1e9]])
@pytest.mark.parametrize("task", TASKS)
def test_each_ridges_error_against_refitting_in_mpmath(task, ridges):
    kernel, rows, _ = TASKS[task]
    rows, labels = rows[:8], LABELS[:8, 0]
    gram = fastntk.reference.gram(kernel, rows, DIGITS)
    exact = [Regression(gram, labels.tolist(), ridge).loo_error() for ridge in ridges]
    model = pickle.loads(pickle.dumps(fit(kernel, rows, labels, ridges)))
    assert_relative(model.loo_errors, exact, 1e-9)
    assert model.ridge == model.ridges[model.loo_errors.argmin()]
    assert model.loo_error == model.loo_errors.min()
    assert_relative(model.predict(rows), fit(kernel, rows, labels, model.ridge).predict(rows), 0)


@pytest.mark.parametrize("scale", [1e-100, 3, 1e100])
def test_the_automatic_ridge_follows_the_kernels_scale(scale):
    random = np.random.default_rng(3)
    rows = random.standard_normal((200, 2))
    labels = np.sin(rows[:, 0]) + 0.3 * random.standard_normal(200)
    plain, scaled = (fit(c * NTK(2, bias_var=0.1), rows, labels, "auto") for c in (1, scale))
    assert plain.ridges[0] < plain.ridge < plain.ridges[-1]
    assert plain.loo_error < 1.5 * 0.3**2
    assert_relative(scaled.ridge, scale * plain.ridge, 1e-14)
    np.testing.assert_allclose(scaled.predict(rows), plain.predict(rows), atol=1e-11)


@pytest.mark.parametrize("ridges", ["auto", [1e-6, 1, 1e3]])
@pytest.mark.parametrize("scale", [1e-170, 1e-300, 1e140])
def test_the_chosen_ridge_does_not_depend_on_the_labels_scale(scale, ridges):
    random = np.random.default_rng(3)
    rows = random.standard_normal((40, 2))
    noisy = np.sin(rows[:, 0]) + 0.5 * random.standard_normal(40)
    labels = np.column_stack([noisy, np.zeros(40)])
    plain, scaled = (fit(Laplace(), rows, c * labels, ridges) for c in (1, scale))
    assert plain.ridges[0] < scaled.ridge == plain.ridge


def test_a_ridge_that_is_too_small_is_passed_over():
    rows = np.linspace(0, 1, 50)[:, None]
    model = fit(ExpPower(2), rows, np.sin(rows), [0, 1e-6])
    assert model.ridge == 1e-6
    assert model.loo_errors[0] == np.inf
    with pytest.raises(ValueError, match="use ridge = "):
        fit(ExpPower(2), rows, np.sin(rows), [0, 1e-30])


def test_one_ridge_is_a_list_of_one():
    model = fit(Laplace(), ROWS, LABELS, np.array(0.5))
    assert model.ridges.tolist() == [0.5]
    assert model.loo_errors.tolist() == [model.loo_error]


@pytest.mark.parametrize("ridge", ["best", [], [1, -1], [[1, 2]], [1, np.nan], None])
def test_bad_ridges(ridge):
    with pytest.raises((ValueError, TypeError), match="ridge must be"):
        fit(Laplace(), ROWS, LABELS, ridge)
