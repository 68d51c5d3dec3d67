"""A factor in float32, refined to float64's accuracy or else replaced."""

import numpy as np
import pytest

from fastntk import NTK, ExpPower, Laplace, fit
from fastntk.learning.solvers import cholesky, refinement

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.standard_normal((500, 6))
NEW = RANDOM.standard_normal((5, 6))
LABELS = np.column_stack([np.sin(ROWS[:, 0]), 1e-200 * RANDOM.standard_normal(500)])


@pytest.fixture
def factors(monkeypatch):
    """The type of each factor that is made, when even a small fit is refined."""
    types = []

    class Recorded(cholesky.Cholesky):
        def __init__(self, bands, *worst):
            types.append(bands[0].dtype)
            super().__init__(bands, *worst)

    monkeypatch.setattr(refinement, "Cholesky", Recorded)
    monkeypatch.setattr(refinement, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(cholesky, "BAND", 192)
    return types


def by_numpy(kernel, rows, ridge):
    matrix = kernel.gram(rows) + ridge * np.eye(len(rows))
    return kernel.gram(NEW, rows) @ np.linalg.solve(matrix, LABELS)


@pytest.mark.parametrize(
    ("kernel", "rows", "ridge"),
    [
        (NTK(3, 0.1), ROWS, 1e-3),
        (Laplace(3), ROWS, 0),
        (1e100 * NTK(2, bias_var=0.1), ROWS * np.geomspace(1e-2, 1e2, 500)[:, None], 1e99),
        (ExpPower(2, 1), ROWS, 0),  # most of whose entries underflow in float32's products
    ],
    ids=["ridge", "no ridge", "graded and huge", "nearly diagonal"],
)
def test_the_rough_factor_alone_gives_every_digit(kernel, rows, ridge, factors):
    predictions = fit(kernel, rows, LABELS, ridge).predict(NEW)
    assert factors == [np.float32]
    exact = by_numpy(kernel, rows, ridge)
    assert (abs(predictions - exact).max(axis=0) < 1e-10 * abs(exact).max(axis=0)).all()


@pytest.mark.parametrize("obstacle", ["condition", "steps", "outputs"])
def test_float64_takes_over(obstacle, factors, monkeypatch):
    kernel, ridge = (ExpPower(2, 100), 1e-6) if obstacle == "condition" else (NTK(3, 0.1), 1e-3)
    if obstacle == "steps":
        monkeypatch.setattr(refinement, "_MOST_STEPS", 1)
    if obstacle == "outputs":
        monkeypatch.setattr(refinement, "_ROWS_A_COLUMN", 300)
    predictions = fit(kernel, ROWS, LABELS, ridge).predict(NEW)
    assert factors == [np.float32, np.float64]
    np.testing.assert_allclose(predictions, by_numpy(kernel, ROWS, ridge), 1e-5)


def test_the_leave_one_out_error_after_a_refined_prediction(factors):
    model = fit(NTK(2, 1), ROWS, LABELS[:, 0], 1e-2)
    before = model.predict(NEW)
    inverse = np.linalg.inv(NTK(2, 1).gram(ROWS) + 1e-2 * np.eye(500))
    residuals = inverse @ LABELS[:, 0] / inverse.diagonal()
    assert model.loo_error == pytest.approx(np.mean(residuals**2), rel=1e-9)
    assert factors == [np.float32, np.float64]
    assert (model.predict(NEW) == before).all()


def test_rows_too_alike_are_still_refused(factors):
    line = np.linspace(0, 1e-2, 500)[:, None]
    with pytest.raises(ValueError, match="too ill-conditioned"):
        fit(ExpPower(2, 1), line, LABELS[:, 0]).predict(line)
