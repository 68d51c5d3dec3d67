"""The kernels inside scikit-learn's own estimators."""

import itertools
import pickle

import numpy as np
import pytest
import study_gaussian_processes as study
from sklearn.base import clone
from sklearn.datasets import make_moons
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, WhiteKernel
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.svm import SVC

import fastntk.sklearn
from fastntk import gram
from fastntk.sklearn import NNGP, NTK, ExpPower, Laplace

X, LABELS = make_moons(80, noise=0.1, random_state=0)
HARD = np.vstack([X[:4], X[0], -X[1], 2 * X[2], [0, 0]])
KERNELS = [
    NTK(3, 0.7),
    NTK(2),
    NNGP(2),
    NTK(3, 0.7, weight_var=1.5, bias_var=0.2, input_var=1.0),
    NTK(2, 0.7, activation="leaky_relu", slope=0.3, weight_var=0.8, input_var=2.0, residual=True),
    NTK(3, 0.5, activation="erf", weight_var=1.5, bias_var=0.2, input_var=1.0),
    NTK(2, activation="gelu", weight_var=1.5, input_var=0.5, residual=True),
    NTK(2, 0.5, activation="tanh", weight_var=1.5, bias_var=0.2, input_var=3.0),
    NNGP(2, activation="softplus", weight_var=1.5, bias_var=0.2, input_var=0.3),
    NNGP(3, activation="abs", bias_var=0.3, weight_var_bounds=(0.1, 10)),
    NNGP(2, activation=["relu", "abs"], bias_var=0.3, weight_var_bounds=(0.1, 10)),
    Laplace(0.5),
    ExpPower(0.4, 2),
    ExpPower(1.5, gamma_bounds="fixed"),
    ConstantKernel(2) * NTK(1, 2) * Laplace() + ExpPower(0.5) + WhiteKernel(0.1),
]


@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_gradients_and_copies(kernel):
    matrix, gradient = kernel(HARD, eval_gradient=True)
    assert gradient.shape == (8, 8, len(kernel.theta))
    for i, step in enumerate(1e-6 * np.eye(len(kernel.theta))):
        up, down = (kernel.clone_with_theta(kernel.theta + s)(HARD) for s in (step, -step))
        np.testing.assert_allclose(gradient[..., i], (up - down) / 2e-6, rtol=1e-7, atol=1e-8)
    np.testing.assert_allclose(kernel.diag(HARD), matrix.diagonal(), rtol=1e-14)
    for copy in (clone(kernel), pickle.loads(pickle.dumps(kernel))):
        assert copy == kernel
        assert (copy(HARD) == matrix).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "kernel", [NTK(2, 0.1), NTK(2, weight_var=1.0, bias_var=0.01), ExpPower(1, 30)], ids=repr
)
@pytest.mark.parametrize("estimator", [GaussianProcessRegressor, GaussianProcessClassifier])
def test_gaussian_processes_tune_their_kernels(kernel, estimator):
    model = estimator(ConstantKernel() * kernel + WhiteKernel(0.1)).fit(X[:60], LABELS[:60])
    assert model.log_marginal_likelihood_value_ > model.log_marginal_likelihood(model.kernel.theta)
    assert np.mean((model.predict(X[60:]) > 0.5) == LABELS[60:]) >= 0.9


