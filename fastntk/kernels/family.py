"""What a family of kernels on the sphere says of itself. `base` builds the public methods on this.

On the unit sphere such a kernel is a function of the cosine, K(u) = Σ a_n uⁿ with every a_n ≥ 0
(Schoenberg, "Positive definite functions on spheres", 1942). A family supplies the coefficients and
the values. Everything else here is a default that follows from those two, and may be overridden.
"""

import functools
import math
from abc import abstractmethod

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats
from fastntk.coefficients import Coefficients, Expansion, bounds, laws
from fastntk.coefficients.algebra.products import ProductCoefficients
from fastntk.gram import space, surface
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.spectrum import cube, interpolation, record, tabled
from fastntk.spectrum.eigenvalues import DegreeError
from fastntk.spectrum.remainders import Remainders

_UNIT_SLACK = 1e-6  # how far from 1 the length of a row on the sphere may be, as after float32
LOG_LARGEST = math.log(1e308)
LOG_SAFE = 690.0  # while |log K(1)| is below this, the values have all their digits

_FEW_DEGREES = 64  # that the shortest table and its jets can give


class Family(GramKernel):
    """A new family sets `word` and writes `_expand` and `_values`."""

    @abstractmethod
    def _expand(self) -> Coefficients:
        """Return the source of the Maclaurin coefficients."""

    @abstractmethod
    def _values(self, u: Floats) -> Floats:
        """Return K at an array of cosines in [−1, 1], which it may overwrite."""

    def _slopes(self, u: Floats, name: str) -> Floats:
        """Return the derivative of `_values` by the logarithm of a parameter that is tuned."""
        raise TypeError(f"{type(self).__name__} has no derivative by {name}")

    def _require(self, purpose: str) -> None:
        """Refuse "eigenvalues", "remainders" or a "comparison", if the bounds would not hold."""

    def _stable_mixture(self) -> tuple[float, float] | None:
        """Return (a, σ) if K(x, y) = exp(−‖x − y‖^2a/σ) with a < 1, for comparisons on R^d."""
        return None

    # The trace.

    def _trace(self) -> Scaled:
        """Return K(1), however large or small it is."""
        return Scaled.of(self._values(np.ones(1))[0])

    def _log_trace(self) -> float:
        return float(self._trace().log())

    def _refuse_overflow(self) -> None:
        """A family whose K(1) may overflow calls this before it gives values."""
        if self._log_trace() > LOG_LARGEST:
            raise ValueError(
                f"the values of {self} overflow float64; its coefficients and spectrum are there "
                f"with log=True, or use {self._overflow_remedy}"
            )

    # Values at rows, which by default must lie on the sphere.

    def _diagonal(self, points: Rows) -> Floats:
        is_off_sphere = abs(points.norm - 1) > _UNIT_SLACK
        if is_off_sphere.any():
            row = is_off_sphere.argmax()
            raise ValueError(
                f"{self} is defined on the sphere alone, so {points.name} must have rows of length "
                f"1, within 1e-6, but row {row} has length {points.norm[row]:.9g}"
            )
        return np.full(len(points), self._values(np.ones(1))[0])

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        def of(tile: Tile) -> Floats:
            u = tile.cosines().ravel()
            if direction is None:
                return self._values(u).reshape(tile.shape)
            return self._slopes(u, direction.parameter).reshape(tile.shape)

        return Entries(of, cost=100)

    def _may_vanish(self, points: Rows) -> Flags:
        """K(x, x) is positive except at the origin, and a stationary kernel's is there too."""
        if self.stationary:
            return np.zeros(len(points), bool)
        return np.asarray(points.norm == 0)

    def _surface(self) -> surface.Surface:
        return surface.Surface(self._values, self._diagonal, self._entries, self._gradients)

    def _over_trace(self) -> surface.Surface:
        """Return K/K(1). A family whose K(1) may leave float64's range has a way of its own."""
        if abs(self._log_trace()) > LOG_SAFE:
            raise ValueError(
                f"the values of {self} are too far outside float64's range to be normalised; its "
                "table and spectrum are there"
            )
        return surface.weighted([self._surface()], [1 / float(self._trace().value())])

    def _normalised(self) -> surface.Surface:
        return surface.normalised(self._over_trace(), self._may_vanish)

    def _relative_diagonal(self, points: Rows) -> Floats:
        """Return K(x, x)/K(1)."""
        return self._over_trace().diagonal(points)

    def _space(self) -> space.Space:
        """On the sphere the series says which functions the kernel can fit."""
        leaves_the_sphere = type(self)._diagonal is not Family._diagonal
        if leaves_the_sphere:
            return space.EVERYTHING
        terms = []
        for parity in (space.EVEN, space.ODD):
            orders = self._finite_orders(parity)
            if orders is None:
                terms.append(space.Term(parity, degree=math.inf, radial=None))
            else:
                terms += map(space.monomials, orders)
        return space.with_radial(terms, space.norm_to(0))

    # The series.

    @cached
    def _expansion(self) -> Expansion:
        """The coefficients, with what has been computed of them so far."""
        return Expansion(self._expand(), self._trace)

    def _finite_orders(self, parity: int) -> list[int] | None:
        """Return the orders of one parity whose coefficients are not 0, or None if infinite."""
        law = self._expansion.laws[parity]
        if not isinstance(law, laws.Finite):
            return None
        return self._orders_below(law.last + 1, parity)

    def _orders_below(self, stop: int, parity: int) -> list[int]:
        mantissas = self._expansion.head(stop).mantissa
        return [n for n in range(parity, stop, 2) if mantissas[n]]

    @cached
    def _remainders(self) -> Remainders:
        return Remainders(self._expansion, self._trace())

    def _log_remainders(self, n: Floats, dim: int | None) -> Floats:
        return self._remainders.logs(n, dim)

    # The spectrum.

    def _log_eigenvalues(self, dim: int, degree: int) -> Floats:
        return interpolation.all_logs(self._expansion, dim, degree)

    def _log_on_cube(self, dim: int, degree: int) -> Floats:
        with np.errstate(under="ignore"):
            return cube.logs(self._expansion, dim, degree)

    def _spectra(self, dim: int) -> record.Spectra:
        """Return all that a learning curve may ask about the spectrum in one dimension."""
        self._require("eigenvalues")
        return record.Spectra(
            dim,
            functools.partial(self._spectrum, dim),
            functools.partial(self._log_remainder_past, dim),
            functools.partial(self._log_eigenvalues, dim),
            functools.cache(functools.partial(self._log_sum_of_squares, dim)),
            self._power_exponent(),
        )

    def _spectrum(self, dim: int, last: int) -> record.Spectrum:
        """Return the eigenvalues up to a last degree, with what they leave of the trace."""
        spares_dear_tail = self._expansion.by_table and last < _FEW_DEGREES
        if self._expansion.has_tail and not spares_dear_tail:
            spectrum = record.condensed(self._expansion, dim, last)
        elif last <= limits.DEGREE:
            spectrum = record.listed(dim, np.arange(last + 1.0), self._log_eigenvalues(dim, last))
        else:
            reason = self._expansion.source.why_no_further
            raise DegreeError("degree must be lower", reason, limits.DEGREE)
        return record.with_remainder(spectrum, dim, self._log_trace())

    def _log_remainder_past(self, dim: int, last: int, log_negligible: float) -> float:
        """Return log T past a degree, or an upper bound if that is below `log_negligible`.

        Only the orders past that degree give T, so their rests bound it. That serves where T is too
        small for any table to give its digits, as when only far kinks make it.
        """
        self._require("remainders")
        expansion = self._expansion
        if not expansion.has_tail and log_negligible > -math.inf:
            shortest = next(bounds.lengths(expansion))
            rests = bounds.log_rests_at(expansion, shortest, np.array([last + 1.0]))
            log_bound = float(rests.max()) + math.log(2)
            if log_bound < log_negligible:
                return log_bound
        return float(self._log_remainders(np.array([float(last)]), dim)[0])

    def _log_sum_of_squares(self, dim: int) -> float:
        """Return log Σ m_ℓ λ_ℓ², which is λ₀ of K², or inf where it is not needed or not known.

        It bounds the eigenvalues past the end of a table. A kernel with a tail has no such end.
        """
        if self._expansion.has_tail:
            return math.inf
        square = Expansion(ProductCoefficients(self._expansion, self._expansion))
        log_sum = float(tabled.logs(square, dim, np.zeros(1))[0])
        return math.inf if math.isnan(log_sum) else log_sum

    def _power_exponent(self) -> float | None:
        """Return p if the coefficients fall as n^p, and the tail gives them at any order."""
        law = laws.slower(*self._expansion.laws)
        if self._expansion.has_tail and isinstance(law, laws.Power) and not law.log_radius.high:
            return float(law.exponent)
        return None
