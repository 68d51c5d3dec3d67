"""The polynomial kernel Σ a_n·(x·y)ⁿ, which is its own Maclaurin series.

The algebra writes a constant as a multiple of the polynomial `ONE`.
"""

from collections.abc import Callable, Sequence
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
from fastntk.gram.gradient import GradientEntries, Gradients
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.kernels.base import Kernel
from fastntk.kernels.registry import frozen

_LARGEST_COEFFICIENT = 1e300
# A power multiplies the relative error of x·y, which for long rows reaches 1.4e-14. Past this one,
# that would break the bound of 1e-12 on Gram entries.
_HIGH_POWER = 32


@jit
def _horner(coefficients: Floats, x: Floats) -> Floats:
    """Return Σ coefficients[k]·x^k, by Horner's rule."""
    total = np.full(len(x), coefficients[-1])
    for k in range(len(coefficients) - 2, -1, -1):
        for i in range(len(x)):
            total[i] = total[i] * x[i] + coefficients[k]
    return total


class _Terms(Coefficients):
    """Finitely many coefficients, which all lie in the head."""

    may_overflow = False

    def __init__(self, terms: Floats) -> None:
        self._terms = terms
        self.seam = seam_from(len(terms))

    def series(self, order: int) -> Scaled:
        return Scaled.of(np.pad(self._terms, (0, order + 1))[: order + 1])

    def tail(self, n: Floats) -> Scaled:
        return Scaled.of(np.zeros((2, len(n))))

    def laws(self) -> tuple[Law, Law]:
        law = Finite(last=len(self._terms) - 1)
        return law, law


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
        terms = checks.unrounded("coefficients", self.coefficients)
        if terms.ndim != 1 or not any(terms):
            raise ValueError(
                "coefficients must be a list of numbers, of which at least one is above 0"
            )
        degree = max(n for n, term in enumerate(terms) if term)
        checks.whole("the degree of the coefficients", degree, 0, limits.POWER)
        self.__dict__["coefficients"] = tuple(
            checks.parameter(f"coefficients[{n}]", terms[n], 0, _LARGEST_COEFFICIENT)
            for n in range(degree + 1)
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

    @property
    def _has_high_power(self) -> bool:
        return len(self.coefficients) - 1 > _HIGH_POWER

    def _norms(self, points: Rows) -> Floats:
        """Return the rows' norms; for a high power, without the errors of their long sums."""
        return points.norm + pairs.norm_errors(points) if self._has_high_power else points.norm

    def _diagonal(self, points: Rows) -> Floats:
        with np.errstate(over="ignore", under="ignore"):
            return self._values(self._norms(points) ** 2)

    def _space(self) -> space.Space:
        return space.union(space.monomials(n) for n, term in enumerate(self.coefficients) if term)

    def _inner_products(self, left: Rows, right: Rows) -> Callable[[Tile], Floats]:
        """Return what gives x·y on a tile, as one vector.

        A tile's inner products are those of the stored rows, so x·y is that times the two rows'
        scales. For a high power it is their cosine, which is right to a rounding near ±1, times
        their norms.
        """

        def factors(points: Rows) -> Floats:
            return self._norms(points) if self._has_high_power else points.scale

        left_factors = factors(left)
        right_factors = factors(right)

        def of(tile: Tile) -> Floats:
            unscaled = tile.cosines() if self._has_high_power else tile.products
            with np.errstate(over="ignore", under="ignore", invalid="ignore"):
                products = unscaled * left_factors[tile.rows, None] * tile.across(right_factors)
            return np.asarray(products.ravel())

        return of

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        """There is no direction to differentiate in, as no parameter is tuned."""
        inner_products = self._inner_products(left, right)

        def of(tile: Tile) -> Floats:
            return self._values(inner_products(tile)).reshape(tile.shape)

        return Entries(of, cost=2 + len(self.coefficients) / 4)

    def _gradients(self, left: Rows, right: Rows) -> GradientEntries:
        """The gradient is P′(x·y)·y, and y is ‖y‖ times x̂·cos θ + (ŷ − x̂·cos θ)."""
        inner_products = self._inner_products(left, right)
        derivative = np.array([n * term for n, term in enumerate(self.coefficients)][1:], float)

        def of(tile: Tile) -> Gradients:
            products = inner_products(tile)
            values = self._values(products.copy()).reshape(tile.shape)
            if len(self.coefficients) == 1:
                return Gradients(values)
            across = _horner(derivative, products).reshape(tile.shape) * tile.across(right.norm)
            return Gradients(values, radial=across * tile.cosines(), across=across)

        return GradientEntries(of, cost=8 + len(self.coefficients) / 2)


ONE = Polynomial([1])
