"""`Kernel`: a function of the cosine on the sphere, with its series and its spectra.

These public methods check their arguments, and hand on to what the family says of itself in
`family`. Gram matrices and the algebra come from `gram_kernel`.
"""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Never, overload

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks, limits
from fastntk._runtime.types import Floats
from fastntk.kernels.family import Family
from fastntk.kernels.gram_kernel import GramKernel, Number, check_gram_kernel
from fastntk.spectrum import asymptotics
from fastntk.spectrum.asymptotics import Asymptotics

_ROUNDING = 1e-12  # how far past ±1 a float64 cosine may have been pushed
_ROUNDING_UNITS = 8  # the same for a shorter type, in units of its last place
_SERIES_BYTES = 160  # of working memory for each order, at most
_LONG_TABLE = "use coefficient(n) for single orders, or the command `fastntk table` for a file"
_SINGLE_ORDER = (int, float, np.integer)


class Kernel(Family):
    """A `GramKernel` that depends, on the unit sphere, only on the cosine u = x·y.

    It therefore has a Maclaurin series in u, and eigenvalues in every dimension. So do the sums,
    products and normalisations of such kernels.

    Examples
    --------
    >>> (2 * fastntk.NNGP(1) ** 3 + 1).trace()
    3.0
    """

    if TYPE_CHECKING:  # the algebra of `GramKernel` does not leave this class

        @overload
        def __add__(self, other: "Kernel | Number") -> "Kernel": ...
        @overload
        def __add__(self, other: GramKernel) -> GramKernel: ...
        def __add__(self, other: Any) -> Any: ...
        @overload
        def __mul__(self, other: "Kernel | Number") -> "Kernel": ...
        @overload
        def __mul__(self, other: GramKernel) -> GramKernel: ...
        def __mul__(self, other: Any) -> Any: ...
        def __radd__(self, other: Number) -> "Kernel": ...
        def __rmul__(self, other: Number) -> "Kernel": ...
        def __truediv__(self, other: Number) -> "Kernel": ...
        def __pow__(self, power: int) -> "Kernel": ...
        def normalized(self) -> "Kernel": ...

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

    def __call__(self, u: ArrayLike, *points: Never, **options: Never) -> Any:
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
        if points or options:
            raise TypeError(
                "a kernel is called on cosines u alone; for points use .gram(X, Y), "
                "and in scikit-learn the classes of fastntk.sklearn"
            )
        cosines = _checked_cosines(u)
        values = self._values(cosines.ravel()).reshape(cosines.shape)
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
        method = checks.choice("method", method, limits.METHODS)
        log = checks.flag("log", log)
        if method == "series":
            return self._composed(order, log)
        order = checks.whole("order", order, 0, limits.ORDER_IN_MEMORY, past=f"; {_LONG_TABLE}")
        checks.memory(8 * order, "a table of this order", _LONG_TABLE)
        return self._rows(0, order, log)(0, order + 1)

    def _composed(self, order: int, log: bool) -> Floats:
        """Return a_0 … a_order by series arithmetic alone."""
        expansion = self._expansion
        order = expansion.check_order("order", order, "series")
        checks.memory(_SERIES_BYTES * order, "a series of this order", "use the method auto")
        if expansion.has_tail:
            series = expansion.source.series(order)
        else:  # the table is the series, and is kept
            series = expansion.head(order + 1)[: order + 1]
        values = series.log() if log else series.value()
        if expansion.source.may_overflow:
            return self._in_range(values, "the coefficients")
        return values

    def _rows(self, start: int, order: int, log: bool = False) -> Callable[[int, int], Floats]:
        """Return `rows(first, stop)`, which gives any stretch of a_start … a_order for a stream."""
        expansion = self._expansion
        rows = expansion.table(start, expansion.check_order("order", order), log)
        if log or not expansion.source.may_overflow:
            return rows
        return lambda first, stop: self._in_range(rows(first, stop), "the coefficients")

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
        expansion = self._expansion
        log = checks.flag("log", log)
        if isinstance(n, _SINGLE_ORDER):  # without arrays, which take longer than the value
            value = expansion.one(expansion.check_order("n", n), log)
            if value < math.inf:  # an overflow is refused below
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
        if dim is not None:
            dim = checks.dim(dim)
        log = checks.flag("log", log)
        lasts = checks.wholes("n", n, limits.ORDER if dim is None else limits.DEGREE)
        self._require("remainders")
        if not lasts.size:
            return np.empty(lasts.shape)
        logs = self._log_remainders(lasts.ravel(), dim)
        values = logs if log else self._from_logs(logs, "the remainders")
        return values.reshape(lasts.shape) if lasts.ndim else float(values[0])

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
        if dim is not None:
            dim = checks.dim(dim)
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
        dim = checks.dim(dim)
        degree = checks.degree(degree)
        log = checks.flag("log", log)
        self._require("eigenvalues")
        if checks.choice("domain", domain, limits.SPECTRA) == "cube":
            checks.cube(dim, degree)
            logs = self._log_on_cube(dim, degree)
        else:
            logs = self._log_eigenvalues(dim, degree)
        return logs if log else self._from_logs(logs, "the eigenvalues")


def _checked_cosines(u: ArrayLike) -> Floats:
    """Return a float64 copy within [−1, 1]. Rounding may have pushed a cosine just outside."""
    array = checks.numeric("u", u)
    slack = _ROUNDING
    if array.dtype.kind == "f":
        slack = max(slack, _ROUNDING_UNITS * float(np.finfo(array.dtype).eps))
    cosines = array.astype(np.float64)
    is_valid = abs(cosines) <= 1 + slack
    if not is_valid.all():
        checks.real("u", cosines[~is_valid][0], -1, 1)  # which refuses it
    np.clip(cosines, -1, 1, out=cosines)
    return np.asarray(cosines)


def check_kernel(name: str, value: object) -> Kernel:
    """Return an argument of which a series or a spectrum will be asked."""
    kernel = check_gram_kernel(name, value)
    if not isinstance(kernel, Kernel):
        kernel._refuse_series()
    return kernel
