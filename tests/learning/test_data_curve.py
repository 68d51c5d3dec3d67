"""Curves measured on data, against fresh rows."""

import numpy as np
import pytest
import study_data_curves as study
from matplotlib.figure import Figure
from scipy import sparse
from support import assert_relative

import fastntk
from fastntk import NTK, ExpPower, Laplace, Polynomial, data_curve, fit

KERNEL = NTK(2, 0.3)
X = np.random.default_rng(0).standard_normal((60, 4))
Y = np.column_stack([np.sin(X[:, 0]), X[:, 1] * X[:, 2]])


@pytest.mark.parametrize(
    ("samples", "message"),
    [(241, "samples must be .* to 240.*only 60 rows"), ([0], "samples must be")],
)
def test_refusals(samples, message):
    with pytest.raises(ValueError, match=message):
        data_curve(KERNEL, X, Y, samples)


def test_a_curve_on_data_against_fresh_rows():
    rows = np.random.default_rng(2).standard_normal((6000, 4))
    y, sizes = np.sin(rows[:, 0]) + rows[:, 1] * rows[:, 2], [30, 150, 599, 1200]
    curve = data_curve(KERNEL, rows[:600], y[:600], sizes, 0.01)
    assert curve.extrapolated.tolist() == [False, False, False, True]
    assert curve.error[2] == pytest.approx(fit(KERNEL, rows[:600], y[:600], 0.01).loo_error)
    for n, error, stderr in zip(sizes, curve.error, curve.stderr, strict=True):
        models = (fit(KERNEL, rows[k : k + n], y[k : k + n], 0.01) for k in range(0, 3600, 1200))
        real = np.mean([(model.predict(rows[3600:]) - y[3600:]) ** 2 for model in models])
        assert abs(error - real) < 4 * stderr < 4 * real
    assert data_curve(KERNEL, X, Y, 9, seed=1).error != data_curve(KERNEL, X, Y, 9).error
    ax = fastntk.plots.data_curve([KERNEL, Laplace()], X, Y, 120, ax=Figure().subplots())
    assert len(ax.containers) == 2


def noisy_plane(count, dim):
    random = np.random.default_rng(0)
    rows = random.standard_normal((count, dim))
    return rows, rows[:, 0] + 0.5 * random.standard_normal(count)


def test_the_far_side_of_a_peak_is_not_taken_for_learning():
    rows, y = noisy_plane(1700, 50)
    curve = data_curve(NTK(0), rows[:200], y[:200], 800)
    real = np.mean((fit(NTK(0), rows[:800], y[:800]).predict(rows[800:]) - y[800:]) ** 2)
    assert abs(curve.error - real) < 2 * curve.stderr < 0.4 * real


@pytest.mark.parametrize("dim", [10, 25, 50, 100, 150])
def test_least_squares_levels_off_at_its_noise(dim):
    """Wherever the peak was, the error at n samples is noise·(n − 1)/(n − dim − 1)."""
    samples = np.array([250, 400, 800])
    curve = data_curve(NTK(0), *noisy_plane(200, dim), samples)
    exact = 0.25 * (samples - 1) / (samples - dim - 1)
    assert (abs(curve.error - exact) < 2 * curve.stderr).all()
    assert (curve.stderr < curve.error).all()


def test_a_peak_ahead_is_refused_and_a_ridge_smooths_it_away():
    rows, y = noisy_plane(200, 400)
    with pytest.raises(ValueError, match=r"peak near [34]\d\d samples; use a larger ridge"):
        data_curve(NTK(0), rows, y, 400)
    rows, y = noisy_plane(2600, 400)
    for samples, ridge in ((240, 0), (400, 200)):
        curve = data_curve(NTK(0), rows[:200], y[:200], samples, ridge)
        model = fit(NTK(0), rows[200 : 200 + samples], y[200 : 200 + samples], ridge)
        real = np.mean((model.predict(rows[600:]) - y[600:]) ** 2)
        assert abs(curve.error - real) < 2 * curve.stderr < curve.error


def test_what_a_weaker_ridge_per_row_gains_is_foreseen():
    """The ridge shrinks the slope by ridge/(n + ridge), which is 1/2 now and 1/5 at n = 1600."""
    curve = data_curve(NTK(0), *noisy_plane(400, 2), 1600, ridge=400)
    assert abs(curve.error - (0.25 + 1 / 25)) < 2 * curve.stderr < 0.08


@pytest.mark.parametrize("scale", [1e-150, 1e-100, 2.0**-300, 1e80, 1e149])
def test_labels_of_any_size(scale):
    plain, scaled = (data_curve(KERNEL, X, s * Y, [5, 59, 240], 0.01) for s in (1, scale))
    assert_relative(scaled.error, plain.error * scale**2, 1e-12)
    assert_relative(scaled.stderr, plain.stderr * scale**2, 1e-12)


def test_a_size_does_not_depend_on_the_others_or_on_the_form_of_the_rows():
    together = data_curve(KERNEL, sparse.csr_array(X), Y, [[100, 7], [240, 100]], 0.1)
    for place, size in np.ndenumerate(together.samples):
        alone = data_curve(KERNEL, X, Y, size, 0.1)
        assert_relative(together.error[place], alone.error, 1e-10)
        assert_relative(together.stderr[place], alone.stderr, 1e-10)
    assert data_curve(KERNEL, X, Y, []).error.shape == (0,)


def test_data_with_nothing_to_learn():
    zeros = data_curve(KERNEL, X, 0 * Y, [10, 200])
    assert zeros.error.tolist() == zeros.stderr.tolist() == [0, 0]
    assert_relative(data_curve(Laplace(1e-8), X, Y, [10, 200]).error, [np.mean(Y**2)] * 2, 1e-12)
    twins = data_curve(KERNEL, [[1.0], [1.0]], [1, 3], 1)
    assert (twins.error, twins.stderr) == pytest.approx((4, 0))


def test_an_ill_conditioned_fit_says_which_ridge_it_had():
    line = np.linspace(0, 3, 60)[:, None]
    with pytest.raises(ValueError, match=r"1/5 of the ridge.* ridge = "):
        data_curve(ExpPower(2), line, np.sin(line), 120, 1e-14)


@pytest.mark.slow
def test_a_sample_of_the_study():
    tasks = map(study.draw, range(40))
    shares = study.summary([study.outcome(task) for task in tasks if task.at_hand <= 200])
    assert shares["Ordinary tasks answered"] >= 0.9
    assert shares["Answers within two `stderr` of the real error"] >= 0.9
    assert shares["Median `stderr`, over the error"] < 0.4


def test_an_error_that_overflows_is_refused():
    with pytest.raises(ValueError, match="the error overflows float64"):
        data_curve(Polynomial([1, 1]), [[0], [1e-7], [1]], [0, 1e149, 0], 2)
