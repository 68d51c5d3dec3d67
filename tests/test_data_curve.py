"""Curves measured on data, against fresh rows."""

import numpy as np
import pytest
from matplotlib.figure import Figure

import fastntk
from fastntk import NTK, Laplace, data_curve, fit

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
