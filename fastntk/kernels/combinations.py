"""The classes `Sum`, `Product` and `Normalized`."""

import functools
import operator
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import exact, parameters
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients, Expansion
from fastntk.coefficients.algebra.products import ProductCoefficients
from fastntk.coefficients.algebra.sums import SumCoefficients
from fastntk.gram import space, surface
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.kernels.base import Kernel
from fastntk.kernels.family import LOG_SAFE
from fastntk.kernels.polynomial import ONE, Polynomial
from fastntk.kernels.registry import frozen
from fastntk.kernels.totals import log_total


def _folded(items: list[Any], times: Callable[[Any, Any], Any]) -> Any:
    """Multiply as a balanced tree."""
    half = len(items) // 2
    return times(_folded(items[:half], times), _folded(items[half:], times)) if half else items[0]


def _raised(item: Any, power: int, times: Callable[[Any, Any], Any]) -> Any:
    if power == 1:
        return item
    root = _raised(item, power // 2, times)
    return times(times(root, root), item) if power % 2 else times(root, root)


def _excess(kernel: Kernel) -> float:
    """Return how far log K(1) lies outside the range in which values have their digits."""
    log = kernel._log_trace()
    return log - min(max(log, -LOG_SAFE), LOG_SAFE)


class Size(NamedTuple):
    """What limits an expression. A kernel that is no polynomial counts as of degree 1."""

    nesting: int
    terms: int
    degree: int


def size_of(kernel: Kernel) -> Size:
    if isinstance(kernel, _Composite):
        return kernel._size
    return Size(0, 1, len(kernel.coefficients) - 1 if isinstance(kernel, Polynomial) else 1)


class _Composite(Kernel):
    parts: tuple[Kernel, ...]

    _overflow_remedy = "its .normalized()"

    @cached
    def _size(self) -> Size:
        nestings, terms, degrees = zip(*map(size_of, self.parts), strict=True)
        return Size(max(nestings) + 1, sum(terms), self._degree(degrees))

    def _degree(self, degrees: tuple[int, ...]) -> int:
        return max(degrees)

    @property
    def stationary(self) -> bool:  # type: ignore[override]
        return all(part.stationary or part == ONE for part in self.parts)

    @abstractmethod
    def _surface(self) -> surface.Surface: ...

    @abstractmethod
    def _spelled(self, spell: Callable[[Any], str]) -> str:
        """Return the expression, with its kernels and numbers as `spell` gives them."""

    def _values(self, u: Floats) -> Floats:
        self._refuse_overflow()
        return self._surface().values(u)

    def _diagonal(self, points: Rows) -> Floats:
        return self._surface().diagonal(points)

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        return self._surface().entries(left, right, direction)

    def _require(self, purpose: str) -> None:
        for part in self.parts:
            part._require(purpose)

    def parameters(self) -> dict[str, Any]:
        return self.__getstate__()

    def __str__(self) -> str:
        return self._spelled(lambda x: str(x) if isinstance(x, Kernel) else parameters.text(x))

    def __repr__(self) -> str:
        return self._spelled(repr)


def _grouped(kernel: Kernel, spell: Callable[[Any], str]) -> str:
    """Put a sum in brackets, and a word with parameters too."""
    text = spell(kernel)
    is_word = spell is not repr and ":" in text and not isinstance(kernel, Product)
    return f"({text})" if is_word or isinstance(kernel, Sum) else text


@frozen
class Sum(_Composite):
    """Σ weight·part. A constant is a multiple of the polynomial 1."""

    parts: tuple[Kernel, ...]
    weights: tuple[float, ...]

    reference = "fastntk.reference.algebra:Sum"

    @cached
    def _by_part(self) -> dict[Kernel, float]:
        return dict(zip(self.parts, self.weights, strict=True))

    def _identity(self) -> tuple[Any, ...]:
        return Sum, frozenset(zip(self.parts, exact.value(self.weights), strict=True))

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"weights": tuple(map(exact.nearest, state["weights"]))})

    def _spelled(self, spell: Callable[[Any], str]) -> str:
        def term(part: Kernel, weight: float) -> str:
            if part == ONE and len(self.parts) > 1:
                return spell(weight)
            return ("" if weight == 1 else f"{spell(weight)} * ") + _grouped(part, spell)

        return " + ".join(map(term, self.parts, exact.value(self.weights)))

    def _expand(self) -> Coefficients:
        weights = [None if weight == 1 else Scaled.of(weight) for weight in self.weights]
        return SumCoefficients([part._expansion for part in self.parts], weights)

    def _traces(self) -> list[Scaled]:
        return [x._trace() * Scaled.of(w) for x, w in zip(self.parts, self.weights, strict=True)]

    def _trace(self) -> Scaled:
        return functools.reduce(operator.add, self._traces())

    def _surface(self) -> surface.Surface:
        surfaces, weights = [], []
        for part, weight in zip(self.parts, self.weights, strict=True):
            if weight != 1 and (weight - 1) * _excess(part) < 0:  # the weight brings it back
                surfaces.append(part._over_trace())
                weights.append(float((part._trace() * Scaled.of(weight)).value()))
            else:
                surfaces.append(part._surface())
                weights.append(weight)
        return surface.weighted(surfaces, weights)

    def _over_trace(self) -> surface.Surface:
        total = self._trace()
        shares = [float((trace / total).value()) for trace in self._traces()]
        return surface.weighted([part._over_trace() for part in self.parts], shares)

    def _space(self) -> space.Space:
        return space.union(*(part._space() for part in self.parts))

    def _log_eigenvalues(self, dim: int, degree: int) -> Floats:
        def of(part: Kernel, degrees: Floats) -> Floats:
            return part._log_eigenvalues(dim, int(degrees.max()))[degrees.astype(np.int64)]

        return log_total(self.parts, self.weights, of, np.arange(degree + 1.0))

    def _log_remainders(self, n: Floats, dim: int | None) -> Floats:
        return log_total(self.parts, self.weights, lambda part, n: part._log_remainders(n, dim), n)


