"""Solving (Θ + ridge·I)α = y by conjugate gradients, for a Θ that is never held in memory.

They work on the matrix of `reduction`, scaled to a unit diagonal, so that every row counts alike.
The preconditioner is F·Fᵀ + D. F is a randomly pivoted Cholesky factor (Chen, Epperly, Tropp and
Webber, 2022), which takes the large eigenvalues, and D is the diagonal that it leaves.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._runtime import machine
from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers.reduction import Reduction, Reductions

LinearMap = Callable[[Floats], Floats]

RESIDUAL = 1e-8  # of each column of labels
_FACTOR_BYTES = 1.6e9
_PIVOTS = 200  # drawn at a time
_EXHAUSTED = 1e-12  # of the diagonal; what F leaves below this is rounding
_DISTINCT = 1e-8  # of the largest eigenvalue among some pivots; F takes no smaller ones from them
_LEAST_SHARE = 0.01  # of D's mean, for the pivots, at which F leaves nothing
_PATIENCE = 100  # steps within which the residual must fall tenfold
_EASY = 1e6  # a condition number at which they do not stall
_RAPID = 100  # the factor by which it falls in a step that is worth repeating
_EXACT = 1e-14  # a residual that no step improves


class Solution(NamedTuple):
    weights: Floats  # which are 0 at dependent rows
    fitted: Floats  # the predictions at the rows
    steps: int


def _partial_factor(operator: GramOperator, roots: Floats, rank: int) -> tuple[Floats, Floats]:
    """Return Fᵀ and the diagonal of G − F·Fᵀ, for the Gram matrix G over the `roots`."""
    random = np.random.default_rng(0)
    left = operator.diagonal / roots / roots
    floor = _EXHAUSTED * left.mean()
    factor = np.empty((rank, len(left)))
    done = 0
    while done < rank and left.mean() > floor:
        drawn = random.choice(len(left), min(_PIVOTS, rank - done), p=left / left.sum())
        pivots = np.unique(drawn)
        block = operator.block(pivots)
        block /= roots[pivots, None]
        block /= roots
        block -= factor[:done, pivots].T @ factor[:done]
        values, vectors = np.linalg.eigh(block[:, pivots])
        kept = values > max(floor, _DISTINCT * values[-1])
        if not kept.any():
            break
        new = factor[done : done + kept.sum()]
        np.matmul((vectors[:, kept] / np.sqrt(values[kept])).T, block, out=new)
        left = np.maximum(left - np.einsum("kn,kn->n", new, new), 0)
        done += len(new)
    return factor[:done], left + floor


def _preconditioner(operator: GramOperator, roots: Floats, ridges: Floats) -> LinearMap | None:
    """Invert F·Fᵀ + D by Woodbury's identity, unless it shows that the matrix is singular."""
    from scipy.linalg import cho_factor, cho_solve

    count = len(operator)
    room = min(_FACTOR_BYTES, machine.free_memory() / 3) // (8 * count)
    rank = int(min(max(count // 8, 2 * _PIVOTS), count, room))
    factor, left = _partial_factor(operator, roots, rank)
    diagonal = np.maximum(left, _LEAST_SHARE * left.mean()) + ridges / roots / roots
    if len(factor) < count and diagonal.max() < 2 * _EXHAUSTED:
        return None
    scales = np.sqrt(diagonal)[:, None]
    factor /= scales.T
    inner = factor @ factor.T
    inner[np.diag_indices(len(inner))] += 1
    small = cho_factor(inner.T, overwrite_a=True) if len(inner) else None

    def inverse(vectors: Floats) -> Floats:
        scaled = vectors / scales
        if small:
            scaled -= factor.T @ cho_solve(small, factor @ scaled, check_finite=False)
        return np.asarray(scaled / scales)

    return inverse


def _quotients(above: Floats, below: Floats) -> Floats:
    """Return 0 for the columns that are solved exactly."""
    return np.asarray(np.divide(above, below, out=np.zeros_like(above), where=below != 0))


def _conjugate_gradients(
    times: LinearMap, inverse: LinearMap, b: Floats
) -> tuple[Floats, int] | None:
    """Return the solution and the steps, or None if they stall. The columns share the products."""
    from tqdm.auto import tqdm

    sizes = np.linalg.norm(b, axis=0)

    def error_of(residual: Floats) -> float:
        return float(_quotients(np.linalg.norm(residual, axis=0), sizes).max())

    x = np.zeros_like(b)
    residual = b
    direction = np.zeros_like(b)
    last_energy = np.zeros(b.shape[1])
    errors = [1.0]
    digits = -math.log10(RESIDUAL)
    layout = "digits: {n:.1f}/{total:.0f}|{bar}| {elapsed}"
    with tqdm(total=digits, bar_format=layout, delay=1, leave=False, disable=None) as bar:
        while len(errors) <= _PATIENCE or min(errors) < min(errors[:-_PATIENCE]) / 10:
            search = inverse(residual)
            energy = (residual * search).sum(axis=0)
            direction = search + _quotients(energy, last_energy) * direction
            last_energy = energy
            image = times(direction)
            length = _quotients(energy, (direction * image).sum(axis=0))
            x = x + length * direction
            residual = residual - length * image
            error = error_of(residual)
            # Where each step gains several digits, the last few are worth one more.
            if error <= _EXACT or errors[-1] / _RAPID < error <= RESIDUAL / 2:
                residual = b - times(x)  # the true one, from which the search starts afresh
                last_energy = np.zeros_like(energy)
                if error_of(residual) <= RESIDUAL:
                    return x, len(errors)
            errors.append(error_of(residual))
            if not math.isfinite(errors[-1]):
                break
            bar.update(min(max(-math.log10(errors[-1]), 0), digits) - bar.n)
    return None


def refusal(operator: GramOperator, ridge: float) -> ValueError:
    """Return the error for a stall, with a ridge that would do."""
    enough = max(operator.trace / _EASY, 100 * ridge)
    return ValueError(
        f"conjugate gradients stall before a residual of {RESIDUAL}, as the Gram matrix is too "
        f"ill-conditioned; use ridge = {enough:.1e} or more"
    )


def _solve_reduced(
    operator: GramOperator, reduced: Reduction, ridge: float, labels: Floats
) -> Solution | None:
    if not len(reduced.kept):
        return Solution(np.zeros_like(labels), np.zeros_like(labels), 0)
    gram = operator.restricted(reduced.kept)
    ridges = ridge * reduced.inverse_diagonal()
    roots = np.sqrt(gram.diagonal + ridges)[:, None]

    def times(columns: Floats) -> Floats:
        unscaled = columns / roots
        return (gram.product(unscaled) + ridge * reduced.times_inverse(unscaled)) / roots

    means = reduced.means(labels)
    units = abs(means / roots).max(axis=0)  # so that no square underflows or overflows
    units[units == 0] = 1
    with np.errstate(all="ignore"):
        inverse = _preconditioner(gram, roots[:, 0], ridges)
        solved = inverse and _conjugate_gradients(times, inverse, means / roots / units)
    if not solved:
        return None
    scaled, steps = solved
    weights = np.zeros_like(labels)
    weights[reduced.kept] = scaled * units / roots
    fitted = reduced.extended(means - ridge * reduced.times_inverse(weights[reduced.kept]))
    return Solution(weights, fitted, steps)


def solve(operator: GramOperator, ridge: float, labels: Floats) -> Solution | None:
    """Return the solution for a matrix of labels, or None if conjugate gradients stall."""
    reductions = Reductions(operator)
    for reduced in reductions.worth_trying(ridge):
        reductions.check_labels(reduced, ridge, labels)
        if solution := _solve_reduced(operator, reduced, ridge, labels):
            return solution
    return None
