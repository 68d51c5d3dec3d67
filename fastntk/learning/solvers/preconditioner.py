"""An approximate inverse of a Gram matrix plus a diagonal, from a few of its rows.

Let S be the Gram matrix with each row and column divided by a given root. It is approximated by
F·Fᵀ + D. F is a randomly pivoted Cholesky factor (Chen, Epperly, Tropp and Webber, 2022), which
takes the large eigenvalues. D is the diagonal that F leaves, plus the ridges.
"""

from typing import NamedTuple

import numpy as np

from fastntk._runtime import machine
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers.conjugate_gradients import LinearMap

_MOST_BYTES = 1.6e9  # of F
_MEMORY_PARTS = 3  # F takes at most one of so many parts of the free memory
_ROWS_PER_COLUMN = 8  # of F, so that making it takes an eighth of the Gram matrix's entries
_PIVOTS = 200  # drawn at a time
_LEAST_RANK = 2 * _PIVOTS  # which costs little for any number of rows
_EXHAUSTED = 1e-12  # of the diagonal; what F leaves below this is rounding
_DISTINCT = 1e-8  # of the largest eigenvalue among some pivots; F takes no smaller ones from them
_LEAST_SHARE = 0.01  # of D's mean; it stands in at the pivots, where F leaves nothing


class _PartialFactor(NamedTuple):
    transposed: Floats  # Fᵀ
    leftover: Floats  # the diagonal of S − F·Fᵀ, raised to stay clear of rounding


def _affordable_rank(count: int) -> int:
    """Return the most columns that F should have, for so many rows."""
    in_memory = min(_MOST_BYTES, machine.free_memory() / _MEMORY_PARTS) // (8 * count)
    worthwhile = max(count // _ROWS_PER_COLUMN, _LEAST_RANK)
    return int(min(worthwhile, count, in_memory))


def _partial_factor(operator: GramOperator, roots: Floats, most_rank: int) -> _PartialFactor:
    """Grow F by rounds of pivots, each drawn in proportion to the diagonal that is left.

    If R has the pivots' rows of S − F·Fᵀ, and its square part at the pivots is V·Λ·Vᵀ, then the new
    rows of Fᵀ are Λ^(−1/2)·Vᵀ·R.
    """
    random = np.random.default_rng(0)
    leftover = operator.diagonal / roots / roots
    floor = _EXHAUSTED * leftover.mean()
    transposed = np.empty((most_rank, len(leftover)))
    rank = 0
    while rank < most_rank and leftover.mean() > floor:
        draws = min(_PIVOTS, most_rank - rank)
        pivots = np.unique(random.choice(len(leftover), draws, p=leftover / leftover.sum()))
        R = operator.block(pivots)
        R /= roots[pivots, None]
        R /= roots
        R -= transposed[:rank, pivots].T @ transposed[:rank]

        values, vectors = np.linalg.eigh(R[:, pivots])
        is_useful = values > max(floor, _DISTINCT * values[-1])
        if not is_useful.any():
            break
        new_rows = transposed[rank : rank + is_useful.sum()]
        np.matmul((vectors[:, is_useful] / np.sqrt(values[is_useful])).T, R, out=new_rows)
        leftover = np.maximum(leftover - np.einsum("kn,kn->n", new_rows, new_rows), 0)
        rank += len(new_rows)
    return _PartialFactor(transposed[:rank], leftover + floor)


def approximate_inverse(operator: GramOperator, roots: Floats, ridges: Floats) -> LinearMap | None:
    """Return the product with (F·Fᵀ + D)⁻¹, or None if F shows that the matrix is singular.

    The `ridges` are added to the diagonal before it is scaled. By Woodbury's identity,

        (F·Fᵀ + D)⁻¹ = D^(−1/2) (I − U (I + UᵀU)⁻¹ Uᵀ) D^(−1/2),        U = D^(−1/2)·F.
    """
    from scipy.linalg import cho_factor, cho_solve

    count = len(operator)
    transposed, leftover = _partial_factor(operator, roots, _affordable_rank(count))
    D = np.maximum(leftover, _LEAST_SHARE * leftover.mean()) + ridges / roots / roots
    if len(transposed) < count and D.max() < 2 * _EXHAUSTED:
        return None
    root_of_D = np.sqrt(D)[:, None]
    transposed /= root_of_D.T  # which makes it Uᵀ
    inner = transposed @ transposed.T
    inner[np.diag_indices(len(inner))] += 1
    inner_factor = cho_factor(inner.T, overwrite_a=True) if len(inner) else None

    def product(columns: Floats) -> Floats:
        scaled = columns / root_of_D
        if inner_factor:
            solved = cho_solve(inner_factor, transposed @ scaled, check_finite=False)
            scaled -= transposed.T @ solved
        return np.asarray(scaled / root_of_D)

    return product
