"""A campaign's case: a kernel and what is checked of it, drawn from the seed and its number."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastntk import reference, validation
from fastntk._runtime.version import __version__
from fastntk.campaign import comparisons, curves, fits
from fastntk.campaign.draws import LOG_SAFE, Draws
from fastntk.kernels.base import Kernel
from fastntk.rkhs import compare
from fastntk.validation import Check

_DEEPEST = 32  # digits below K(1), down to which the reference subtracts for a remainder
_KEPT = 13  # digits that it must then have left


def _remainders(kernel: Kernel, last: int, dim: int | None) -> tuple[int, int]:
    """Return how many remainders to check, and how many digits their terms then need."""
    deepest = _DEEPEST if kernel._expansion.source.passes < 100 else _DEEPEST / 4
    try:
        logs = kernel.remainder(np.arange(last + 1), dim, log=True)
    except ValueError:
        return 0, 0
    lost = np.where(np.isfinite(logs), kernel.trace(log=True) - logs, 0) / math.log(10)
    count = int(np.append(lost > deepest, True).argmax())
    return count, _KEPT + math.ceil(lost[:count].max(initial=0))


def _coefficients(kernel: Kernel, draws: Draws) -> Iterator[Check]:
    dense = draws.dense(kernel)
    count, digits = _remainders(kernel, dense, None)
    table = reference.taylor(kernel, dense, max(digits, validation.DIGITS))
    yield validation.check_coefficients(kernel, table, draws.orders(kernel), "auto")
    yield validation.check_coefficients(kernel, table, draws.composed(kernel), "series")
    if count:
        yield validation.check_remainders(kernel, None, table[:count], digits)


def _spectrum(kernel: Kernel, dim: int, degree: int) -> Iterator[Check]:
    count, digits = _remainders(kernel, degree, dim)
    exact = reference.eigenvalues(kernel, dim, degree, max(digits, validation.FEWER_DIGITS))
    yield validation.check_eigenvalues(kernel, dim, exact)
    if count:
        yield validation.check_remainders(kernel, dim, exact[:count], digits)


def _comparison(kernel: Kernel, draws: Draws, dim: int | None) -> list[Check]:
    other, dim = draws.rival(), draws.choice([None, None, dim])
    try:
        found = compare(kernel, other, dim)
    except ValueError:  # as where it cannot be decided
        return []
    return comparisons.check(found)


def run_case(
    seed: int, case: int, families: Sequence[type[Kernel]] | None = None
) -> dict[str, Any]:
    """Check one case, and return its record. An exception is a finding, unless the machine's."""
    draws = Draws(f"{seed}:{case}", families)
    kernel = draws.combination()
    checks: list[Check] = []
    crash, dim = None, 0
    try:
        dim, degree = draws.sphere(kernel)
        checks += _coefficients(kernel, draws)
        if kernel.trace(log=True) < 3 * LOG_SAFE:
            checks += validation.check_gram(kernel, draws.points(kernel))
        if degree is not None:
            checks += _spectrum(kernel, dim, degree)
        checks += _comparison(kernel, draws, None if degree is None else dim)
        corners, degree = draws.cube(kernel)
        if degree is not None:
            checks.append(validation.check_cube(kernel, corners, degree))
        if abs(kernel.trace(log=True)) < LOG_SAFE and draws.random() < 0.5:
            checks += curves.check(kernel, draws)
        if abs(kernel.trace(log=True)) < LOG_SAFE:
            checks += fits.check(kernel, draws)
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        crash = f"{type(error).__name__}: {error}"
    return {
        "version": __version__,
        "seed": seed,
        "case": case,
        "kernel": str(kernel),
        "dim": dim,
        "ok": crash is None and all(check.ok for check in checks),
        "crash": crash,
        "checks": [dataclasses.asdict(check) for check in checks],
    }
