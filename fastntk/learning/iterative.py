"""Solving (Θ + ridge·I)α = y by conjugate gradients, for a Θ that is never held in memory.

The preconditioner is F·Fᵀ + D. F is a randomly pivoted Cholesky factor (Chen, Epperly, Tropp and
Webber, 2022), which takes the large eigenvalues, and D is the diagonal that it leaves.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastntk._runtime import machine
from fastntk._runtime.types import Floats
from fastntk.gram.data import is_sparse
from fastntk.kernels.base import Kernel

Operator = Callable[[Floats], Floats]

RESIDUAL = 1e-8  # of each column of labels
_FACTOR_BYTES = 1.6e9
_PIVOTS = 200  # drawn at a time
_EXHAUSTED = 1e-12  # of the diagonal; what F leaves below this is rounding
_LEAST_SHARE = 0.01  # of D's mean, for the pivots, at which F leaves nothing
_PATIENCE = 100  # steps within which the residual must fall tenfold


def _factor(kernel: Kernel, rows: Any, rank: int) -> tuple[Floats, Floats]:
    """Return Fᵀ and the diagonal of Θ − F·Fᵀ."""
    random, left = np.random.default_rng(0), kernel.diag(rows).copy()
    factor, floor, done = np.empty((rank, len(left))), _EXHAUSTED * left.mean(), 0
    while done < rank and left.mean() > floor:
        drawn = random.choice(len(left), min(_PIVOTS, rank - done), p=left / left.sum())
        pivots = np.unique(drawn)
        block = kernel.gram(rows[pivots], rows) - factor[:done, pivots].T @ factor[:done]
        values, vectors = np.linalg.eigh(block[:, pivots])
        kept = values > max(floor, 1e-8 * values[-1])
        new = factor[done : done + kept.sum()]
        np.matmul((vectors[:, kept] / np.sqrt(values[kept])).T, block, out=new)
        left = np.maximum(left - np.einsum("kn,kn->n", new, new), 0)
        if not len(new):
            break
        done += len(new)
    return factor[:done], left + floor


def _preconditioner(kernel: Kernel, rows: Any, ridge: float) -> Operator:
    """Invert F·Fᵀ + D by Woodbury's identity."""
    from scipy.linalg import cho_factor, cho_solve

    count = rows.shape[0]
    room = min(_FACTOR_BYTES, machine.free_memory() / 3) // (8 * count)
    factor, left = _factor(kernel, rows, int(min(max(count // 8, 2 * _PIVOTS), count, room)))
    roots = np.sqrt(np.maximum(left, _LEAST_SHARE * left.mean()) + ridge + 1e-300)[:, None]
    factor /= roots.T
    inner = factor @ factor.T
    inner[np.diag_indices(len(inner))] += 1
    small = cho_factor(inner.T, overwrite_a=True) if len(inner) else None

    def inverse(vectors: Floats) -> Floats:
        scaled = vectors / roots
        if small:
            scaled -= factor.T @ cho_solve(small, factor @ scaled)
        return np.asarray(scaled / roots)

    return inverse


def _conjugate_gradients(
    times: Operator, inverse: Operator, b: Floats
) -> tuple[Floats | None, int]:
    """Return the solution, or None if it stalls, and the steps. The columns share the products."""
    from tqdm.auto import tqdm

    x, residual, sizes = np.zeros_like(b), b.copy(), np.linalg.norm(b, axis=0) + 1e-300
    direction, previous, errors, steps = np.zeros_like(b), np.inf, [1.0], 0
    layout, digits = "digits: {n:.1f}/{total:.0f}|{bar}| {elapsed}", -math.log10(RESIDUAL)
    with tqdm(total=digits, bar_format=layout, delay=1, leave=False, disable=None) as bar:
        while len(errors) <= _PATIENCE or min(errors) < min(errors[:-_PATIENCE]) / 10:
            search = inverse(residual)
            energy = (residual * search).sum(axis=0)
            direction, previous = search + energy / previous * direction, energy + 1e-300
            image, steps = times(direction), steps + 1
            length = energy / ((direction * image).sum(axis=0) + 1e-300)
            x, residual = x + length * direction, residual - length * image
            if (np.linalg.norm(residual, axis=0) <= RESIDUAL / 2 * sizes).all():
                residual, previous = b - times(x), np.inf  # the true one, and a fresh start
                if (np.linalg.norm(residual, axis=0) <= RESIDUAL * sizes).all():
                    return x, steps
            errors.append((np.linalg.norm(residual, axis=0) / sizes).max())
            bar.update(min(max(-math.log10(errors[-1] + 1e-300), 0), digits) - bar.n)
    return None, steps


def solve(
    kernel: Kernel, rows: Any, labels: Floats, ridge: float, gram_times: Operator
) -> tuple[Floats, int]:
    """Return α and the steps taken. Without a ridge, equal dense rows share their labels' mean."""
    kept, weights = np.arange(len(labels)), np.zeros_like(labels)
    if not (ridge or is_sparse(rows)):
        _, kept, groups = np.unique(rows + 0.0, axis=0, return_index=True, return_inverse=True)
        totals = np.column_stack([np.bincount(groups.ravel(), column) for column in labels.T])
        labels = totals / np.bincount(groups.ravel())[:, None]
        live = kernel.diag(rows[kept]) > 0
        kept, labels = kept[live], labels[live]

    def times(vectors: Floats) -> Floats:
        weights[kept] = vectors
        return np.asarray(gram_times(weights)[kept] + ridge * vectors)

    with np.errstate(all="ignore"):
        found, steps = _conjugate_gradients(
            times, _preconditioner(kernel, rows[kept], ridge), labels
        )
    if found is None:
        enough = max(1e-6 * kernel.diag(rows).sum(), 100 * ridge)
        raise ValueError(
            f"conjugate gradients stall before a residual of {RESIDUAL}, as the Gram matrix is too "
            f"ill-conditioned; use ridge = {enough:.1e} or more"
        )
    weights[kept] = found
    return weights, steps
