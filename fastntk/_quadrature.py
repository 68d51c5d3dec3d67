"""Many integrals of positive functions at once, by adaptive Clenshaw–Curtis rules in log x.

Integrands and results are logarithms, so neither has to lie in float64's range.
"""

import functools
from collections.abc import Callable

import numpy as np

from fastntk._types import Floats, Integers

_DEGREE = 32
_TOLERANCE = 1e-11  # on the last Chebyshev coefficients; the rule's error is far below them
_RESOLVED = 3.0  # a larger step in the logarithm next to the highest sample may hide a peak
_NEGLIGIBLE = 55.0  # e^−55 of the highest sample counts for nothing, even if that peak is narrow
_EPS = np.finfo(np.float64).eps
_ROUNDS = 70  # more halvings than a float64 interval allows


@functools.cache
def _rule() -> tuple[Floats, Floats]:
    """Return nodes on [0, 1], and columns that give the integral and the last three coefficients."""
    k = np.arange(_DEGREE + 1)
    ends = np.where(k % _DEGREE, 1.0, 0.5)
    coefficients = np.cos(np.outer(k, k) * np.pi / _DEGREE) * np.outer(ends, ends) * 2 / _DEGREE
    weights = coefficients[:, ::2] @ (1 / (1 - k[::2] ** 2.0))
    return np.sin(k * np.pi / (2 * _DEGREE)) ** 2, np.column_stack([weights, coefficients[:, -3:]])


def log_integrals(
    log_integrand: Callable[[Integers, Floats], Floats], edges: Floats, beside: Floats | None = None
) -> Floats:
    """Return log ∫ f_i(x) dx from edges[i, 0] to edges[i, −1], for each row i.

    `log_integrand(i, x)` gives log f_i(x), for a column of indices and a row of points for each.
    Edges are positive and do not decrease; between two of them, f has one peak at most. `beside`
    are logarithms of terms to add to the integrals, which spare the work on any that are far smaller.
    """
    nodes, columns = _rule()
    total = np.full(len(edges), -np.inf) if beside is None else beside.copy()
    highest = total.copy()
    owner, piece = np.nonzero(edges[:, 1:] > edges[:, :-1])
    low, high = edges[owner, piece], edges[owner, piece + 1]
    for _ in range(_ROUNDS):
        if not len(owner):
            return total
        width = np.log1p((high - low) / low)
        stretch = np.outer(width, nodes)
        logs = log_integrand(owner, low[:, None] * np.exp(stretch))
        logs = np.maximum(logs, -1e300) + stretch
        rows, peak = np.arange(len(owner)), logs.argmax(axis=1)
        top = logs[rows, peak]
        step = top - np.minimum(
            logs[rows, abs(peak - 1)], logs[rows, _DEGREE - abs(peak + 1 - _DEGREE)]
        )
        with np.errstate(under="ignore"):
            sums = np.einsum("ij,jk->ik", np.exp(logs - top[:, None]), columns)
        noise = _EPS * (8 * abs(top) + 100 / width)  # from rounding the logarithms and the nodes
        top += np.log(low)
        integral = top + np.log(width * sums[:, 0])
        error = top + np.log(width * np.maximum(abs(sums[:, 1:]).max(axis=1) - noise, 1e-300))
        resolved = step <= _RESOLVED + noise
        estimate = total.copy()
        np.logaddexp.at(estimate, owner[resolved], integral[resolved])
        np.maximum.at(highest, owner, top)
        negligible = top + step < highest[owner] - _NEGLIGIBLE
        done = resolved & (error <= estimate[owner] + np.log(_TOLERANCE))
        np.logaddexp.at(total, owner[done], integral[done])
        split = ~(done | negligible)
        middle = (low * np.exp(width / 2))[split]
        owner = np.tile(owner[split], 2)
        low, high = np.concatenate([low[split], middle]), np.concatenate([middle, high[split]])
    raise ArithmeticError("an integral did not converge; please report the call that led here")
