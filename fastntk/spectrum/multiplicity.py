"""How many spherical harmonics each degree has.

With M(ℓ, d) = C(ℓ + d − 1, ℓ) for the number of monomials of degree ℓ in d variables, that is

    m_ℓ = M(ℓ, d − 1) + M(ℓ − 1, d − 1) = (1 + ℓ/(ℓ + d − 2))·M(ℓ, d − 1).
"""

import math
from typing import Any

import numpy as np

from fastntk._arguments import checks, limits
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.spectrum.weights import log_multiset

_MOST_BYTES = 1 << 28  # of all the exact counts together


@jit
def log_monomials(dim: int, degrees: Floats) -> Floats:
    """Return log C(ℓ + dim − 1, ℓ) at real degrees."""
    counts = np.empty(len(degrees))
    for i, degree in enumerate(degrees):
        counts[i] = log_multiset(degree, float(dim))
    return counts


def logs(dim: int, degrees: Floats) -> Floats:
    """Return log m_ℓ at real degrees."""
    ratios = degrees / np.maximum(degrees + dim - 2, 1)  # 0, and not 0/0, at ℓ = 0 on the circle
    return np.log1p(ratios) + log_monomials(dim - 1, degrees)


def _counts_on_sphere(dim: int, degree: int) -> list[int]:
    """Return m_0 … m_degree exactly, unless they would take too much memory."""
    log_counts = logs(dim, np.arange(degree + 1.0))
    if log_counts.sum() / math.log(256) > _MOST_BYTES:
        raise OverflowError(
            f"the counts for dim = {dim} up to degree = {degree} have as many as "
            f"{log_counts[-1] / math.log(10):,.0f} digits each; use log=True"
        )
    counts = [1]
    previous = 1  # M(k − 1, dim − 1)
    for k in range(1, degree + 1):
        monomials = previous * (k + dim - 2) // k
        counts.append(monomials + previous)
        previous = monomials
    return counts


def _exact_array(counts: list[int]) -> Any:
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
    dim = checks.dim(dim)
    degree = checks.degree(degree)
    log = checks.flag("log", log)
    if checks.choice("domain", domain, limits.SPECTRA) == "cube":
        checks.cube(dim, degree)
        counts = [math.comb(dim, k) for k in range(degree + 1)]
        return np.array(list(map(math.log, counts))) if log else _exact_array(counts)
    if log:
        return logs(dim, np.arange(degree + 1.0))
    return _exact_array(_counts_on_sphere(dim, degree))
