"""The choice of a solver, for a new model and for one that is read from a pickle."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastntk._runtime import allowance, machine
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import iterative
from fastntk.learning.solvers.direct import Direct
from fastntk.learning.solvers.interface import Solver
from fastntk.learning.solvers.iterative import Iterative


def _has_room_to_factorise(operator: GramOperator) -> bool:
    """Say whether the whole Gram matrix would take at most half of the free memory."""
    matrix_bytes = 8 * len(operator) ** 2
    return machine.has_room(2 * matrix_bytes)


def choose(operator: GramOperator, ridge: float, labels: Floats) -> Solver:
    """Return the direct solver, unless the matrix is distributed or too large for it.

    The direct solver waits until a result is asked for. Conjugate gradients run at once, and if
    they stall, a factorisation may still succeed.
    """
    local = operator.local()
    if not operator.is_distributed and _has_room_to_factorise(operator):
        return Direct(local, ridge, labels)
    with allowance.for_blas():
        solution = iterative.solve(operator, ridge, labels)
        if solution is not None:
            return Iterative(local, ridge, labels, solution)
        if _has_room_to_factorise(operator):
            direct = Direct(local, ridge, labels)
            with contextlib.suppress(ValueError):
                direct.weights(np.array([math.inf]))
                return direct
    raise iterative.refusal(operator, ridge)


def restore(
    operator: GramOperator, ridge: float, labels: Floats, state: Mapping[str, Any]
) -> Solver:
    """Return the solver whose `state` was pickled."""
    if state["steps"] is None:
        return Direct(operator, ridge, labels, state.get("_weights"))
    return Iterative.from_state(operator, ridge, labels, state)