@pytest.mark.parametrize("estimator", [SVC, KernelRidge, GaussianProcessRegressor])
def test_grid_search_with_whole_matrices(estimator, monkeypatch):
    calls, fill = [], gram.matrix.fill
    monkeypatch.setattr(gram.matrix, "fill", lambda *a: calls.append(1) or fill(*a))
    model = estimator(kernel=NTK(beta=1.0, beta_bounds="fixed"))
    search = GridSearchCV(model, {"kernel__depth": [1, 8]}, cv=2).fit(X, LABELS)
    assert np.mean((search.predict(X) > 0.5) == LABELS) >= 0.9
    assert 0 < len(calls) < 20
    for depth, score in zip((1, 8), search.cv_results_["mean_test_score"], strict=True):
        alone = cross_val_score(estimator(kernel=NTK(depth, 1.0, "fixed")), X, LABELS, cv=2)
        assert score == pytest.approx(alone.mean())


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (NTK(3, beta_bounds=(1e-3, 1e3)), "beta_bounds.* from beta=0"),
        (NTK(3, beta_bounds=(1e-5, 1e5)), "beta_bounds.* from beta=0"),
        (NTK(3, -1.0), "from beta=-1"),
        (NTK(3, 1.0, (1, np.inf)), "upper end of beta_bounds"),
        (ExpPower(gamma_bounds=(0.1, 3)), "upper end of gamma_bounds .* to 2"),
        (Laplace(sigma_bounds=(0, 3)), "lower end of sigma_bounds"),
        (Laplace(sigma_bounds=(3, 2)), "upper end of sigma_bounds"),
        (Laplace(sigma_bounds=(np.nan, 2)), "lower end of sigma_bounds"),
        (Laplace(sigma_bounds="free"), "sigma_bounds must be"),
        (NTK(2, weight_var=2, weight_var_bounds=[(1, 3)] * 2), "if its parameter is a list"),
        (NTK(2, weight_var=[2, 1], weight_var_bounds=[(1, 3)] * 3), "each of the 2 entries"),
        (NTK(2, weight_var=[2, 1], weight_var_bounds=[(1, 3), "fixed"]), "each of the 2 entries"),
        (NTK(2, weight_var=[2, 1], weight_var_bounds=[(1, 3), (2, 1)]), r"upper .*bounds\[1\]"),
    ],
    ids=repr,
)
def test_bounds_are_used_or_refused(kernel, message, monkeypatch):
    monkeypatch.setattr(gram.matrix, "fill", None)  # so that no fit can begin
    for copy in (kernel, clone(kernel), pickle.loads(pickle.dumps(kernel))):
        with pytest.raises((ValueError, TypeError), match=message):
            GaussianProcessRegressor(2 * copy).fit(X, LABELS)


def test_the_ends_of_a_range_can_be_reached():
    kernel = ExpPower(gamma_bounds=(1e-300, 2), sigma_bounds=(1e-300, 1e300))
    for end in (0, 1):
        assert np.isfinite(kernel.clone_with_theta(kernel.bounds[:, end])(HARD)).all()


def test_a_variance_is_tuned_if_it_is_given():
    def tuned(kernel):
        return [parameter.name for parameter in kernel.hyperparameters if not parameter.fixed]

    assert tuned(NTK(2, 0.5)) == ["beta"]
    assert tuned(NTK(2, 0.5, weight_var=2, bias_var=0.1, input_var=1)) == [
        *("beta", "bias_var", "input_var", "weight_var")
    ]
    assert NNGP(2, weight_var_bounds=(1, 3)).theta.tolist() == [np.log(2)]
    assert repr(NNGP(2, bias_var=0.1)) == "NNGP(depth=2, bias_var=0.1)"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "kernel", [NTK(13, activation="gelu", weight_var=1.5), NTK(50, weight_var=2.5)], ids=repr
)
def test_deep_networks_fit_within_their_default_bounds(kernel):
    random = np.random.default_rng(0)
    x = random.uniform(-3, 3, (40, 1))
    y = np.sin(x[:, 0]) + 0.1 * random.normal(size=40)
    process = GaussianProcessRegressor(kernel + WhiteKernel(0.1)).fit(x, y)
    grid = [(w, noise) for w in np.linspace(1.5, 2.2, 15) for noise in (0.1, 0.2, 0.4)]
    best = max(process.log_marginal_likelihood(np.log(theta)) for theta in grid)
    assert process.log_marginal_likelihood_value_ > best - 0.01


def test_bounds_that_are_given_are_not_narrowed():
    given = NTK(50, weight_var_bounds=(1e-5, 1e5))
    assert np.exp(given.bounds[0]) == pytest.approx([1e-5, 1e5])
    default = clone(NTK(50, weight_var=2.0))
    low, high = (default.clone_with_theta(end) for end in default.bounds.T)
    assert (signal(low), high.kernel(1.0)) == pytest.approx((6e-3, 1e6), rel=0.05)


def signal(adapter):
    return adapter.kernel(0.5**0.5) - adapter.kernel(0.0)


@pytest.mark.parametrize(
    "kernel",
    [
        NTK(10, 0.5, weight_var=2.0, bias_var=0.1, input_var=1.0),
        NTK(30, weight_var=1.0, bias_var=1.0),  # which starts with no signal to speak of
        NNGP(20, activation="erf", weight_var=2.0, bias_var=0.1),
        NTK(25, activation="gelu", weight_var=1.0, bias_var=0.01),
        NTK(3, weight_var=[2, 0.5, 1], bias_var=0.1, normalized=True),
        NTK(5000, weight_var=2.0),
    ],
    ids=repr,
)
def test_every_corner_of_the_default_bounds_has_a_signal(kernel):
    assert (kernel.bounds[:, 0] < kernel.bounds[:, 1]).all()
    for corner in itertools.product(*kernel.bounds):
        assert signal(kernel.clone_with_theta(np.array(corner))) > 0.99e-3


