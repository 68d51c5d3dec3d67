"""The class `Polynomial`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastntk._arguments import checks, exact, limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients
from fastntk.coefficients.interface import seam_from
from fastntk.coefficients.laws import Finite, Law
from fastntk.gram import pairs, space
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.kernels.base import Kernel
from fastntk.kernels.registry import frozen

_LARGEST = 1e300
_STEEP = 100  # a higher degree would magnify the rounding of a long inner product past the bound


@jit
def _horner(coefficients: Floats, x: Floats) -> Floats:
    total = np.full(len(x), coefficients[-1])
    for k in range(len(coefficients) - 2, -1, -1):
        for i in range(len(x)):
            total[i] = total[i] * x[i] + coefficients[k]
    return total


class _Terms(Coefficients):
    may_overflow = False

    def __init__(self, terms: Floats) -> None:
        self._terms, self.seam = terms, seam_from(len(terms))

    def series(self, order: int) -> Scaled:
        return Scaled.of(np.pad(self._terms, (0, order + 1))[: order + 1])

    def tail(self, n: Floats) -> Scaled:
        return Scaled.of(np.zeros((2, len(n))))

    def laws(self) -> tuple[Law, Law]:
        return Finite(len(self._terms) - 1), Finite(len(self._terms) - 1)


@frozen
class Polynomial(Kernel):
    """The kernel Σ coefficients[n]·(x·y)ⁿ.

    Parameters
    ----------
    coefficients : sequence of float
        From the constant term up to a degree of at most 1,000. None is negative, and not all are 0.

    Examples
    --------
    >>> fastntk.Polynomial([1, 0, 0.5]).gram([[1, 0], [1, 1]])
    array([[1.5, 1.5],
           [1.5, 3. ]])
    """

    coefficients: Sequence[float]

    _overflow_remedy = "smaller coefficients"
    reference = "fastntk.reference.algebra:PolynomialModel"

    def __post_init__(self) -> None:
        given = checks.unrounded("coefficients", self.coefficients)
        if given.ndim != 1 or not any(given):
            raise ValueError("coefficients must be a list of numbers, of which one is above 0")
        degree = max(n for n, x in enumerate(given) if x)
        checks.whole("the degree of the coefficients", degree, 0, limits.POWER)
        self.__dict__["coefficients"] = tuple(
            checks.parameter(f"coefficients[{n}]", given[n], 0, _LARGEST) for n in range(degree + 1)
        )

    def parameters(self) -> dict[str, Any]:
        return {"coefficients": exact.value(self.coefficients)}

    def _model_arguments(self) -> dict[str, Any]:
        return {"terms": exact.value(self.coefficients)}

    def __repr__(self) -> str:
        return f"Polynomial({list(exact.value(self.coefficients))})"

    __str__ = __repr__

    def _expand(self) -> Coefficients:
        return _Terms(np.array(self.coefficients))

    def _values(self, u: Floats) -> Floats:
        return _horner(np.array(self.coefficients), u)

    def _diagonal(self, points: Rows) -> Floats:
        with np.errstate(over="ignore", under="ignore"):
            return self._values(points.norm**2)

    def _space(self) -> space.Space:
        return space.union(space.monomials(n) for n, x in enumerate(self.coefficients) if x)

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        is_steep = len(self.coefficients) > _STEEP
        x, y = (
            side.norm + pairs.norm_errors(side) if is_steep else side.scale
            for side in (left, right)
        )

        def of(tile: Tile) -> Floats:
            factors = tile.cosines() if is_steep else tile.products
            with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                products = factors * x[tile.rows, None] * tile.across(y)
            return self._values(products.ravel()).reshape(products.shape)

        return Entries(of, cost=2 + len(self.coefficients) / 4)


ONE = Polynomial([1])
