"""The eigenvalues or the remainders of a sum of kernels, from those of its parts.

A part with a table and no tail has them only up to some degree. But both fall along each parity, so
its last two values bound all its later ones. The sum goes on past that degree wherever this bound
is negligible beside the other parts.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel
from fastntk.spectrum.eigenvalues import DegreeError

_LOG_NEGLIGIBLE = -32.0  # of a part's share of the sum; that is about 1e-14


class _Partial(NamedTuple):
    """A part's values, as far as it has them. Each array is −inf where the other has a value."""

    logs: Floats
    log_bounds: Floats


def _as_far_as_known(logs_at: Callable[[Floats], Floats], n: Floats, end: DegreeError) -> _Partial:
    """Return the values up to the highest degree that a refusal names, and bounds past it."""
    last = end.highest
    while True:
        is_known = n <= last
        try:
            known = logs_at(np.append(n[is_known], [last - 1, last]))
            break
        except DegreeError as error:
            if error.highest < 1:
                raise
            last = min(error.highest, last - 1)
    logs = np.full(len(n), -np.inf)
    logs[is_known] = known[:-2]
    return _Partial(logs, log_bounds=np.where(is_known, -np.inf, known[-2:].max()))


def log_total(
    parts: Sequence[Kernel],
    weights: Sequence[float],
    logs_of: Callable[[Kernel, Floats], Floats],
    n: Floats,
) -> Floats:
    """Return log Σ weight·exp(logs_of(part, n)), at some orders or degrees n."""
    total = np.full(len(n), -np.inf)
    left_out = np.full(len(n), -np.inf)  # bounds the logarithm of each term that is not known
    reason = ""
    for part, log_weight in zip(parts, np.log(weights), strict=True):
        try:
            logs = logs_of(part, n)
        except DegreeError as error:
            if error.highest < 1:
                raise
            logs, log_bounds = _as_far_as_known(functools.partial(logs_of, part), n, error)
            left_out = np.maximum(left_out, log_bounds + log_weight)
            reason = error.reason
        with np.errstate(under="ignore"):
            total = np.logaddexp(total, logs + log_weight)
    is_unknown = left_out > total + _LOG_NEGLIGIBLE
    if is_unknown.any():
        highest = int(n[is_unknown].min()) - 1
        complaint = (
            f"the order or degree must be at most {highest}, as a part of the sum ends there"
        )
        raise DegreeError(complaint, reason, highest)
    return total
