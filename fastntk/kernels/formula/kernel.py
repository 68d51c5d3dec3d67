"""The class `Formula`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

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
from fastntk.kernels.formula import pieces
from fastntk.kernels.formula.coefficients import FormulaCoefficients
from fastntk.kernels.formula.function import FROM_M, Function, check_unchanged, context, samples_of
from fastntk.kernels.registry import frozen
from fastntk.kernels.samples import check_signature, name_of

_POLYNOMIAL = 64  # so many zeros after so many orders are taken for the end of a series
_SAME = 140  # a gap below 2^−140 is only the rounding of a row against itself
_EDGES = (0, 2, 4, 8, 16, 32, 64, _SAME)  # of the stretches that are fitted, in −log₂ gap
_NARROWEST = 2.0**-6


class _Shortfalls:
    """1 − K(u)/K(1), fitted in the logarithm of u's gap when a stretch is first needed."""

    def __init__(self, function: Function) -> None:
        self._function = function
        self._fitted: dict[tuple[int, int], list[pieces.Piece]] = {}

    def _of(self, value: Any) -> float:
        return float(1 - value.real / self._function.top.real)

    def _stretch(self, sign: int, k: int) -> list[pieces.Piece]:
        def sample(places: Floats) -> Floats:
            big = context(256 + 4 * _EDGES[k + 1])
            cosines = (sign * (1 - big.mpf(2) ** -big.mpf(s)) for s in places.tolist())
            return np.array([self._of(self._function(big, u)) for u in cosines])

        if (sign, k) not in self._fitted:
            self._function.check_unchanged()
            low = _EDGES[k]
            found = pieces.fit(sample, low, _EDGES[k + 1], _NARROWEST, size=1.0)
            if not found or found[-1].low > low:
                raise ValueError(
                    f"no polynomial fits the formula within {2.0**-low:.1g} of u = {sign}, where a "
                    "float constant may have moved a branch point"
                )
            self._fitted[sign, k] = found
        return self._fitted[sign, k]

    def __call__(self, gaps: Floats) -> Floats:
        rows, places = np.zeros((2, len(gaps))), -np.log2(abs(gaps))
        rows[0, gaps < 0] = self._of(self._function.bottom)
        signs, stretches = np.sign(gaps), np.searchsorted(_EDGES[1:], places)
        for sign, k in {*zip(signs.tolist(), stretches.tolist(), strict=True)}:
            if k < len(_EDGES) - 1:
                chosen = (signs == sign) & (stretches == k)
                rows[0, chosen] = pieces.evaluate(self._stretch(int(sign), k), places[chosen])
        return rows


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

    @property
    def _expansion(self) -> Expansion:
        self._examined.function.check_unchanged()
        return self._table

    @cached
    def _table(self) -> Expansion:
        return Expansion(self._examined, self._trace)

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

    @cached
    def _profile(self) -> Profile:
        return Profile((1.0, 0.0), _Shortfalls(self._examined.function))

    def _expand(self) -> Coefficients:
        return self._examined

    def _trace(self) -> Scaled:
        self._examined.function.check_unchanged()
        top = self._examined.function.top
        if abs(top.imag) > 1e-15 * top.real:
            raise ValueError(
                "the formula is not real at u = 1, as a float constant has moved a branch point "
                f"inside; {FROM_M}"
            )
        return multiprecision.scaled(top.real)

    def _finite_orders(self, parity: int) -> list[int] | None:
        """No law says that a formula is a polynomial. Its table ends early if it is one."""
        if self._expansion.has_tail:
            return super()._finite_orders(parity)
        orders = self._orders_below(2 * _POLYNOMIAL, parity)
        return orders if max(orders, default=0) < _POLYNOMIAL else None

    def _at(self, gaps: Floats) -> Floats:
        values = self._profile.values(gaps)
        values *= float(self._examined.function.top.real)
        return values

    def _values(self, u: Floats) -> Floats:
        self._refuse_overflow()
        return self._at(gaps_of(u))[0, : len(u)]

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        return Entries(lambda tile: self._at(tile.gaps()), cost=8)
