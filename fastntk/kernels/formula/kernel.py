"""The class `Formula`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients, Expansion
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.profile import Profile
from fastntk.gram.rows import Rows
from fastntk.gram.tile import gaps_of
from fastntk.kernels.base import Kernel
from fastntk.kernels.formula import values
from fastntk.kernels.formula.coefficients import FormulaCoefficients
from fastntk.kernels.formula.function import FROM_M, Function, check_unchanged, samples_of
from fastntk.kernels.registry import frozen
from fastntk.kernels.samples import check_signature, name_of

_POLYNOMIAL = 64  # so many zeros after so many orders are taken for the end of a series
_IMAGINARY = 1e-15  # of K(1); an imaginary part above this is more than a rounding


@frozen
class Formula(Kernel):
    """Any kernel of the cosine that can be written in mpmath. Its Gram matrices take unit rows.

    The formula is examined when it is first used, and a `ValueError` says if it is no kernel. It
    is a value: if `f` reads a variable that later changes, the kernel refuses to go on.

    Parameters
    ----------
    f : callable
        `f(u, m)` returns K(u) for a real or complex u. It must take all its functions and
        irrational constants from `m`, an mpmath context. To pickle the kernel, define it with `def`
        in a module.

    Examples
    --------
    >>> step = fastntk.Formula(lambda u, m: 1 - m.acos(u) / m.pi)
    >>> step.taylor(3).round(6), step.asymptotics().exponent
    (array([0.5     , 0.31831 , 0.      , 0.053052]), -1.5)
    """

    f: Callable[[Any, Any], Any]
    if TYPE_CHECKING:
        _samples: ClassVar[tuple[str, ...]]

    _overflow_remedy = "a smaller multiple of the formula"
    reference = "fastntk.reference.formula:FormulaModel"

    def __post_init__(self) -> None:
        check_signature(self.f, "the cosine", "lambda u, m: m.exp(u)")
        if "_samples" not in self.__dict__:  # a pickle may have brought them
            self.__dict__["_samples"] = samples_of(self.f)

    def __getstate__(self) -> dict[str, Any]:
        return {"f": self.f, "_samples": self._samples}

    def parameters(self) -> dict[str, Any]:
        return {"f": self.f}

    def _model_arguments(self) -> dict[str, Any]:
        check_unchanged(self.f, self._samples)
        return {"f": self.f, "samples": self._samples}

    def __repr__(self) -> str:
        return f"Formula({name_of(self.f)})"

    __str__ = __repr__

    @cached
    def _examined(self) -> FormulaCoefficients:
        return FormulaCoefficients(Function(self.f, self._samples))

    @property
    def _function(self) -> Function:
        """The formula, once the whole examination has found it to be a kernel."""
        return self._examined.function

    def _expand(self) -> Coefficients:
        return self._examined

    @cached
    def _cached_expansion(self) -> Expansion:
        return Expansion(self._expand(), self._trace)

    @property
    def _expansion(self) -> Expansion:
        """The coefficients so far. Even those are refused once the formula has changed."""
        self._function.check_unchanged()
        return self._cached_expansion

    def _trace(self) -> Scaled:
        self._function.check_unchanged()
        top = self._function.top
        if abs(top.imag) > _IMAGINARY * top.real:
            raise ValueError(
                "the formula is not real at u = 1, as a float constant has moved a branch point "
                f"inside; {FROM_M}"
            )
        return multiprecision.scaled(top.real)

    def _finite_orders(self, parity: int) -> list[int] | None:
        if self._expansion.has_tail:
            return super()._finite_orders(parity)
        # No law says that a formula is a polynomial, but its table then ends early.
        orders = self._orders_below(2 * _POLYNOMIAL, parity)
        return orders if max(orders, default=0) < _POLYNOMIAL else None

    @cached
    def _profile(self) -> Profile:
        return values.profile(self._function)

    def _at(self, gaps: Floats) -> Floats:
        """Turn a tile of gaps into the kernel's values, in place."""
        tile = self._profile.values(gaps)
        tile *= float(self._function.top.real)
        return tile

    def _values(self, u: Floats) -> Floats:
        self._refuse_overflow()
        return self._at(gaps_of(u))[0, : len(u)]

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        return Entries(lambda tile: self._at(tile.gaps()), cost=8)
