"""A campaign's case: a kernel and what is checked of it, drawn from the seed and its number."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastntk import reference, validation
from fastntk._runtime.version import __version__
from fastntk.campaign import activations, comparisons, curves, fits
from fastntk.campaign.draws import LOG_SAFE, Draws
from fastntk.campaign.families import Random
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks import NTK
from fastntk.rkhs import compare
from fastntk.validation import Check

_DEEPEST = 32  # digits below K(1), down to which the reference subtracts for a remainder
_HARD_ACTIVATIONS = 0.08  # the share of the cases that `activations` draws and checks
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


def _everything(kernel: Kernel, draws: Draws, dim: int, degree: int | None) -> Iterator[Check]:
    yield from _coefficients(kernel, draws)
    log_trace = kernel.trace(log=True)
    if log_trace < 3 * LOG_SAFE:
        yield from validation.check_gram(kernel, draws.points(kernel))
    if degree is not None:
        yield from _spectrum(kernel, dim, degree)
    yield from _comparison(kernel, draws, None if degree is None else dim)
    corners, cube_degree = draws.cube(kernel)
    if cube_degree is not None:
        yield validation.check_cube(kernel, corners, cube_degree)
    if abs(log_trace) < LOG_SAFE:
        if draws.random() < 0.5:
            yield from curves.check(kernel, draws)
        yield from fits.check(kernel, draws)


def run_case(
    seed: int, case: int, families: Sequence[type[Kernel]] | None = None
) -> dict[str, Any]:
    """Check one case, and return its record. An exception is a finding, unless the machine's."""
    draws = Draws(f"{seed}:{case}", families)
    has_networks = families is None or NTK in families
    is_hard = has_networks and Random(f"{seed}:{case}:kind").random() < _HARD_ACTIVATIONS
    kernel = activations.network(draws) if is_hard else draws.combination()
    checks: list[Check] = []
    crash, dim = None, 0
    try:
        if is_hard:
            checks += activations.check(kernel, draws)
        else:
            dim, degree = draws.sphere(kernel)
            checks += _everything(kernel, draws, dim, degree)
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
