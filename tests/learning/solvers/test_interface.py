"""What every solver offers, the choice between them, and what pickles keep of them."""

import math
import pickle

import dask.array as da
import numpy as np
import pytest
from support import ROOT

from fastntk import NTK, fit
from fastntk._runtime import machine
from fastntk.gram.operator import DaskOperator, GramOperator
from fastntk.learning import solvers
from fastntk.learning.solvers.iterative import Iterative

KERNEL = NTK(2, 0.5)
RIDGE = 1e-3
ROWS = np.array([[1.0, 0.5], [-0.25, 1.0], [0.5, -1.5], [200.0, 25], [-1.0, -1.0], [0.1, 0.7]])
LABELS = 3 * ROWS[:, ::-1]
FOREVER = np.array([math.inf])


def exact_weights():
    return np.linalg.solve(KERNEL.gram(ROWS) + RIDGE * np.eye(len(ROWS)), LABELS)


def operator_on(way):
    if way == "dask":
        return DaskOperator(KERNEL, ROWS, KERNEL.gram(da.from_array(ROWS, (4, -1))))
    return GramOperator(KERNEL, ROWS)


@pytest.mark.parametrize("way", ["tiles", "dask"])
def test_an_operator_offers_a_diagonal_a_block_and_a_product(way):
    kept = np.array([0, 2, 3, 5])
    operator = operator_on(way).restricted(kept).restricted(np.arange(1, 4))
    gram = KERNEL.gram(ROWS[kept[1:]])
    np.testing.assert_allclose(operator.diagonal, gram.diagonal(), rtol=1e-13)
    np.testing.assert_allclose(operator.block(np.array([2, 0])), gram[[2, 0]], rtol=1e-13)
    np.testing.assert_allclose(operator.product(LABELS[:3]), gram @ LABELS[:3], rtol=1e-12)


@pytest.mark.parametrize(
    ("way", "has_room", "expected"),
    [("tiles", True, solvers.Direct), ("tiles", False, Iterative), ("dask", True, Iterative)],
)
def test_each_solver_gives_weights_and_fitted_values(way, has_room, expected, monkeypatch):
    monkeypatch.setattr(machine, "has_room", lambda size: has_room)
    solver = solvers.choose(operator_on(way), RIDGE, LABELS)
    assert type(solver) is expected
    assert not solver.operator.is_distributed  # or the model would keep the cluster's data alive
    restored = solvers.restore(solver.operator, RIDGE, LABELS, solver.state())
    weights = exact_weights()
    for either in (solver, restored):
        assert either.steps == solver.steps
        np.testing.assert_allclose(either.weights(FOREVER), [weights], atol=1e-7)
        np.testing.assert_allclose(either.fitted(FOREVER), [LABELS - RIDGE * weights], atol=1e-9)


@pytest.mark.parametrize("as_given", [np.array, da.from_array])
def test_a_pickle_names_no_solver_and_no_operator(as_given):
    model = fit(KERNEL, as_given(ROWS), LABELS, RIDGE)
    predictions = model.predict(ROWS)
    stored = pickle.dumps(model)
    assert not any(name in stored for name in (b"solvers", b"operator", b"prediction", b"dask"))
    assert (pickle.loads(stored).predict(ROWS) == predictions).all()


@pytest.mark.skipif(np.__version__ < "1.26.1", reason="it cannot open the arrays of NumPy 2")
def test_a_model_that_release_0_3_0_solved_by_conjugate_gradients():
    """That release made it by `fit(KERNEL, da.from_array(ROWS), LABELS, RIDGE)`."""
    stored = pickle.loads((ROOT / "tests/data/0.3.0/iterated_model.pickle").read_bytes())
    new_rows = np.vstack([ROWS, ROWS + 1])
    expected = KERNEL.gram(new_rows, ROWS) @ exact_weights()
    for model in (stored, pickle.loads(pickle.dumps(stored))):
        assert model.steps
        np.testing.assert_allclose(model.predict(new_rows), expected, atol=1e-6)
        with pytest.raises(ValueError, match="a finite time needs the Gram matrix in memory"):
            model.predict(new_rows, time=1)
