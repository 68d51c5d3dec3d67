"""The tables that the command writes. Each checks its arguments at once, and computes when read.

Text can hold a number beyond float64's range, such as 2e-534. A *binary* table, for .npy or
Parquet, cannot, and holds logarithms where that may happen.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import checks, limits
from fastntk._numerics import multiprecision
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.base import Kernel
from fastntk.spectrum.multiplicity import multiplicities
from fastntk.tables.formats import FLOAT_DIGITS, Column, Table

_LOG_LARGEST_EXACT = 30 * math.log(10)  # a multiplicity of more digits is written like a float
# The digits that are written of a number of which only the logarithm is at hand.
_EIGENVALUE_DIGITS = 15
_MULTIPLICITY_DIGITS = 13
_GUARD_DIGITS = 5  # with which a logarithm is taken


def _names(kernels: Sequence[Kernel]) -> list[str]:
    return [str(kernel) for kernel in kernels]


def _headings(kernels: Sequence[Kernel], quantities: Sequence[str]) -> list[str]:
    """Return the headings of several columns for each kernel. A lone kernel goes unnamed."""
    if len(kernels) == 1:
        return list(quantities)
    return [f"{quantity} {kernel}" for kernel in kernels for quantity in quantities]


# Coefficients.


def coefficients(
    kernels: Sequence[Kernel], start: int, order: int, method: str, digits: int | None, log: bool
) -> Table:
    """Return a row for each order from `start` to `order`; with `digits`, as text from mpmath."""
    for kernel in kernels:
        kernel._expansion.check_order("order", order, method)
    checks.whole("start", start, 0, order)
    if digits is not None:
        from fastntk.reference.functions import check_order

        checks.digits(digits)
        for kernel in kernels:
            check_order(kernel, order, "; that is the limit with digits")

    @functools.cache
    def reader(kernel: Kernel) -> Callable[[int, int], Column]:
        """Return a function that gives a kernel's coefficients for a range of orders."""
        if digits is not None:
            return _reader_in_digits(kernel, order, digits, log)
        if method == "auto":  # which needs no whole table in memory
            return kernel._rows(start, order, log)
        table = kernel.taylor(order, method, log)
        return lambda first, stop: table[first:stop]

    def columns(rows: slice) -> list[Column]:
        first = start + rows.start
        stop = start + rows.stop
        return [np.arange(first, stop), *(reader(kernel)(first, stop) for kernel in kernels)]

    metadata = {"kernels": _names(kernels), "method": method, "start": start, "order": order}
    if log:
        metadata["log"] = True
    return Table(
        headings=_coefficient_headings(kernels, log),
        row_count=order - start + 1,
        columns=columns,
        metadata=metadata,
        index_width=len(str(order)),
        digits=digits or FLOAT_DIGITS,
        has_index_in_npy=False,
    )


def _listed(headings: list[str], index: Column, values: list[Column]) -> Table:
    """Return a table whose few rows are all computed."""
    return Table(
        headings=headings,
        row_count=len(index),
        columns=lambda rows: [column[rows] for column in (index, *values)],
        metadata={},
        index_width=max((len(str(entry)) for entry in index), default=0),
    )


def scattered(kernels: Sequence[Kernel], orders: list[int], digits: int | None, log: bool) -> Table:
    """Return a row for each of some orders; with `digits`, as text from mpmath."""

    def column(kernel: Kernel) -> Column:
        if digits is None:
            return kernel.coefficient(orders, log)
        from fastntk import reference

        return _in_digits(functools.partial(reference.coefficient, kernel, orders), digits, log)

    headings = _coefficient_headings(kernels, log)
    return _listed(headings, np.array(orders), [column(kernel) for kernel in kernels])


def proven(kernels: Sequence[Kernel], orders: list[int], digits: int) -> Table:
    """Return a row for each of some orders, with two proven bounds for each kernel."""
    from fastntk.proof import decimals, enclose

    columns: list[Column] = []
    for kernel in kernels:
        pairs = [decimals.outward_decimals(x, digits) for x in enclose(kernel, orders, digits)]
        columns += map(list, zip(*pairs, strict=True))
    return _listed(["n", *_headings(kernels, ["low", "high"])], np.array(orders), columns)


def terms(kernels: Sequence[Kernel], all_series: Sequence[Any], digits: int) -> Table:
    """Return a row for each term of some asymptotic series. A series that ends leaves blanks."""
    count = max(len(series.exponents) for series in all_series)
    columns = []
    for series in all_series:
        for numbers in (series.exponents, series.even, series.odd):
            columns.append(_as_decimals(numbers, digits) + [""] * (count - len(numbers)))
    headings = ["term", *_headings(kernels, ["exponent", "even", "odd"])]
    return _listed(headings, np.arange(count), columns)


def _coefficient_headings(kernels: Sequence[Kernel], log: bool) -> list[str]:
    return ["n", *(f"log {kernel}" if log else str(kernel) for kernel in kernels)]


