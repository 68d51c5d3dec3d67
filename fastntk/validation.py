"""The fast paths, held against the mpmath reference and the documented bounds."""

import importlib
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastntk import reference
from fastntk._arguments import checks, limits
from fastntk._numerics.multiprecision import precise
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.kernels.family import LOG_LARGEST
from fastntk.reference.functions import remainders_after
from fastntk.reference.tools import context
from fastntk.spectrum import interpolation, remainders

DEGREE = 30  # the last one checked, unless another is asked for
DIGITS = 18  # of the reference's coefficients
FEWER_DIGITS = 15  # of its eigenvalues and Gram entries
_DENSE = 1023  # every order up to here is checked
_SPREAD = 12  # pairs of an even and an odd order beyond that
_TINY = 2.0**-1022  # a float below this has fewer digits, so errors there count against this
_PLACES = {
    "eigenvalues": "degree",
    "traces": "degree",
    "Gram": "entry",
    "constants": "the constant",
    "training": "time",
    "predictions": "time and row",
    "leave-one-out": "ridge",
}
_HOPELESS = 1e300  # stands for an infinite error, which JSON cannot hold


@dataclass(frozen=True)
class Check:
    """The value, of `count` values of one kind, that came closest to its bound or broke it most."""

    kind: str
    count: int
    error: float
    bound: float
    where: Any

    @property
    def ok(self) -> bool:
        return self.error <= self.bound

    def __str__(self) -> str:
        place = next((name for word, name in _PLACES.items() if word in self.kind), "n =")
        return (
            f"{self.count:,} {self.kind}, worst error {self.error:.2g} at {place} {self.where} "
            f"(bound {self.bound:.2g})"
        )


def worst(found: Iterable[Check]) -> Check:
    return max(found, key=lambda check: check.error / check.bound)


@dataclass(frozen=True)
class Report:
    """What `validate` found. `error`, `where` and `bound` are those of the worst check."""

    kernel: Kernel
    checks: tuple[Check, ...]

    ok = property(lambda self: all(check.ok for check in self.checks))
    count = property(lambda self: sum(check.count for check in self.checks))
    error = property(lambda self: worst(self.checks).error)
    where = property(lambda self: worst(self.checks).where)
    bound = property(lambda self: worst(self.checks).bound)

    def __bool__(self) -> bool:
        return bool(self.ok)

    def __str__(self) -> str:
        verdict = "ok" if self.ok else "FAILED"
        return f"{self.kernel}: {verdict}; checked " + "; ".join(map(str, self.checks))


def summarise(kind: str, errors: Sequence[Big], bounds: Any, places: Sequence[Any]) -> Check:
    sizes = np.fmin([float(abs(error)) for error in errors], _HOPELESS)  # NaN fails too
    bounds = np.broadcast_to(bounds, sizes.shape)
    i = int((np.minimum(sizes, 1e200) / bounds).argmax())
    return Check(kind, len(sizes), float(sizes[i]), float(bounds[i]), places[i])


def _log_errors(logs: Floats, exact: Sequence[Big], bounds: Any) -> tuple[list[Big], Floats]:
    """Return the errors of logarithms, and their bounds, which are at least four spacings."""
    big = precise()
    true = [big.ln(big.convert(x)) for x in exact]
    errors = [0 if x == log else x - log for log, x in zip(logs.tolist(), true, strict=True)]
    spacings = np.array([math.ulp(float(x)) if big.isfinite(x) else 0 for x in true])
    return errors, np.maximum(bounds, 4 * spacings)


def _looked_up(kernel: Kernel, dense: int, far: list[int], method: str, log: bool) -> Floats:
    orders = [*range(dense + 1), *far]
    if max(orders) <= limits.ORDER_BY_SERIES:
        return kernel.taylor(max(orders), method, log)[orders]
    # `coefficient` gives the bits that a table would hold.
    return np.append(kernel.taylor(dense, method, log), kernel.coefficient(far, log))


def _neighbours(orders: list[int], exact: list[Big]) -> list[Big]:
    """Return the largest known coefficient within a swing, about √n orders, of each."""
    places, sizes = np.array(orders), np.array(exact, object)
    return [sizes[abs(places - n) <= 2 + math.sqrt(n)].max() for n in orders]


def check_coefficients(kernel: Kernel, table: list[Big], far: list[int], method: str) -> Check:
    """Check the orders in a reference `table` and those in `far`; beyond float64, by logarithms."""
    dense, big = len(table) - 1, precise()
    orders, exact = [*range(dense + 1), *far], table + reference.coefficient(kernel, far, DIGITS)
    bounds = np.array([kernel._expansion.source.bound(n, method) for n in orders])
    errors: list[Big] = [0.0] * len(orders)
    if fits := kernel.trace(log=True) < LOG_LARGEST:
        values = _looked_up(kernel, dense, far, method, log=False).tolist()
        sizes = _neighbours(orders, exact) if kernel._expansion.source.swings else exact
        errors = [
            (big.mpf(value) - true) / max(size, _TINY) if true else value and math.inf
            for value, true, size in zip(values, exact, sizes, strict=True)
        ]
    if outside := [i for i, true in enumerate(exact) if not fits or 0 < true < _TINY]:
        logs = _looked_up(kernel, dense, far, method, log=True)[outside]
        found = _log_errors(logs, [exact[i] for i in outside], bounds[outside])
        for i, error, bound in zip(outside, *found, strict=True):
            if not abs(error) / bound <= abs(errors[i]) / bounds[i]:
                errors[i], bounds[i] = error, bound
    kind = "composed coefficients" if method == "series" else "coefficients"
    return summarise(kind, errors, bounds, orders)


