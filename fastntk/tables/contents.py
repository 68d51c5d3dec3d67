"""The tables that the command writes. Each checks its arguments at once, and computes when read."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fastntk._arguments import checks, limits
from fastntk._numerics import multiprecision
from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel
from fastntk.spectrum.multiplicity import multiplicities
from fastntk.tables.formats import FLOAT_DIGITS, Table

_EXACT_BELOW = 30 * math.log(10)  # a multiplicity of more digits is written like a float


def _names(kernels: Sequence[Kernel]) -> list[str]:
    return [str(kernel) for kernel in kernels]


def _heading(kernels: Sequence[Kernel], log: bool) -> list[str]:
    return ["n", *(f"log {name}" if log else name for name in _names(kernels))]


def _for_each(names: list[str], parts: Sequence[str]) -> list[str]:
    """Return the headings of several columns for each kernel; a lone kernel goes unnamed."""
    return [f"{part} {name}" if len(names) > 1 else part for name in names for part in parts]


def _in_digits(compute: Callable[[int], list[Any]], digits: int, log: bool) -> list[str]:
    """Return as text the numbers that `compute` gives to any digits, or their logarithms."""
    import mpmath

    from fastntk.reference.tools import context

    values, known = compute(digits), digits
    if log:  # that of a value near 1 has fewer digits than the value
        while known < limits.REFERENCE_DIGITS and any(
            abs(x - 1) <= context(30).mpf(10) ** (digits - known - 1) for x in values
        ):
            known = min(2 * known, limits.REFERENCE_DIGITS)
            values = compute(known)
        values = [context(known + 5).ln(x) for x in values]
    return [mpmath.nstr(value, digits, strip_zeros=False) if value else "0.0" for value in values]


def coefficients(
    kernels: Sequence[Kernel], start: int, order: int, method: str, digits: int | None, log: bool
) -> Table:
    """Return the rows start … order; with `digits`, as text from mpmath."""
    for kernel in kernels:
        kernel._expansion.check_order("order", order, method)
    checks.whole("start", start, 0, order)
    if digits is not None:
        checks.digits(digits)
        checks.whole(
            "order", order, 0, limits.REFERENCE_ORDER, past="; that is the limit with digits"
        )

    @functools.cache
    def source(kernel: Kernel) -> Callable[[int, int], Any]:
        if digits is None and method == "auto":
            return kernel._rows(start, order, log)
        if digits is None:
            whole: Any = kernel.taylor(order, method, log)
        else:
            from fastntk import reference

            whole = _in_digits(functools.partial(reference.taylor, kernel, order), digits, log)
        return lambda first, stop: whole[first:stop]

    def rows(first: int, stop: int) -> list[Any]:
        first, stop = start + first, start + stop
        return [np.arange(first, stop), *(source(kernel)(first, stop) for kernel in kernels)]

    about = {"kernels": _names(kernels), "method": method, "start": start, "order": order}
    if log:
        about["log"] = True
    count, widths = order - start + 1, (len(str(order)), (digits or FLOAT_DIGITS) + 6)
    return Table(_heading(kernels, log), count, rows, about, *widths, npy_index=False)


def scattered(kernel: Kernel, orders: list[int], digits: int | None, log: bool) -> Table:
    """Return a row for each of the orders; with `digits`, as text from mpmath."""
    if digits is None:
        values = kernel.coefficient(orders, log)
    else:
        from fastntk import reference

        values = _in_digits(functools.partial(reference.coefficient, kernel, orders), digits, log)
    columns, width = [np.array(orders), values], len(str(max(orders)))
    return Table(
        _heading([kernel], log), len(orders), lambda i, j: [c[i:j] for c in columns], {}, width
    )


def _from_logs(logs: Floats) -> list[str]:
    values = ((log, multiprecision.exp(log)) for log in logs.tolist())
    return [repr(x) if isinstance(x, float) else multiprecision.text(log, 15) for log, x in values]


def spectra(
    kernels: Sequence[Kernel],
    dim: int,
    degree: int,
    eigenvalues: Callable[[Kernel], Floats],
    binary: bool,
    domain: str,
) -> Table:
    """Return degrees, multiplicities, and each kernel's eigenvalues and their shares of K(1).

    `eigenvalues` gives logarithms. A binary table keeps those, and those of the multiplicities.
    """
    for kernel in kernels:
        kernel._require("eigenvalues")
    log_counts = multiplicities(dim, degree, log=True, domain=domain)
    last_exact = int(np.flatnonzero(log_counts < _EXACT_BELOW)[-1])
    exact = multiplicities(dim, last_exact, domain=domain).tolist()

    def rows(first: int, stop: int) -> list[Any]:
        counts: Any = log_counts[first:stop]
        if not binary:
            inexact = log_counts[max(first, len(exact)) : stop].tolist()
            counts = [
                *map(str, exact[first:stop]),
                *(multiprecision.text(log, 13) for log in inexact),
            ]
        columns = [np.arange(first, stop), counts]
        for kernel in kernels:
            logs = eigenvalues(kernel)[first:stop]
            shares = logs + log_counts[first:stop] - kernel.trace(log=True)
            columns += [logs, np.exp(shares)] if binary else [_from_logs(logs), _from_logs(shares)]
        return columns

    prefix, names = "log_" if binary else "", _names(kernels)
    heading = _for_each(names, (f"{prefix}eigenvalue", "share"))
    about = {"kernels": names, "method": "auto", "dim": dim}
    if domain != "sphere":
        about["domain"] = domain
    return Table(
        ["degree", f"{prefix}multiplicity", *heading], degree + 1, rows, about, len(str(degree))
    )


def curves(
    kernels: Sequence[Kernel],
    places: tuple[str, Any],
    parts: Sequence[str],
    curve: Callable[[Kernel], Any],
    task: dict[str, Any],
) -> Table:
    """Return a named column of sample sizes or times, and some parts of each kernel's curve."""
    (name, values), names = places, _names(kernels)

    def rows(first: int, stop: int) -> list[Any]:
        columns = [getattr(curve(kernel), part) for kernel in kernels for part in parts]
        return [column[first:stop] for column in (values, *columns)]

    heading, width = [name, *_for_each(names, parts)], max(len(str(x)) for x in values.tolist())
    return Table(heading, len(values), rows, {"kernels": names, "method": "auto", **task}, width)
