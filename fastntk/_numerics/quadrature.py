"""Many integrals of positive functions at once, and Gauss rules for any weight.

The integrals go by the Clenshaw–Curtis rule in log x, on *pieces* that are halved until the last
Chebyshev coefficients of the integrand are negligible (Trefethen, Is Gauss quadrature better than
Clenshaw–Curtis?, 2008). Integrands and results are logarithms, so neither has to lie in float64's
range.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Flags, Floats, Integers

_DEGREE = 32  # of the rule's polynomial, which has one node more
_TOLERANCE = 1e-11  # on the last Chebyshev coefficients; the rule's error is far below them
_LAST_COEFFICIENTS = [30, 31, 32]  # which always judge a piece
_EARLIER_COEFFICIENTS = [20, 24, 28]  # which also judge a noisy one
_NOISY = 1e-7  # above this noise, the last coefficients may sink below it by chance
_STEEPEST_DROP = 3.0  # a larger drop in the logarithm next to the highest sample may hide a peak
_LOG_NEGLIGIBLE = 55.0  # e^−55 of the highest sample counts for nothing, even in a narrow peak
_LOG_ZERO = -1e300  # stands for −inf, so that differences are numbers
_MOST_PIECES = 256  # of one integral in one round; only noise would need more
_SPARE_INTEGRALS = 100  # whose share of pieces the others may borrow
_ROUNDS = 70  # more halvings than a float64 interval allows
_EPS = np.finfo(np.float64).eps

# The rows of the rule's matrix, and so the columns of its results.
_INTEGRAL = 0
_MEAN = 1
_EARLIER = slice(2, 2 + len(_EARLIER_COEFFICIENTS))
_COEFFICIENTS = slice(2, None)


class _Rule(NamedTuple):
    nodes: Floats  # on [0, 1]
    matrix: Floats  # takes samples to their integral, their mean, and some Chebyshev coefficients


@functools.cache
def _clenshaw_curtis() -> _Rule:
    k = np.arange(_DEGREE + 1)
    halved_ends = np.where(k % _DEGREE, 1.0, 0.5)
    cosines = np.cos(np.outer(k, k) * np.pi / _DEGREE)
    to_series = cosines * np.outer(halved_ends, halved_ends) * 2 / _DEGREE
    weights = to_series[:, ::2] @ (1 / (1 - k[::2] ** 2.0))  # the mean of an even T_k is 1/(1 − k²)
    watched = to_series[:, _EARLIER_COEFFICIENTS + _LAST_COEFFICIENTS]
    columns = np.column_stack([weights, halved_ends / _DEGREE, watched])
    return _Rule(nodes=np.sin(k * np.pi / (2 * _DEGREE)) ** 2, matrix=columns.T.copy())


class _Pieces(NamedTuple):
    """The intervals that are still open, of all the integrals together."""

    owner: Integers  # the integral that each belongs to
    start: Floats
    stop: Floats

    def halved(self, chosen: Flags, log_width: Floats) -> "_Pieces":
        """Return the two halves in log x of each chosen piece."""
        middle = (self.start * np.exp(log_width / 2))[chosen]
        return _Pieces(
            owner=np.tile(self.owner[chosen], 2),
            start=np.concatenate([self.start[chosen], middle]),
            stop=np.concatenate([middle, self.stop[chosen]]),
        )


def _top_and_drop(logs: Floats) -> tuple[Floats, Floats]:
    """Return each row's highest sample, and how far its lower neighbour lies below it."""
    rows = np.arange(len(logs))
    peak = logs.argmax(axis=1)
    before = abs(peak - 1)  # at either end, the one neighbour stands for both
    after = _DEGREE - abs(peak + 1 - _DEGREE)
    top = logs[rows, peak]
    return top, top - np.minimum(logs[rows, before], logs[rows, after])


def _integrals_and_errors(samples: Floats, noise: Floats) -> tuple[Floats, Floats]:
    """Return each row's integral over [0, 1], and its last coefficients less their own noise."""
    results = np.einsum("ij,kj->ik", samples, _clenshaw_curtis().matrix)
    results[noise < _NOISY, _EARLIER] = 0.0
    errors = abs(results[:, _COEFFICIENTS]).max(axis=1) - noise * results[:, _MEAN]
    return results[:, _INTEGRAL], errors