def check_eigenvalues(kernel: Kernel, dim: int, exact: list[Big]) -> Check:
    logs = kernel.eigenvalues(dim, len(exact) - 1, log=True)
    errors, bounds = _log_errors(logs, exact, interpolation.bound(dim, len(exact) - 1))
    return summarise("eigenvalues", errors, bounds, range(len(exact)))


def check_cube(kernel: Kernel, dim: int, degree: int) -> Check:
    exact = reference.eigenvalues(kernel, dim, degree, FEWER_DIGITS, domain="cube")
    errors, bounds = _log_errors(kernel.eigenvalues(dim, degree, True, domain="cube"), exact, 1e-11)
    return summarise("eigenvalues on the cube", errors, bounds, range(degree + 1))


def check_remainders(kernel: Kernel, dim: int | None, terms: list[Big], digits: int) -> Check:
    """Check those after each of the reference's `terms`, which have so many digits."""
    top = reference.gram(kernel, [[1]], digits)[0][0]
    exact = remainders_after(context(digits + 5), top, terms, dim)
    logs = kernel.remainder(np.arange(len(terms)), dim, log=True)
    errors, bounds = _log_errors(logs, [abs(x) for x in exact], remainders.bound(dim))
    for i in np.flatnonzero(logs == -np.inf):  # a subtraction cannot give an exact zero
        errors[i], bounds[i] = exact[i] / top * 10 ** (digits - 11), remainders.bound(dim)
    return summarise("traces" if dim else "remainders", errors, bounds, range(len(terms)))


def _gram_check(kind: str, matrices: list[Any], exact: list[list[Big]]) -> Check:
    big, number = precise(), np.finfo(matrices[0].dtype)
    sizes = [big.sqrt(big.convert(row[i])) for i, row in enumerate(exact)]
    entries = [entry for matrix in matrices for entry in np.ndenumerate(matrix)]
    errors = [
        (big.mpf(float(x)) - exact[i][j]) / max(sizes[i] * sizes[j], float(number.tiny))
        for (i, j), x in entries
    ]
    bound = 1e-12 + (2.0**-24 if number.bits == 32 else 0)
    return summarise(kind, errors, bound, [list(place) for place, _ in entries])


def _holds(kind: Any, exact: list[list[Big]]) -> bool:
    """Say whether a matrix's diagonal lies within a type's range; `gram` refuses any other."""
    least, most = 2 * float(np.finfo(kind).smallest_normal), float(np.finfo(kind).max) / 2
    return all(least < row[i] < most for i, row in enumerate(exact) if row[i])


def check_gram(kernel: Kernel, points: Any) -> list[Check]:
    """Check `gram(X)`, and `gram(X, Y)` for an equal Y; also in float32, and sparse."""
    exact = reference.gram(kernel, points, FEWER_DIGITS)
    if not _holds(np.float64, exact):
        return []
    matrices = {"Gram entries": [kernel.gram(points), kernel.gram(points, points.copy())]}
    if _holds(np.float32, exact):
        matrices["float32 Gram entries"] = [kernel.gram(points, dtype=np.float32)]
    rows = importlib.import_module("scipy.sparse").csr_array(points)
    matrices["sparse Gram entries"] = [kernel.gram(rows), kernel.gram(rows, points)]
    return [_gram_check(kind, found, exact) for kind, found in matrices.items()]


def validate(
    kernel: Kernel, order: int, method: str = "auto", dim: int | None = None, degree: int = DEGREE
) -> Report:
    """Check a table of coefficients against mpmath, and with `dim` the eigenvalues too.

    Every order up to 1,023 is checked, which takes in both sides of the usual seam. So are
    pairs of an even and an odd order, spread geometrically from there to `order`.

    Parameters
    ----------
    kernel : Kernel
    order : int
        At most 1e15, or the limit of `method="series"`.
    method : {"auto", "series"}
    dim, degree : int, optional
        Also check λ_0 … λ_degree on the sphere of R^dim, for a degree up to 1,000.

    Examples
    --------
    >>> report = fastntk.validate(fastntk.NTK(depth=2), 100)
    >>> report.ok, report.count, report.bound
    (True, 101, 1e-13)
    """
    order = check_request(kernel, order, method, dim, degree)
    given = kernel
    kernel = given._in_floats()  # the bounds hold for the floats nearest to exact parameters
    spread = np.geomspace(_DENSE, max(order, _DENSE), _SPREAD + 1)[1:-1].astype(np.int64).tolist()
    seam = min(kernel._expansion.source.seam, order)
    far = sorted({n - k for n in [*spread, seam, order] for k in (0, 1) if n - k > _DENSE})
    table = reference.taylor(kernel, min(order, _DENSE), DIGITS)
    found = [check_coefficients(kernel, table, far, method)]
    if dim is not None:
        exact = reference.eigenvalues(kernel, dim, degree, FEWER_DIGITS)
        found.append(check_eigenvalues(kernel, int(dim), exact))
    return Report(given, tuple(found))


def check_request(kernel: Kernel, order: int, method: str, dim: int | None, degree: int) -> int:
    """Refuse bad arguments of `validate` before any work; return the order."""
    check_kernel("kernel", kernel)
    if dim is not None:
        checks.dim(dim)
        checks.whole("degree", degree, 0, limits.REFERENCE_DEGREE)
        kernel._require("eigenvalues")
    return kernel._expansion.check_order(
        "order", order, checks.choice("method", method, limits.METHODS)
    )
