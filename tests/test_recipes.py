"""Each recipe of docs/kernels.md, followed to the letter, against the other library's output."""

import numpy as np
import pytest
import recipes
from sklearn.gaussian_process import kernels as scikit_learn
from support import assert_entries, assert_relative, load

from fastntk import NTK, ExpPower, Matern, fit, training_curve

NEURAL_TANGENTS = load("neural_tangents_recipes")
PYTORCH = load("pytorch_recipes")


def name_of(case):
    b_stds = [b_std for *_, b_std in case["dense"]]
    options = sorted(case.keys() & {"eps", "residual"})
    return "-".join(map(str, [*case["activations"][0], case["parameterization"], b_stds, *options]))


@pytest.mark.slow
@pytest.mark.parametrize("case", NEURAL_TANGENTS["networks"], ids=name_of)
def test_the_layers_of_neural_tangents(case):
    """On the diagonal it keeps half of its digits, and for `RectifiedMonomial` it has NaN."""
    is_diagonal = np.eye(len(case["X"]), dtype=bool)
    for get in case.keys() & {"nngp", "ntk"}:
        matrix = recipes.from_neural_tangents(case, get).gram(case["X"])
        theirs = np.array(case[get], float)
        assert_entries(matrix, np.where(is_diagonal, matrix, theirs), 1e-12)
        if case["activations"][0][0] != "RectifiedMonomial":
            assert_relative(matrix.diagonal(), theirs.diagonal(), 1e-7)


@pytest.mark.parametrize("case", NEURAL_TANGENTS["predictions"]["cases"])
def test_the_predictions_of_neural_tangents(case):
    given = NEURAL_TANGENTS["predictions"]
    rows = given["network"]["X"]
    kernel = recipes.from_neural_tangents(given["network"], case["get"])
    ridge = recipes.ridge_of_neural_tangents(case, kernel.diag(rows).mean())
    time = recipes.time_of_neural_tangents(case, outputs=len(given["y"][0]))
    prior = kernel.nngp() if case["get"] == "ntk" else None
    model = fit(kernel, rows, given["y"], ridge)
    np.testing.assert_allclose(model.predict(given["Z"], time), case["mean"], rtol=1e-11)
    covariance = model.covariance(given["Z"], time, prior)
    np.testing.assert_allclose(covariance, case["covariance"], rtol=1e-11)


def test_a_random_bias_is_not_beta():
    assert NTK(2, bias_var=1)(1.0) - NTK(2, beta=1)(1.0) == NTK(2, beta=1)(1.0) / 2


def test_the_length_scales_of_scikit_learn():
    rows = NEURAL_TANGENTS["networks"][0]["X"]
    assert_entries(ExpPower(2, 2 * 0.75**2).gram(rows), scikit_learn.RBF(0.75)(rows))
    assert_entries(Matern(1.25, 0.75).gram(rows), scikit_learn.Matern(0.75, nu=1.25)(rows))


def is_within_scatter(values, case):
    """Allow four standard errors, and 1% for the finite width."""
    mean = np.array(case["mean"])
    return (abs(values - mean) <= 4 * np.array(case["stderr"]) + 0.01 * abs(mean)).all()


@pytest.mark.slow
@pytest.mark.parametrize("case", PYTORCH["kernels"])
def test_the_kernels_of_pytorch(case):
    assert is_within_scatter(recipes.from_pytorch(case, PYTORCH["widths"]).gram(case["X"]), case)


@pytest.mark.slow
@pytest.mark.parametrize("case", PYTORCH["training"])
def test_the_time_of_pytorch(case):
    time = recipes.time_of_pytorch(case)
    model = fit(recipes.from_pytorch(case, PYTORCH["widths"]), case["X"], case["y"])
    assert is_within_scatter(model.predict(case["X"], time), case)
    assert not is_within_scatter(model.predict(case["X"], time / 2), case)


def test_the_learning_rate_of_pytorch():
    case = PYTORCH["curve"]
    task = NTK(0), case["dim"], case["samples"], case["steps"], {1: 1}
    assert is_within_scatter(training_curve(*task, learning_rate=2 * case["lr"]).error, case)
    assert not is_within_scatter(training_curve(*task, learning_rate=case["lr"]).error, case)
