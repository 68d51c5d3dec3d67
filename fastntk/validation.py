"""The fast paths, held against the mpmath reference and the documented bounds."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastntk import reference
from fastntk._arguments import checks, limits
from fastntk._numerics.beyond import precise
from fastntk._runtime.types import Big, Floats
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.spectrum import degrees

DEGREE = 30  # the last one checked, unless another is asked for
_DIGITS = 18
_DENSE = 1023  # every order up to here is checked
_SPREAD = 12  # pairs of an even and an odd order beyond that
_TINY = 2.0**-1022  # a float below this has fewer digits, so errors there count against this
_LOG_LARGEST = 709.0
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
        place = {"eigenvalues": "degree", "Gram entries": "entry"}.get(self.kind, "n =")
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


def _summarise(kind: str, errors: Sequence[Big], bounds: Any, places: Sequence[Any]) -> Check:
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


def check_coefficients(kernel: Kernel, dense: int, far: list[int], method: str) -> Check:
    """Check the orders up to `dense` and those in `far`; beyond float64, by their logarithms."""
    orders, big = [*range(dense + 1), *far], precise()
    exact = reference.taylor(kernel, dense, _DIGITS) + reference.coefficient(kernel, far, _DIGITS)
    bounds = np.array([kernel.expansion.source.bound(n, method) for n in orders])
    errors: list[Big] = [0.0] * len(orders)
    if fits := kernel.log_trace() < _LOG_LARGEST:
        values = _looked_up(kernel, dense, far, method, log=False).tolist()
        errors = [
            (big.mpf(value) - true) / max(true, _TINY) if true else value and math.inf
            for value, true in zip(values, exact, strict=True)
        ]
    if outside := [i for i, true in enumerate(exact) if not fits or 0 < true < _TINY]:
        logs = _looked_up(kernel, dense, far, method, log=True)[outside]
        found = _log_errors(logs, [exact[i] for i in outside], bounds[outside])
        for i, error, bound in zip(outside, *found, strict=True):
            if not abs(error) / bound <= abs(errors[i]) / bounds[i]:
                errors[i], bounds[i] = error, bound
    kind = "composed coefficients" if method == "series" else "coefficients"
    return _summarise(kind, errors, bounds, orders)


def check_eigenvalues(kernel: Kernel, dim: int, degree: int) -> Check:
    logs = kernel.eigenvalues(dim, degree, log=True)
    exact = reference.eigenvalues(kernel, dim, degree, _DIGITS - 3)
    errors, bounds = _log_errors(logs, exact, degrees.bound(dim, degree))
    return _summarise("eigenvalues", errors, bounds, range(degree + 1))


def check_gram(kernel: Kernel, points: Floats) -> Check:
    """Check `gram(X)` and `gram(X, Y)` for a Y equal to X."""
    exact, big = reference.gram(kernel, points, _DIGITS), precise()
    sizes = [big.sqrt(big.convert(row[i])) for i, row in enumerate(exact)]
    entries = [
        entry
        for matrix in (kernel.gram(points), kernel.gram(points, points.copy()))
        for entry in np.ndenumerate(matrix)
    ]
    errors = [(big.mpf(x) - exact[i][j]) / max(sizes[i] * sizes[j], _TINY) for (i, j), x in entries]
    return _summarise("Gram entries", errors, 1e-12, [list(place) for place, _ in entries])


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
    spread = np.geomspace(_DENSE, max(order, _DENSE), _SPREAD + 1)[1:-1].astype(np.int64).tolist()
    seam = min(kernel.expansion.source.seam, order)
    far = sorted({n - k for n in [*spread, seam, order] for k in (0, 1) if n - k > _DENSE})
    found = [check_coefficients(kernel, min(order, _DENSE), far, method)]
    if dim is not None:
        found.append(check_eigenvalues(kernel, int(dim), int(degree)))
    return Report(kernel, tuple(found))


def check_request(kernel: Kernel, order: int, method: str, dim: int | None, degree: int) -> int:
    """Refuse bad arguments of `validate` before any work; return the order."""
    check_kernel("kernel", kernel)
    if dim is not None:
        checks.dim(dim)
        checks.whole("degree", degree, 0, limits.REFERENCE_DEGREE)
        kernel.require("eigenvalues")
    return kernel.expansion.check_order(
        "order", order, checks.choice("method", method, limits.METHODS)
    )