def _reader_in_digits(
    kernel: Kernel, order: int, digits: int, log: bool
) -> Callable[[int, int], Column]:
    """Return a function that gives the reference's coefficients for a range of orders, as text."""
    from fastntk.reference.functions import reader

    reader_at = functools.cache(functools.partial(reader, kernel, order))  # logarithms may ask more

    def texts(first: int, stop: int) -> Column:
        return _in_digits(lambda working: reader_at(working)(first, stop), digits, log)

    return texts


def _in_digits(compute: Callable[[int], list[Big]], digits: int, log: bool) -> list[str]:
    """Return as text the numbers that `compute` gives to any digits, or their logarithms."""
    return _as_decimals(_logarithms(compute, digits) if log else compute(digits), digits)


def _as_decimals(values: Sequence[Big], digits: int) -> list[str]:
    import mpmath

    return [mpmath.nstr(value, digits, strip_zeros=False) if value else "0.0" for value in values]


def _logarithms(compute: Callable[[int], list[Big]], digits: int) -> list[Big]:
    """Return the logarithms of the numbers that `compute` gives, each right to so many digits.

    The logarithm of 1 + 10^−k has k digits fewer than the number. So the numbers are computed to
    ever more digits, until none lies too near 1.
    """
    from fastntk.reference.tools import context

    working_digits = digits
    values = compute(working_digits)
    while working_digits < limits.REFERENCE_DIGITS:
        too_near = context(working_digits).mpf(10) ** (digits - working_digits - 1)
        if all(abs(value - 1) > too_near for value in values):
            break
        working_digits = min(2 * working_digits, limits.REFERENCE_DIGITS)
        values = compute(working_digits)
    return [context(working_digits + _GUARD_DIGITS).ln(value) for value in values]


# Spectra.


def spectra(
    kernels: Sequence[Kernel],
    dim: int,
    degree: int,
    log_eigenvalues: Callable[[Kernel], Floats],
    is_binary: bool,
    domain: str,
) -> Table:
    """Return degrees, multiplicities, and each kernel's eigenvalues and their shares of K(1).

    `log_eigenvalues` is called for each range of rows, so it should remember its results.
    """
    for kernel in kernels:
        kernel._require("eigenvalues")
    log_counts = multiplicities(dim, degree, log=True, domain=domain)
    last_exact = int(np.flatnonzero(log_counts < _LOG_LARGEST_EXACT)[-1])
    exact_counts = multiplicities(dim, last_exact, domain=domain).tolist()

    def count_as_text(degree: int) -> str:
        if degree <= last_exact:
            return str(exact_counts[degree])
        return multiprecision.text(float(log_counts[degree]), _MULTIPLICITY_DIGITS)

    def columns(rows: slice) -> list[Column]:
        degrees = np.arange(rows.start, rows.stop)
        counts = log_counts[rows] if is_binary else list(map(count_as_text, degrees.tolist()))
        result: list[Column] = [degrees, counts]
        for kernel in kernels:
            logs = log_eigenvalues(kernel)[rows]
            log_shares = logs + log_counts[rows] - kernel.trace(log=True)
            if is_binary:
                result += [logs, np.exp(log_shares)]
            else:
                result += [_exp_as_text(logs), _exp_as_text(log_shares)]
        return result

    prefix = "log_" if is_binary else ""
    kernel_headings = _headings(kernels, [f"{prefix}eigenvalue", "share"])
    metadata = {"kernels": _names(kernels), "method": "auto", "dim": dim}
    if domain != "sphere":
        metadata["domain"] = domain
    return Table(
        headings=["degree", f"{prefix}multiplicity", *kernel_headings],
        row_count=degree + 1,
        columns=columns,
        metadata=metadata,
        index_width=len(str(degree)),
    )


def _exp_as_text(logs: Floats) -> list[str]:
    """Return the numbers with these logarithms as text, also those beyond float64's range."""
    texts = []
    for log in logs.tolist():
        value = multiprecision.exp(log)  # a float if that can hold it
        if isinstance(value, float):
            texts.append(repr(value))
        else:
            texts.append(multiprecision.text(log, _EIGENVALUE_DIGITS))
    return texts


# Learning curves and training curves.


class Index(NamedTuple):
    """The first column of a curve's table: its sample sizes, its times or its steps."""

    heading: str
    values: Any  # an array


def curves(
    kernels: Sequence[Kernel],
    index: Index,
    fields: Sequence[str],
    curve_of: Callable[[Kernel], Any],
    task: dict[str, Any],
) -> Table:
    """Return some fields of each kernel's curve, with the `task` as metadata.

    `curve_of` is called for each range of rows, so it should remember its results.
    """

    def columns(rows: slice) -> list[Column]:
        values = [getattr(curve_of(kernel), field) for kernel in kernels for field in fields]
        return [column[rows] for column in (index.values, *values)]

    return Table(
        headings=[index.heading, *_headings(kernels, fields)],
        row_count=len(index.values),
        columns=columns,
        metadata={"kernels": _names(kernels), "method": "auto", **task},
        index_width=max(len(str(value)) for value in index.values.tolist()),
        has_whole_index=np.issubdtype(index.values.dtype, np.integer),
    )
