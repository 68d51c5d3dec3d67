"""What every kernel offers. These methods check their arguments and hand on to an engine."""

import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Never

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks, limits, parameters
from fastntk._runtime.types import Floats
from fastntk.gram import rows
from fastntk.spectrum import Spectrum
from fastntk.tail import FACTORIAL, POWER, Coefficients

_ROUNDING = 1e-12  # how far past ±1 a float64 cosine may have been pushed
_SERIES_BYTES = 140  # of working memory for each order, at most


@dataclasses.dataclass(frozen=True)
class Asymptotics:
    """The power law a_n ~ (even or odd)·n^exponent. A constant may be 0, or underflow to it."""

    exponent: float
    even: float
    odd: float


@dataclasses.dataclass(frozen=True, eq=False)
class Kernel(ABC):
    """A kernel that depends, on the unit sphere, only on the cosine u = x·y; a frozen value."""

    _word: ClassVar[str]
    _series_limit: ClassVar[int]
    stationary: ClassVar[bool] = False  # whether K(x, y) depends on x − y alone

    def __post_init__(self) -> None:
        for name, allowed, *_ in parameters.of(type(self)):
            object.__setattr__(self, name, allowed.check(name, getattr(self, name)))

    @abstractmethod
    def _coefficients(self) -> Coefficients:
        """Return a new engine for the coefficients."""

    @abstractmethod
    def _values(self, u: Floats) -> Floats:
        """Return K at a vector of cosines in [−1, 1]."""

    @abstractmethod
    def _gram(self, x: Any, y: Any, out: Any, by_log: str | None = None) -> Floats:
        """Return the Gram matrix of raw input, or its derivative by a parameter's logarithm."""

    @abstractmethod
    def _diagonal(self, points: rows.Rows) -> Floats:
        """Return K(x, x) for each row."""

    def _require_sigma(self, least: float, purpose: str) -> None:  # noqa: B027
        """Refuse a kernel too narrow for `purpose`; only one with a width can be."""

    def _check_order(self, order: object, method: str) -> int:
        if method == "series":
            return checks.whole(
                "order", order, 0, self._series_limit, past="; the method auto goes further"
            )
        return checks.whole("order", order, 0, limits.ORDER)

    def __str__(self) -> str:
        """Return the kernel as the command spells it."""
        names = [field.name for field in dataclasses.fields(self) if field.init]
        values = (f"{name}={repr(getattr(self, name)).removesuffix('.0')}" for name in names)
        return f"{self._word}:{','.join(values)}"

    def __call__(self, u: ArrayLike, *_: Never, **__: Never) -> Any:
        """Return K(u), right to a few eps of K(1).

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

    def taylor(self, order: int, method: str = "auto") -> Floats:
        """Return the Maclaurin coefficients a_0 … a_order.

        Parameters
        ----------
        order : int
            At most 1e9. By "series", at most 1e7, or 1e6 for the exponential power kernel.
        method : {"auto", "series"}
            "auto" composes the first 64 and takes the rest from contour integrals, each to a
            relative 1e-13. "series" composes all the way, to 1e-14 + 5e-16·n.

        Examples
        --------
        >>> fastntk.NNGP(depth=1).taylor(4).round(6)
        array([0.31831 , 0.5     , 0.159155, 0.      , 0.013263])
        """
        if checks.choice("method", method, limits.METHODS) == "series":
            order = self._check_order(order, method)
            checks.memory(
                _SERIES_BYTES * order, f"a series to order {order}", "use the method auto"
            )
            return self._coefficients().series(order)
        remedy = "use coefficient(n) for single orders, or the command `fastntk table` for a file"
        order = checks.whole("order", order, 0, limits.ORDER_IN_MEMORY, past=f"; {remedy}")
        checks.memory(8 * order, f"a table to order {order}", remedy)
        return self._coefficients().table(0, order)(0, order + 1)

    def coefficient(self, n: ArrayLike) -> Any:
        """Return a_n, with the same bits as `taylor` gives, at a cost that does not grow with n.

        Parameters
        ----------
        n : int or array_like
            Orders from 0 to 1e15.

        Examples
        --------
        >>> print(f"{fastntk.NTK(depth=4, beta=1).coefficient(10**15):.12e}")
        8.031380259109e-23
        """
        orders = checks.wholes("n", n, limits.ORDER)
        values = self._coefficients().at(orders.ravel()).reshape(orders.shape)
        return values if values.ndim else float(values)

    def asymptotics(self) -> Asymptotics:
        """Return the power law that the coefficients approach.

        Raises
        ------
        ValueError
            For a polynomial or a Gaussian kernel, which has none.

        Examples
        --------
        >>> law = fastntk.Laplace().asymptotics()
        >>> law.exponent, round(law.even, 6), round(law.odd, 6)
        (-1.5, 0.398942, 0.398942)
        """
        coefficients = self._coefficients()
        decay = coefficients.decay()[0]
        if decay.family != POWER:
            reason = (
                "is Gaussian, and its coefficients fall faster than any power"
                if decay.family == FACTORIAL
                else "is a polynomial"
            )
            raise ValueError(f"{self} has no power law: it {reason}")
        return Asymptotics(decay.rate - 1, *coefficients.constants().value().tolist())

    def eigenvalues(self, dim: int, degree: int, log: bool = False) -> Floats:
        """Return the Mercer eigenvalues λ_0 … λ_degree under the uniform probability measure.

        Parameters
        ----------
        dim : int
            The dimension of the ambient space, from 2 (the circle) to 1e6.
        degree : int
            The last degree, at most 1e5.
        log : bool
            Return natural logarithms, which also hold eigenvalues below float64's range.

        Examples
        --------
        >>> fastntk.NTK(depth=1).eigenvalues(dim=3, degree=3).round(6)
        array([0.5     , 0.333333, 0.078125, 0.      ])
        """
        dim, degree, log = checks.dim(dim), checks.degree(degree), checks.flag("log", log)
        self._require_sigma(limits.SIGMA_MIN_SPECTRUM, "eigenvalues")
        logs = Spectrum(self._coefficients(), dim, degree).logs(np.arange(degree + 1.0))
        with np.errstate(under="ignore"):
            return logs if log else np.exp(logs)

    def gram(self, X: Any, Y: Any = None, *, out: Floats | None = None) -> Floats:
        """Return the matrix K(x_i, y_j), each entry within 1e-12·√(K(x_i, x_i) K(y_j, y_j)).

        Parameters
        ----------
        X, Y : array_like, DataFrame or SciPy sparse matrix
            Points of R^d, one to a row. Without Y, the result is exactly symmetric.
        out : ndarray, optional
            A float64 array to write into, such as a memmap.

        Examples
        --------
        >>> fastntk.NTK(depth=1).gram([[1, 0], [0, 2]]).round(6)
        array([[2.     , 0.63662],
               [0.63662, 8.     ]])
        """
        return self._gram(X, Y, out)

    def diag(self, X: Any) -> Floats:
        """Return the diagonal of `gram(X)` alone.

        Examples
        --------
        >>> fastntk.NTK(depth=1).diag([[1, 0], [0, 2]])
        array([2., 8.])
        """
        return self._diagonal(rows.read(X)[0])


def check_kernel(name: str, value: object) -> Kernel:
    if isinstance(value, Kernel):
        return value
    adapter = isinstance(getattr(value, "kernel", None), Kernel)
    hint = " from fastntk.sklearn; pass its .kernel" if adapter else ""
    raise TypeError(
        f"{name} must be a kernel, such as fastntk.NTK(depth=2) or fastntk.Laplace(), "
        f"not {checks.shown(value)}{hint}"
    )