def test_a_small_input_var_is_taken_to_be_for_long_rows():
    plain, scaled = (NTK(5, weight_var=2.0, input_var=v) for v in (1.0, 1e-3))
    np.testing.assert_allclose(scaled.bounds[1], plain.bounds[1], atol=0.02)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("scale", [0.03, 1, 100])
def test_a_bias_does_not_let_the_process_collapse_to_noise(scale):
    x = np.random.default_rng(5).standard_normal((160, 3))
    y = scale * np.sin(x[:, 0])
    kernel = NTK(10, weight_var=2.0, bias_var=0.1) + WhiteKernel(0.1)
    process = GaussianProcessRegressor(kernel).fit(x[:60], y[:60])
    assert process.score(x[:60], y[:60]) > 0.99
    assert process.score(x[60:], y[60:]) > 0.8


@pytest.mark.slow
def test_a_sample_of_the_study():
    problems = [x for x in map(study.draw, range(16)) if x.network.activation in study.QUICK]
    assert len(problems) >= 8
    assert min(study.scores(problem).train for problem in problems) > study.COLLAPSED


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("form", [list, tuple, np.array])
def test_each_entry_of_a_list_has_its_own_bounds(form):
    pairs = [(1.9, 2.1), (0.2, 0.6)]
    kernel = NTK(2, weight_var=[2, 0.5], weight_var_bounds=form(pairs), bias_var=0.1)
    for copy in (kernel, clone(kernel), pickle.loads(pickle.dumps(kernel))):
        np.testing.assert_allclose(np.exp(copy.bounds[1:]), pairs)
    process = GaussianProcessRegressor(kernel + WhiteKernel(0.1), n_restarts_optimizer=1)
    fitted = process.set_params(random_state=0).fit(X, 30 * LABELS).kernel_.k1
    assert fitted.weight_var == pytest.approx([2.1, 0.6])


@pytest.mark.parametrize(
    "network",
    [
        NNGP(22, activation="sigmoid", weight_var=1e5),
        NTK(60, activation="erf", weight_var=9.0, bias_var=0.1),
    ],
    ids=repr,
)
def test_the_gradient_of_a_chaotic_network_at_parallel_rows(network):
    rows, step = np.array([[0.3], [1.0], [1.0001]]), 1e-5
    matrix, gradient = network(rows, eval_gradient=True)
    sizes = np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))
    for place, shift in enumerate(step * np.eye(len(network.theta))):
        up, down = (network.clone_with_theta(network.theta + x)(rows) for x in (shift, -shift))
        assert (abs(gradient[..., place] - (up - down) / (2 * step)) < 1e-5 * sizes).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("seed", "kernel"),
    [
        (6, NTK(3, activation="abs", weight_var=2.0, bias_var=0.1)),
        (5, ConstantKernel() * NTK(10, weight_var=2.0, bias_var=0.1)),
    ],
    ids=["only its biases are odd", "behind a constant"],
)
def test_a_faint_signal_is_not_lost(seed, kernel):
    rows = np.random.default_rng(seed).standard_normal((60, 3))
    process = GaussianProcessRegressor(kernel + WhiteKernel(0.1)).fit(rows, np.sin(rows[:, 0]))
    assert process.score(rows, np.sin(rows[:, 0])) > 0.99


def test_a_gradient_takes_one_set_of_rows():
    with pytest.raises(ValueError, match="Y must be None when eval_gradient is True"):
        NTK(2)(X, X, eval_gradient=True)


def test_which_kernels_are_stationary():
    assert Laplace().is_stationary()
    assert not NTK(2).is_stationary()


def test_a_star_import_offers_each_family():
    assert {"NTK", "NNGP", "Laplace", "ExpPower", "Matern"} <= set(fastntk.sklearn.__all__)


def test_a_kernel_that_is_faint_at_every_weight_keeps_bounds_around_a_stronger_signal():
    def kernel(weight_var):
        return NNGP(2, activation="erf", weight_var=weight_var, bias_var=100, normalized=True)

    def signal(weight_var):
        return 1 - kernel(weight_var)(np.eye(2))[0, 1]

    start = kernel(1e-3)
    names = [x.name for x in start.hyperparameters if not x.fixed]
    low, high = np.exp(start.bounds[names.index("weight_var")])
    assert low < high
    assert max(signal(low), signal(high)) > 100 * signal(1e-3)