@frozen
class Product(_Composite):
    """Π part^power."""

    parts: tuple[Kernel, ...]
    powers: tuple[int, ...]

    reference = "fastntk.reference.algebra:Product"

    def _identity(self) -> tuple[Any, ...]:
        return Product, frozenset(zip(self.parts, self.powers, strict=True))

    def _spelled(self, spell: Callable[[Any], str]) -> str:
        pairs = zip(self.parts, self.powers, strict=True)
        return " * ".join(_grouped(part, spell) + f" ** {m}" * (m > 1) for part, m in pairs)

    def _degree(self, degrees: tuple[int, ...]) -> int:
        return sum(map(operator.mul, degrees, self.powers))

    def _multiplied(self, items: list[Any], times: Callable[[Any, Any], Any]) -> Any:
        return _folded(
            [_raised(x, m, times) for x, m in zip(items, self.powers, strict=True)], times
        )

    def _expand(self) -> Coefficients:
        whole: Expansion = self._multiplied(
            [part._expansion for part in self.parts],
            lambda a, b: Expansion(ProductCoefficients(a, b)),
        )
        return whole.source

    def _trace(self) -> Scaled:
        product: Scaled = self._multiplied([part._trace() for part in self.parts], operator.mul)
        return product

    def _surface(self) -> surface.Surface:
        sizes = zip(self.parts, self.powers, strict=True)
        on_the_way = sum(abs(part._log_trace()) * power for part, power in sizes)
        if on_the_way > LOG_SAFE > abs(self._log_trace()):
            return surface.weighted([self._over_trace()], [float(self._trace().value())])
        return surface.multiplied([part._surface() for part in self.parts], self.powers)

    def _over_trace(self) -> surface.Surface:
        return surface.multiplied([part._over_trace() for part in self.parts], self.powers)

    def _normalised(self) -> surface.Surface:
        return surface.multiplied([part._normalised() for part in self.parts], self.powers)

    def _space(self) -> space.Space:
        functions: space.Space = self._multiplied([x._space() for x in self.parts], space.product)
        return functions


@frozen
class Normalized(_Composite):
    """K(x, y)/√(K(x, x) K(y, y))."""

    kernel: Kernel

    reference = "fastntk.reference.algebra:Normalized"

    @property
    def parts(self) -> tuple[Kernel, ...]:  # type: ignore[override]
        return (self.kernel,)

    def __repr__(self) -> str:
        inner = repr(self.kernel)
        return f"{f'({inner})' if isinstance(self.kernel, _Composite) else inner}.normalized()"

    def _spelled(self, spell: Callable[[Any], str]) -> str:
        inner = spell(self.kernel)
        if hasattr(self.kernel, "word"):
            return f"{inner}{',' if ':' in inner else ':'}normalized=true"
        return f"normalized({inner})"

    def _expand(self) -> Coefficients:
        return SumCoefficients([self.kernel._expansion], [Scaled.of(1.0) / self.kernel._trace()])

    def _trace(self) -> Scaled:
        return Scaled.of(1.0)

    def _stable_mixture(self) -> tuple[float, float] | None:
        return self.kernel._stable_mixture()

    def _log_eigenvalues(self, dim: int, degree: int) -> Floats:
        if self._expansion.has_tail:
            return super()._log_eigenvalues(dim, degree)
        return self.kernel._log_eigenvalues(dim, degree) - self.kernel._log_trace()

    def _log_remainders(self, n: Floats, dim: int | None) -> Floats:
        if self._expansion.has_tail:  # a difference of two huge logarithms would lose digits
            return super()._log_remainders(n, dim)
        return self.kernel._log_remainders(n, dim) - self.kernel._log_trace()

    @cached
    def _unit_surface(self) -> surface.Surface:
        return self.kernel._normalised()

    def _surface(self) -> surface.Surface:
        return self._unit_surface

    def _space(self) -> space.Space:
        inner = self.kernel._space()
        if space.homogeneity(inner) is not None:
            return space.with_radial(inner, space.norm_to(0))
        return space.scaled(inner, self.kernel._relative_diagonal, -0.5)

    def _gram_derivative(self, X: Any, direction: Direction, out: Floats) -> None:
        self.kernel._gram_derivative(X, direction, out)
        diagonal = self.kernel.diag(X)
        inverse = np.divide(1.0, diagonal, out=np.zeros(len(out)), where=diagonal > 0)
        halves, roots = out.diagonal() * inverse / 2, np.sqrt(inverse)
        for row, values, half, root in zip(out, self.gram(X), halves, roots, strict=True):
            row[:] = row * (root * roots) - values * (half + halves)
