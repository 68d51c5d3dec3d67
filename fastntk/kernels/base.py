"""What every kernel offers. These methods check their arguments and hand on to an engine."""

import functools
import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any, Never, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastntk._arguments import checks, limits
from fastntk._runtime.types import Floats
from fastntk.gram import lazy, matrix, rows
from fastntk.gram.direction import Direction
from fastntk.kernels.family import Family
from fastntk.spectrum import asymptotics
from fastntk.spectrum.asymptotics import Asymptotics

_ROUNDING = 1e-12  # how far past ±1 a float64 cosine may have been pushed
_SERIES_BYTES = 160  # of working memory for each order, at most
_LONG_TABLE = "use coefficient(n) for single orders, or the command `fastntk table` for a file"
_SINGLE = (int, float, np.integer)
_LARGEST = {np.dtype(np.float64): 1e308, np.dtype(np.float32): 3.4e38}
_SMALLEST = {np.dtype(np.float64): 2.0**-1022, np.dtype(np.float32): 2.0**-126}  # with all digits

Number = float | Fraction | Decimal


def _algebra() -> Any:
    from fastntk.kernels import operations

    return operations


class Kernel(Family):
    """A kernel that depends, on the unit sphere, only on the cosine u = x·y; a frozen value.

    Kernels add and multiply, also with positive numbers, and have whole powers. Any real
    parameter may be a `Fraction`, a `Decimal` or an `mpf`, which `fastntk.reference` takes exactly.

    Examples
    --------
    >>> 2 * fastntk.NNGP(1) ** 3 + 1
    2.0 * NNGP(depth=1) ** 3 + 1.0
    """

    __array_ufunc__ = None  # so that a NumPy number leaves the product to the kernel

    def __add__(self, other: "Kernel | Number") -> "Kernel":
        return cast(Kernel, _algebra().add(self, other))

    def __radd__(self, other: Number) -> "Kernel":
        return cast(Kernel, _algebra().add(other, self))

    def __mul__(self, other: "Kernel | Number") -> "Kernel":
        return cast(Kernel, _algebra().multiply(self, other))

    __rmul__ = __mul__

    def __truediv__(self, other: Number) -> "Kernel":
        return cast(Kernel, _algebra().divide(self, other))

    def __pow__(self, power: int) -> "Kernel":
        return cast(Kernel, _algebra().power(self, power))

    def __sub__(self, other: object = None) -> Never:
        raise ValueError(
            "a difference or a negative multiple of kernels need not be positive definite, so only "
            "sums and positive multiples are allowed"
        )

    __rsub__ = __neg__ = __sub__

    def trace(self, log: bool = False) -> float:
        """Return K(1), which is the sum of the coefficients, and of the eigenvalues in any dim.

        Examples
        --------
        >>> fastntk.NTK(depth=4).trace(), round(fastntk.NNGP(2000, weight_var=4).trace(log=True), 6)
        (5.0, 1386.294361)
        """
        if checks.flag("log", log):
            return self._log_trace()
        return float(self._in_range(self._trace().value(), "the values"))

    def normalized(self) -> "Kernel":
        """Return K(x, y)/√(K(x, x) K(y, y)), which is 0 wherever K(x, x) is.

        Examples
        --------
        >>> fastntk.NTK(depth=1).normalized().gram([[1, 0], [0, 2]]).round(6)
        array([[1.      , 0.159155],
               [0.159155, 1.      ]])
        """
        return cast(Kernel, _algebra().normalize(self))

    def _in_range(self, values: Floats, what: str) -> Floats:
        """Return values, unless they have overflowed."""
        if values.size and values.max() == math.inf:
            raise ValueError(
                f"{what} of {self} overflow float64; use log=True, or {self._overflow_remedy}"
            )
        return values

    def _from_logs(self, logs: Floats, what: str) -> Floats:
        with np.errstate(under="ignore", over="ignore"):
            return self._in_range(np.exp(logs), what)

    def __call__(self, u: ArrayLike, *_: Never, **__: Never) -> Any:
        """Return K(u). Its error is a share of K(1), which docs/accuracy.md gives.

        Parameters
        ----------
        u : float or array_like
            Cosines in [−1, 1]. One that rounding has pushed just outside counts as ±1.

        Examples
        --------
        >>> fastntk.NTK(depth=4, beta=1)(1.0)
        10.0
        """
        if _ or __:
            raise TypeError(
                "a kernel is called on cosines u alone; for points use .gram(X, Y), "
                "and in scikit-learn the classes of fastntk.sklearn"
            )
        given = checks.numeric("u", u)
        slack = max(
            _ROUNDING, 8 * float(np.finfo(given.dtype).eps if given.dtype.kind == "f" else 0)
        )
        cosines = given.astype(np.float64).ravel()
        if not (valid := abs(cosines) <= 1 + slack).all():
            checks.real("u", cosines[~valid][0], -1, 1)
        values = self._values(np.clip(cosines, -1, 1)).reshape(given.shape)
        return values if values.ndim else float(values)

    def taylor(self, order: int, method: str = "auto", log: bool = False) -> Floats:
        """Return the Maclaurin coefficients a_0 … a_order.

        Parameters
        ----------
        order : int
            At most 1e9. By "series", at most 1e7 for a network, and 1e6 for other kernels.
        method : {"auto", "series"}
            "auto" composes the first orders and takes the rest from contour integrals. "series"
            composes all the way. docs/accuracy.md has their bounds for each family.
        log : bool
            Return natural logarithms, which also hold coefficients beyond float64's range.

        Examples
        --------
        >>> fastntk.NNGP(depth=1).taylor(4).round(6)
        array([0.31831 , 0.5     , 0.159155, 0.      , 0.013263])
        """
        method, log = checks.choice("method", method, limits.METHODS), checks.flag("log", log)
        if method == "series":
            source = self._expansion.source
            order = self._expansion.check_order("order", order, method)
            checks.memory(_SERIES_BYTES * order, "a series of this order", "use the method auto")
            kept = not self._expansion.has_tail  # then the table is the series
            series = self._expansion.head(order + 1)[: order + 1] if kept else source.series(order)
            values = series.log() if log else series.value()
            return self._in_range(values, "the coefficients") if source.may_overflow else values
        order = checks.whole("order", order, 0, limits.ORDER_IN_MEMORY, past=f"; {_LONG_TABLE}")
        checks.memory(8 * order, "a table of this order", _LONG_TABLE)
        return self._rows(0, order, log)(0, order + 1)

    def _rows(self, start: int, order: int, log: bool = False) -> Callable[[int, int], Floats]:
        """Return `rows(first, stop)`, which gives any run of a_start … a_order, for streaming."""
        expansion = self._expansion
        run = expansion.table(start, expansion.check_order("order", order), log)
        if log or not expansion.source.may_overflow:
            return run
        return lambda first, stop: self._in_range(run(first, stop), "the coefficients")

    def coefficient(self, n: ArrayLike, log: bool = False) -> Any:
        """Return a_n, with the same bits as `taylor` gives.

        Past the seam its cost does not grow with n. A kernel with no tail computes its table to n.

        Parameters
        ----------
        n : int or array_like
            Orders from 0 to 1e15, or to the end of a table that has no tail.
        log : bool
            Return natural logarithms, which also hold coefficients beyond float64's range.

        Examples
        --------
        >>> print(f"{fastntk.NTK(depth=4, beta=1).coefficient(10**15):.12e}")
        8.031380259109e-23
        >>> round(fastntk.ExpPower(gamma=2).coefficient(1000, log=True), 9)
        -5220.980997928
        """
        expansion, log = self._expansion, checks.flag("log", log)
        if isinstance(n, _SINGLE):
            value = expansion.one(expansion.check_order("n", n), log)
            if value < math.inf:
                return value
        orders = checks.wholes("n", n, limits.ORDER)
        expansion.check_order("n", orders.max(initial=0))
        values = self._in_range(expansion.at(orders.ravel(), log), "the coefficients")
        return values.reshape(orders.shape) if orders.ndim else float(values[0])

    def remainder(self, n: ArrayLike, dim: int | None = None, log: bool = False) -> Any:
        """Return Σ a_j over the orders j > n, or with `dim`, Σ m_ℓ λ_ℓ over the degrees ℓ > n.

        Each is right to a relative 1e-10, or 1e-9 with `dim`, however small a part of K(1) it is.

        Parameters
        ----------
        n : int or array_like
            Orders from 0 to 1e15, or degrees from 0 to 1e5.
        dim : int, optional
            The dimension of the ambient space, from 2 to 1e6.
        log : bool
            Return natural logarithms, which also hold remainders beyond float64's range.

        Examples
        --------
        >>> k = fastntk.NTK(depth=4, beta=1)
        >>> print(f"{k.remainder(100):.9f}, {k.remainder(1000, dim=784):.9f}")
        0.508241669, 0.106413797
        """
        dim, log = dim if dim is None else checks.dim(dim), checks.flag("log", log)
        places = checks.wholes("n", n, limits.ORDER if dim is None else limits.DEGREE)
        self._require("remainders")
        logs = self._log_remainders(places.ravel(), dim) if places.size else places
        values = logs if log else self._from_logs(logs, "the remainders")
        return values.reshape(places.shape) if places.ndim else float(values[0])

    def asymptotics(self, dim: int | None = None) -> Asymptotics:
        """Return the law that the coefficients approach, or with `dim`, the eigenvalues.

        Parameters
        ----------
        dim : int, optional
            The dimension of the ambient space, from 2 to 1e6.

        Raises
        ------
        ValueError
            For a kernel that has no law of this form, such as a polynomial or a Gaussian.

        Examples
        --------
        >>> law = fastntk.Laplace().asymptotics()
        >>> law.exponent, round(law.even, 6), round(law.odd, 6), law.radius
        (-1.5, 0.398942, 0.398942, 1.0)
        >>> law = fastntk.Laplace().asymptotics(dim=3)
        >>> law.exponent, round(law.even, 6)
        (-3.0, 0.5)
        """
        dim = dim if dim is None else checks.dim(dim)
        return asymptotics.from_laws(str(self), self._expansion.laws, dim)

    def eigenvalues(
        self, dim: int, degree: int, log: bool = False, *, domain: str = "sphere"
    ) -> Floats:
        """Return the Mercer eigenvalues λ_0 … λ_degree under the uniform probability measure.

        Parameters
        ----------
        dim : int
            The dimension of the ambient space, from 2 (the circle) to 1e6.
        degree : int
            The last degree, at most 1e5.
        log : bool
            Return natural logarithms, which also hold eigenvalues below float64's range.
        domain : {"sphere", "cube"}
            The cube is {±1/√dim}^dim, for a dim up to 1,000 and a degree up to dim.

        Examples
        --------
        >>> fastntk.NTK(depth=1).eigenvalues(dim=3, degree=3).round(6)
        array([0.5     , 0.333333, 0.078125, 0.      ])
        """
        dim, degree, log = checks.dim(dim), checks.degree(degree), checks.flag("log", log)
        self._require("eigenvalues")
        if checks.choice("domain", domain, limits.SPECTRA) == "cube":
            checks.cube(dim, degree)
            logs = self._log_on_cube(dim, degree)
        else:
            logs = self._log_eigenvalues(dim, degree)
        return logs if log else self._from_logs(logs, "the eigenvalues")

    def gram(
        self, X: Any, Y: Any = None, *, out: Any = None, dtype: DTypeLike | None = None
    ) -> Any:
        """Return the matrix K(x_i, y_j), within the family's bound in docs/accuracy.md.

        Parameters
        ----------
        X, Y : array_like, DataFrame, SciPy sparse matrix or Dask array
            Points of R^d, one to a row. Without Y, the result is exactly symmetric. If either is a
            Dask array, so is the result, chunked like the rows, and nothing is computed yet.
        out : ndarray, optional
            A float64 or float32 array to write into, such as a memmap.
        dtype : {float64, float32}, optional
            That of `out`, or else float64. Entries are computed in float64, and rounded once.

        Examples
        --------
        >>> fastntk.NTK(depth=1).gram([[1, 0], [0, 2]]).round(6)
        array([[2.     , 0.63662],
               [0.63662, 8.     ]])
        """
        kind = matrix.result_type(out, dtype)
        if not (lazy.is_lazy(X) or lazy.is_lazy(Y)):
            return self._gram(X, Y, out, kind, None)
        if out is not None:
            raise ValueError(
                "out must be None for a Dask array; to fill it on any scheduler, compute the "
                "result K a band at a time: out[i : i + 2000] = K[i : i + 2000].compute()"
            )
        return lazy.matrix(functools.partial(self.gram, dtype=kind), X, Y, kind)

    def _gram_derivative(self, X: Any, direction: Direction, out: Floats) -> None:
        """Write the derivative of `gram(X)` by the logarithm of a parameter."""
        self._gram(X, None, out, out.dtype, direction)

    def _gram(
        self, x: Any, y: Any, out: Any, kind: np.dtype[Any], direction: Direction | None
    ) -> Any:
        left, right = rows.read(x, y, centre=self.stationary)
        for points in (left,) if right is left else (left, right):
            self._checked_diagonal(points, kind)  # no other entry is larger
        result = matrix.result(out, kind, (len(left), len(right)), (x, y))
        if result.size:
            matrix.fill(result, left, right, self._entries(left, right, direction))
        return result

    def _finite_diagonal(self, points: rows.Rows, kind: np.dtype[Any]) -> Floats:
        diagonal = self._diagonal(points)
        if not (fits := diagonal <= _LARGEST[kind]).all():
            raise ValueError(
                f"K(x, x) must fit {kind}, but for {points.name} it overflows at row "
                f"{fits.argmin()}; use shorter rows, or {self._overflow_remedy}"
            )
        return diagonal

    def _checked_diagonal(self, points: rows.Rows, kind: np.dtype[Any]) -> Floats:
        diagonal = self._finite_diagonal(points, kind)
        if (lost := diagonal < _SMALLEST[kind]).any():
            if not self.stationary:  # a row of zeros may have a true zero
                lost &= (diagonal > 0) | (points.norm > 0)
            if lost.any():
                wider = "float64, " * (kind != np.float64)
                raise ValueError(
                    f"K(x, x) must fit {kind}, but for {points.name} it underflows at row "
                    f"{lost.argmax()}; use {wider}longer rows, or the kernel's .normalized()"
                )
        return diagonal

    def diag(self, X: Any) -> Any:
        """Return the diagonal of `gram(X)` alone. An entry below float64's range is 0.0.

        Examples
        --------
        >>> fastntk.NTK(depth=1).diag([[1, 0], [0, 2]])
        array([2., 8.])
        """
        if lazy.is_lazy(X):
            return lazy.diagonal(self.diag, X)
        return self._finite_diagonal(rows.read(X)[0], np.dtype(np.float64))


def check_kernel(name: str, value: object) -> Kernel:
    if isinstance(value, Kernel):
        return value
    adapter = isinstance(getattr(value, "kernel", None), Kernel)
    hint = " from fastntk.sklearn; pass its .kernel" if adapter else ""
    raise TypeError(
        f"{name} must be a kernel, such as fastntk.NTK(depth=2) or fastntk.Laplace(), "
        f"not {checks.shown(value)}{hint}"
    )
