"""The eigenvalues or the remainders of a sum, from those of its parts.

Both fall along each parity. So where a part has no more to offer, the sum goes on, if by then
that part has become negligible.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel
from fastntk.spectrum.eigenvalues import DegreeError

_NEGLIGIBLE = 32.0  # a logarithm


def _on_offer(logs_at: Callable[[Floats], Floats], n: Floats, last: float) -> tuple[Floats, Floats]:
    """Return the logarithms up to `last` at most, and bounds on the later ones; else −inf."""
    try:
        found = logs_at(np.append(n[n <= last], [last - 1, last]))
    except DegreeError as error:
        if error.highest < 1:
            raise
        return _on_offer(logs_at, n, min(error.highest, last - 1))
    logs = np.full(len(n), -np.inf)
    logs[n <= last] = found[:-2]
    return logs, np.where(n <= last, -np.inf, found[-2:].max())


def log_total(
    parts: Sequence[Kernel],
    weights: Sequence[float],
    logs_of: Callable[[Kernel, Floats], Floats],
    n: Floats,
) -> Floats:
    """Return log Σ weight·exp(logs_of(part, n))."""
    total, doubt, reason = np.full(len(n), -np.inf), np.full(len(n), -np.inf), ""
    for part, log_weight in zip(parts, np.log(weights), strict=True):
        try:
            logs = logs_of(part, n)
        except DegreeError as error:
            if error.highest < 1:
                raise
            logs, bounds = _on_offer(functools.partial(logs_of, part), n, error.highest)
            doubt, reason = np.maximum(doubt, bounds + log_weight), error.reason
        with np.errstate(under="ignore"):
            total = np.logaddexp(total, logs + log_weight)
    if (unknown := doubt > total - _NEGLIGIBLE).any():
        highest = int(n[unknown].min()) - 1
        complaint = (
            f"the order or degree must be at most {highest}, as a part of the sum ends there"
        )
        raise DegreeError(complaint, reason, highest)
    return total