def log_integrals(
    log_integrand: Callable[[Integers, Floats], Floats],
    edges: Floats,
    added: Floats | None = None,
    beside: Floats | None = None,
    cancelled: Floats | None = None,
) -> Floats:
    """Return log ∫ f_i(x) dx from edges[i, 0] to edges[i, −1], for each row i.

    `log_integrand(i, x)` gives log f_i(x), for a vector of indices and a row of points for each.
    Edges are positive and do not decrease, and between two of them f has one peak at most. The
    other arguments have an entry for each integral:

    `added`      is the logarithm of a term to add to it. No work is spent on far smaller pieces.
    `beside`     is the logarithm of a term that spares work in the same way, but is not added.
    `cancelled`  is the size of any logarithms that have cancelled in log f, and left their noise.
    """
    count = len(edges)
    # Each total is e^highest·sum, so that a huge logarithm is rounded once, not in each addition.
    highest = np.full(count, _LOG_ZERO) if added is None else np.maximum(added, _LOG_ZERO)
    sums = (highest > _LOG_ZERO).astype(np.float64)
    owner, column = np.nonzero(edges[:, 1:] > edges[:, :-1])
    pieces = _Pieces(owner, edges[owner, column], edges[owner, column + 1])

    for _ in range(_ROUNDS):
        owner, start, stop = pieces
        if not len(owner):
            sums[sums == 0] = 1.0  # where noise alone made a sample the highest
            return highest + np.log(sums)
        if len(owner) > _MOST_PIECES * (count + _SPARE_INTEGRALS):
            break

        # Sample x·f(x), which is the integrand in log x.
        log_width = np.log1p((stop - start) / start)
        x = start[:, None] * np.exp(np.outer(log_width, _clenshaw_curtis().nodes))
        logs = np.maximum(log_integrand(owner, x) + np.log(x), _LOG_ZERO)
        top, drop = _top_and_drop(logs)
        log_size = abs(top) if cancelled is None else abs(top) + cancelled[owner]
        noise = _EPS * (8 * log_size + 100 / log_width)  # of rounded logarithms, and rounded nodes
        is_resolved = drop <= _STEEPEST_DROP + noise

        # Add the pieces whose errors are small beside their whole integral, as far as it is known.
        previous = highest.copy()
        np.maximum.at(highest, owner, top)
        with np.errstate(under="ignore"):
            sums *= np.exp(previous - highest)
            integrals, errors = _integrals_and_errors(np.exp(logs - top[:, None]), noise)
            scale = log_width * np.exp(top - highest[owner])
            integrals = scale * integrals
            estimates = sums + np.bincount(owner, integrals * is_resolved, count)
            is_done = is_resolved & (scale * errors <= _TOLERANCE * estimates[owner])
            sums += np.bincount(owner, integrals * is_done, count)

        # Halve the others, unless even a hidden peak would be too low to count.
        levels = highest if beside is None else np.maximum(highest, beside)
        may_count = top + drop >= levels[owner] - _LOG_NEGLIGIBLE
        pieces = pieces.halved(~is_done & may_count, log_width)
    raise ArithmeticError("an integral did not converge; please report the call that led here")


def gauss_rule(x: Floats, masses: Floats, count: int) -> tuple[Floats, Floats]:
    """Return Gauss's nodes, and weights that add up to 1, for the masses at many points x.

    Lanczos's method gives the orthonormal polynomials at the points. In that basis the eigenvalues
    of x are the nodes (Golub and Welsch, Calculation of Gauss quadrature rules, 1969).
    """
    basis = [np.sqrt(masses / masses.sum())]
    while len(basis) < count:
        vector = x * basis[-1]
        for _ in range(2):  # the second pass removes what the first one's roundings left
            for earlier in basis:
                vector = vector - (vector * earlier).sum() * earlier
        basis.append(vector / math.sqrt((vector * vector).sum()))
    nodes, vectors = np.linalg.eigh(np.einsum("in,n,jn->ij", basis, x, basis))
    weights = vectors[0] ** 2
    return nodes, weights / math.fsum(weights)
