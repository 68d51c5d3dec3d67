"""How many spherical harmonics each degree has."""

import math
from typing import Any

import numpy as np

from fastntk._arguments import checks, limits
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.spectrum.weights import log_multiset

_EXACT_BYTES = 1 << 28  # of all the counts together


@jit
def log_monomials(dim: int, degrees: Floats) -> Floats:
    """Return log C(ℓ + dim − 1, ℓ) at real degrees."""
    counts = np.empty(len(degrees))
    for i, degree in enumerate(degrees):
        counts[i] = log_multiset(degree, float(dim))
    return counts


def logs(dim: int, degrees: Floats) -> Floats:
    """Return log m_ℓ at real degrees."""
    return np.log1p(degrees / np.maximum(degrees + dim - 2, 1)) + log_monomials(dim - 1, degrees)


def _exact(counts: list[int]) -> Any:
    return np.array(counts, np.int64 if sum(counts) < 2**63 else object)


def multiplicities(dim: int, degree: int, log: bool = False, *, domain: str = "sphere") -> Any:
    """Return the number of spherical harmonics of each degree from 0 to `degree`.

    Parameters
    ----------
    dim : int
        The dimension of the ambient space, from 2 to 1e6.
    degree : int
        The last degree, at most 1e5.
    log : bool
        Return natural logarithms, as float64.
    domain : {"sphere", "cube"}
        On the cube they are the C(dim, degree) products of distinct coordinates.

    Returns
    -------
    ndarray
        Exact counts: int64 if their sum fits, and otherwise Python integers. Counts that would take
        more than 256 MB together are refused with an OverflowError.

    Examples
    --------
    >>> fastntk.multiplicities(3, 4)
    array([1, 3, 5, 7, 9])
    """
    dim, degree = checks.dim(dim), checks.degree(degree)
    log = checks.flag("log", log)
    if checks.choice("domain", domain, limits.SPECTRA) == "cube":
        checks.cube(dim, degree)
        counts = [math.comb(dim, k) for k in range(degree + 1)]
        return np.array(list(map(math.log, counts))) if log else _exact(counts)
    sizes = logs(dim, np.arange(degree + 1.0))
    if log:
        return sizes
    if sizes.sum() / math.log(256) > _EXACT_BYTES:
        raise OverflowError(
            f"the counts for dim = {dim} up to degree = {degree} have as many as "
            f"{sizes[-1] / math.log(10):,.0f} digits each; use log=True"
        )
    counts, previous = [1], 1  # monomials of degree k − 1 in dim − 1 variables
    for k in range(1, degree + 1):
        monomials = previous * (k + dim - 2) // k
        counts.append(monomials + previous)
        previous = monomials
    return _exact(counts)
