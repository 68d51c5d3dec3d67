"""Large arrays of other types are converted a block at a time, to the same results."""

import numpy as np
import pytest
from support import assert_entries

from fastntk import NTK, Laplace, fit
from fastntk.gram import rows


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
@pytest.mark.parametrize("kernel", [NTK(2), NTK(2, activation="tanh", bias_var=0.1) + Laplace(9)])
def test_rows_that_are_not_copied(kernel, dtype, monkeypatch):
    X = np.random.default_rng(0).integers(0, 4, (30, 9)).astype(dtype, order="F")
    X[1], X[2] = 2 * X[0], 0
    plain, labels = X.astype(float, order="C"), np.arange(30.0)
    expected = fit(kernel, plain, labels, ridge=0.1)
    monkeypatch.setattr(rows, "_COPIED_ENTRIES", 0)
    assert_entries(kernel.gram(X), kernel.gram(plain), 1e-14)
    assert_entries(kernel.gram(plain, X), kernel.gram(plain), 1e-14)
    own = X.copy(order="F")
    model = fit(kernel, own, labels, ridge=0.1)
    own[:] = 1  # which the model must not see
    np.testing.assert_allclose(model.predict(X), expected.predict(plain), rtol=1e-10, atol=1e-12)
    np.testing.assert_allclose(model.gradient(X), expected.gradient(plain), rtol=1e-9, atol=1e-10)
    assert (plain == X).all()
