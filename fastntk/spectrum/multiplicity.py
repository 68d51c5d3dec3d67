"""How many spherical harmonics each degree has."""

import math
from typing import Any

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.spectrum.weights import log_multiset

_EXACT_BYTES = 1 << 28  # of all the counts together


@jit
def _logs(dim: int, degree: int) -> Floats:
    logs = np.zeros(degree + 1)
    for k in range(1, degree + 1):
        logs[k] = math.log1p(k / (k + dim - 2)) + log_multiset(float(k), dim - 1.0)
    return logs


def multiplicities(dim: int, degree: int, log: bool = False) -> Any:
    """Return the number of spherical harmonics of each degree from 0 to `degree`.

    Parameters
    ----------
    dim : int
        The dimension of the ambient space, from 2 to 1e6.
    degree : int
        The last degree, at most 1e5.
    log : bool
        Return natural logarithms, as float64.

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
    logs = _logs(dim, degree)
    if checks.flag("log", log):
        return logs
    if logs.sum() / math.log(256) > _EXACT_BYTES:
        raise OverflowError(
            f"the counts for dim = {dim} up to degree = {degree} have as many as "
            f"{logs[-1] / math.log(10):,.0f} digits each; use log=True"
        )
    counts, previous = [1], 1  # monomials of degree k − 1 in dim − 1 variables
    for k in range(1, degree + 1):
        monomials = previous * (k + dim - 2) // k
        counts.append(monomials + previous)
        previous = monomials
    return np.array(counts, np.int64 if sum(counts) < 2**63 else object)
