"""Sums, products and normalisations of functions of the cosine, with their series and spectra.

The coefficients of a sum add, and those of a product are a convolution; `coefficients/algebra`
does both. As each part knows its K(1), values are also kept within float64's range on the way to a
result that is within it. Stored pickles name this module.
"""

import functools
import operator

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Flags, Floats
from fastntk.coefficients import Coefficients, Expansion
from fastntk.coefficients.algebra.products import ProductCoefficients
from fastntk.coefficients.algebra.sums import SumCoefficients
from fastntk.gram import space, surface
from fastntk.gram.rows import Rows
from fastntk.kernels.base import Kernel
from fastntk.kernels.family import LOG_SAFE
from fastntk.kernels.gram_combinations import GramNormalized, GramProduct, GramSum
from fastntk.kernels.registry import frozen
from fastntk.kernels.totals import log_total


class _OfKernels(Kernel):
    """What a combination has if all its parts are functions of the cosine."""

    parts: tuple[Kernel, ...]

    def _values(self, u: Floats) -> Floats:
        self._refuse_overflow()
        return self._surface().values(u)

    def _require(self, purpose: str) -> None:
        for part in self.parts:
            part._require(purpose)


def _brings_into_range(weight: float, part: Kernel) -> bool:
    """Say whether a part's values are too large and the weight small, or the other way round."""
    if weight < 1:
        return part._log_trace() > LOG_SAFE
    return weight > 1 and part._log_trace() < -LOG_SAFE


def _vanishes(kernel: Kernel, points: Rows) -> Flags:
    """Say at which rows K(x, x) is truly 0, and not just too small a product for float64."""
    if isinstance(kernel, Sum):
        return np.asarray(np.all([_vanishes(part, points) for part in kernel.parts], axis=0))
    if isinstance(kernel, Product):
        return np.asarray(np.any([_vanishes(part, points) for part in kernel.parts], axis=0))
    return np.asarray(kernel._may_vanish(points) & (kernel._relative_diagonal(points) == 0))


@frozen
class Sum(GramSum, _OfKernels):
    """Σ weight·part."""

    parts: tuple[Kernel, ...]

    def _expand(self) -> Coefficients:
        weights = [None if weight == 1 else Scaled.of(weight) for weight in self.weights]
        return SumCoefficients([part._expansion for part in self.parts], weights)

    def _weighted_traces(self) -> list[Scaled]:
        terms = zip(self.parts, self.weights, strict=True)
        return [part._trace() * Scaled.of(weight) for part, weight in terms]

    def _trace(self) -> Scaled:
        return functools.reduce(operator.add, self._weighted_traces())

    def _surface(self) -> surface.Surface:
        surfaces = []
        weights = []
        for part, weight in zip(self.parts, self.weights, strict=True):
            if _brings_into_range(weight, part):
                surfaces.append(part._over_trace())
                weights.append(float((part._trace() * Scaled.of(weight)).value()))
            else:
                surfaces.append(part._surface())
                weights.append(weight)
        return surface.weighted(surfaces, weights)

    def _over_trace(self) -> surface.Surface:
        total = self._trace()
        shares = [float((trace / total).value()) for trace in self._weighted_traces()]
        return surface.weighted([part._over_trace() for part in self.parts], shares)

    def _normalised(self) -> surface.Surface:
        if len(self.parts) == 1:
            return super()._normalised()
        return surface.normalised(self._over_trace(), functools.partial(_vanishes, self))

    def _log_eigenvalues(self, dim: int, degree: int) -> Floats:
        def of_part(part: Kernel, degrees: Floats) -> Floats:
            logs = part._log_eigenvalues(dim, int(degrees.max()))
            return logs[degrees.astype(np.int64)]

        return log_total(self.parts, self.weights, of_part, np.arange(degree + 1.0))

    def _log_remainders(self, n: Floats, dim: int | None) -> Floats:
        def of_part(part: Kernel, n: Floats) -> Floats:
            return part._log_remainders(n, dim)

        return log_total(self.parts, self.weights, of_part, n)


def _product_expansion(first: Expansion, second: Expansion) -> Expansion:
    return Expansion(ProductCoefficients(first, second))


@frozen
class Product(GramProduct, _OfKernels):
    """Π part^power."""

    parts: tuple[Kernel, ...]

    def _expand(self) -> Coefficients:
        expansions = [part._expansion for part in self.parts]
        return self._multiplied(expansions, _product_expansion).source

    def _trace(self) -> Scaled:
        return self._multiplied([part._trace() for part in self.parts], operator.mul)

    def _surface(self) -> surface.Surface:
        factors = zip(self.parts, self.powers, strict=True)
        worst_log_on_the_way = sum(abs(part._log_trace()) * power for part, power in factors)
        if abs(self._log_trace()) < LOG_SAFE < worst_log_on_the_way:
            return surface.weighted([self._over_trace()], [float(self._trace().value())])
        return super()._surface()

    def _over_trace(self) -> surface.Surface:
        return surface.multiplied([part._over_trace() for part in self.parts], self.powers)

    def _may_vanish(self, points: Rows) -> Flags:
        """The parts need not be evaluated, and might overflow: only the origin can be a zero."""
        return Kernel._may_vanish(self, points)


@frozen
class Normalized(GramNormalized, _OfKernels):  # type: ignore[misc]
    """K(x, y)/√(K(x, x) K(y, y)), which on the sphere is K(u)/K(1)."""

    kernel: Kernel

    def _expand(self) -> Coefficients:
        return SumCoefficients([self.kernel._expansion], [Scaled.of(1.0) / self.kernel._trace()])

    def _trace(self) -> Scaled:
        return Scaled.of(1.0)

    def _stable_mixture(self) -> tuple[float, float] | None:
        return self.kernel._stable_mixture()

    # With a tail, the kernel's own coefficients serve, as a difference of two huge logarithms
    # would lose digits. Without one, the inner kernel may have a better way than its table.

    def _log_eigenvalues(self, dim: int, degree: int) -> Floats:
        if self._expansion.has_tail:
            return super()._log_eigenvalues(dim, degree)
        return self.kernel._log_eigenvalues(dim, degree) - self.kernel._log_trace()

    def _log_remainders(self, n: Floats, dim: int | None) -> Floats:
        if self._expansion.has_tail:
            return super()._log_remainders(n, dim)
        return self.kernel._log_remainders(n, dim) - self.kernel._log_trace()

    def _space(self) -> space.Space:
        inner = self.kernel._space()
        if space.homogeneity(inner) is not None:  # then the division leaves no trace of ‖x‖
            return space.with_radial(inner, space.norm_to(0))
        return space.scaled(inner, self.kernel._relative_diagonal, -0.5)
