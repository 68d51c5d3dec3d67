"""Preconditioned conjugate gradients for C·x = b, where the columns of b share each product.

With the residual r = b − C·x and an approximate inverse B of C, each column takes the steps

    z = B·r        p ← z + (r·z)/(r·z of the last step)·p        a = (r·z)/(p·Cp)
    x ← x + a·p    r ← r − a·Cp

(Hestenes and Stiefel, 1952). Rounding lets that r drift from the true residual, so the true one is
computed before a solution is accepted.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from fastntk._runtime import progress
from fastntk._runtime.types import Floats

LinearMap: TypeAlias = Callable[[Floats], Floats]

RESIDUAL = 1e-8  # that each column must reach, relative to its right-hand side
_DIGITS = -math.log10(RESIDUAL)
_PATIENCE = 100  # steps within which the residual must fall tenfold
_RAPID = 100  # a step that lowers the residual by this factor is worth repeating
_EXACT = 1e-14  # a relative residual that no step improves


class Converged(NamedTuple):
    x: Floats
    steps: int


def _quotients(numerators: Floats, denominators: Floats) -> Floats:
    """Divide, with 0 where a denominator is 0, as it is for a column that is solved exactly."""
    quotients = np.zeros_like(numerators)
    np.divide(numerators, denominators, out=quotients, where=denominators != 0)
    return quotients


def _has_stalled(errors: list[float]) -> bool:
    """Say whether the latest steps have failed to gain a digit on the best error before them."""
    return len(errors) > _PATIENCE and not min(errors) < min(errors[:-_PATIENCE]) / 10


def _seems_finished(error: float, last_error: float) -> bool:
    """Say whether to stop. Where each step gains several digits, one more is worth its cost."""
    is_rapid = error <= last_error / _RAPID
    return error <= _EXACT or (error <= RESIDUAL / 2 and not is_rapid)


def solve(product: LinearMap, preconditioner: LinearMap, b: Floats) -> Converged | None:
    """Return the solution, or None if the steps stall. The two maps multiply by C and by B."""
    norms = np.linalg.norm(b, axis=0)

    def relative_error(r: Floats) -> float:
        return float(_quotients(np.linalg.norm(r, axis=0), norms).max())

    x = np.zeros_like(b)
    r = b
    p = np.zeros_like(b)
    last_rz = np.zeros(b.shape[1])  # 0 starts afresh, from p = z
    errors = [1.0]
    with progress.bar(_DIGITS, "digits: {n:.1f}/{total:.0f}|{bar}| {elapsed}") as bar:
        while not _has_stalled(errors):
            z = preconditioner(r)
            rz = (r * z).sum(axis=0)
            p = z + _quotients(rz, last_rz) * p
            last_rz = rz
            Cp = product(p)
            a = _quotients(rz, (p * Cp).sum(axis=0))
            x = x + a * p
            r = r - a * Cp

            error = relative_error(r)
            if _seems_finished(error, errors[-1]):
                r = b - product(x)
                error = relative_error(r)
                if error <= RESIDUAL:
                    return Converged(x, steps=len(errors))
                last_rz = np.zeros_like(rz)
            if not math.isfinite(error):
                return None
            errors.append(error)
            digits = min(max(-math.log10(error), 0), _DIGITS)
            bar.update(digits - bar.n)
    return None
