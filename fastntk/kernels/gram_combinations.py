"""Sums, products and normalisations of any kernels, as far as Gram matrices go.

Each of them is positive definite again; for the product that is Schur's theorem (1911). Where all
parts are functions of the cosine, the subclasses in `combinations` add the series and the spectra.
Stored pickles name this module.
"""

import operator
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from fastntk._arguments import exact, parameters
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Flags, Floats
from fastntk.gram import space, surface
from fastntk.gram.direction import Direction
from fastntk.gram.gradient import GradientEntries
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.kernels.polynomial import ONE, Polynomial
from fastntk.kernels.registry import frozen

Factor = TypeVar("Factor")
Spelling: TypeAlias = Callable[[Any], str]  # of a kernel or a number: `repr`, or `_as_typed`


class Size(NamedTuple):
    """What limits an expression. A kernel that is no polynomial counts as of degree 1."""

    nesting: int
    terms: int
    degree: int


def size_of(kernel: GramKernel) -> Size:
    if isinstance(kernel, Composite):
        return kernel._size
    degree = len(kernel.coefficients) - 1 if isinstance(kernel, Polynomial) else 1
    return Size(nesting=0, terms=1, degree=degree)


def _as_typed(item: Any) -> str:
    """Return a kernel or a number as the command spells it."""
    return str(item) if isinstance(item, GramKernel) else parameters.text(item)


def _as_operand(kernel: GramKernel, spell: Spelling) -> str:
    """Spell a factor. A sum needs brackets, and so does a word with parameters."""
    text = spell(kernel)
    has_parameters = spell is _as_typed and ":" in text and not isinstance(kernel, GramProduct)
    if has_parameters or isinstance(kernel, GramSum):
        return f"({text})"
    return text


class Composite(GramKernel):
    """A kernel that is made of others. A subclass writes `_surface` and `_spelled`."""

    parts: tuple[GramKernel, ...]

    _overflow_remedy = "its .normalized()"

    @cached
    def _size(self) -> Size:
        sizes = [size_of(part) for part in self.parts]
        return Size(
            nesting=1 + max(size.nesting for size in sizes),
            terms=sum(size.terms for size in sizes),
            degree=self._degree([size.degree for size in sizes]),
        )

    def _degree(self, degrees: list[int]) -> int:
        """Return the degree of the whole, given those of the parts."""
        return max(degrees)

    @property
    def stationary(self) -> bool:  # type: ignore[override]
        return all(part.stationary or part == ONE for part in self.parts)

    def _flattened(self, name: str, data: Any) -> Any:
        """Have each part check the data as it was given. Any that flattens it does so alike."""
        by_part = [part._flattened(name, data) for part in self.parts]
        return next((rows for rows in by_part if rows is not data), data)

    def _diagonal(self, points: Rows) -> Floats:
        return self._surface().diagonal(points)

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        return self._surface().entries(left, right, direction)

    def _gradients(self, left: Rows, right: Rows) -> GradientEntries:
        return self._surface().gradients(left, right)

    def parameters(self) -> dict[str, Any]:
        return self.__getstate__()

    @abstractmethod
    def _spelled(self, spell: Spelling) -> str:
        """Return the expression, with its kernels and numbers as `spell` gives them."""

    def __str__(self) -> str:
        return self._spelled(_as_typed)

    def __repr__(self) -> str:
        return self._spelled(repr)


@frozen
class GramSum(Composite):
    """Σ weight·part. A constant is a multiple of the polynomial 1."""

    parts: tuple[GramKernel, ...]
    weights: tuple[float, ...]

    reference = "fastntk.reference.algebra:SumModel"

    @cached
    def _weight_by_part(self) -> dict[GramKernel, float]:
        return dict(zip(self.parts, self.weights, strict=True))

    def _identity(self) -> tuple[Any, ...]:
        return GramSum, frozenset(zip(self.parts, exact.value(self.weights), strict=True))

    def __setstate__(self, state: dict[str, Any]) -> None:
        weights = tuple(map(exact.nearest, state["weights"]))
        super().__setstate__(state | {"weights": weights})

    def _spelled(self, spell: Spelling) -> str:
        def term(part: GramKernel, weight: float) -> str:
            if part == ONE and len(self.parts) > 1:
                return spell(weight)
            if weight == 1:
                return _as_operand(part, spell)
            return f"{spell(weight)} * {_as_operand(part, spell)}"

        return " + ".join(map(term, self.parts, exact.value(self.weights)))

    def _surface(self) -> surface.Surface:
        return surface.weighted([part._surface() for part in self.parts], self.weights)

    def _normalised(self) -> surface.Surface:
        is_multiple = len(self.parts) == 1
        return self.parts[0]._normalised() if is_multiple else super()._normalised()

    def _may_vanish(self, points: Rows) -> Flags:
        return np.asarray(np.all([part._may_vanish(points) for part in self.parts], axis=0))

    def _space(self) -> space.Space:
        return space.union(*(part._space() for part in self.parts))


def _raised(base: Factor, power: int, times: Callable[[Factor, Factor], Factor]) -> Factor:
    """Return base^power, by repeated squaring."""
    if power == 1:
        return base
    root = _raised(base, power // 2, times)
    square = times(root, root)
    return times(square, base) if power % 2 else square


def _folded(factors: list[Factor], times: Callable[[Factor, Factor], Factor]) -> Factor:
    """Return the product, taken as a balanced tree so that rounding errors pass few steps."""
    if len(factors) == 1:
        return factors[0]
    half = len(factors) // 2
    return times(_folded(factors[:half], times), _folded(factors[half:], times))


@frozen
class GramProduct(Composite):
    """Π part^power."""

    parts: tuple[GramKernel, ...]
    powers: tuple[int, ...]

    reference = "fastntk.reference.algebra:ProductModel"

    def _identity(self) -> tuple[Any, ...]:
        return GramProduct, frozenset(zip(self.parts, self.powers, strict=True))

    def _spelled(self, spell: Spelling) -> str:
        def factor(part: GramKernel, power: int) -> str:
            base = _as_operand(part, spell)
            return base if power == 1 else f"{base} ** {power}"

        return " * ".join(map(factor, self.parts, self.powers))

    def _degree(self, degrees: list[int]) -> int:
        return sum(map(operator.mul, degrees, self.powers))

    def _multiplied(
        self, bases: Sequence[Factor], times: Callable[[Factor, Factor], Factor]
    ) -> Factor:
        """Return Π base^power for things that stand for the parts, and multiply by `times`."""
        pairs = zip(bases, self.powers, strict=True)
        return _folded([_raised(base, power, times) for base, power in pairs], times)

    def _surface(self) -> surface.Surface:
        return surface.multiplied([part._surface() for part in self.parts], self.powers)

    def _normalised(self) -> surface.Surface:
        return surface.multiplied([part._normalised() for part in self.parts], self.powers)

    def _may_vanish(self, points: Rows) -> Flags:
        """A product is truly 0 only where a part is. Elsewhere its 0 is an underflow."""
        is_zero = [part._may_vanish(points) & (part._diagonal(points) == 0) for part in self.parts]
        return np.asarray(np.any(is_zero, axis=0))

    def _space(self) -> space.Space:
        return self._multiplied([part._space() for part in self.parts], space.product)


@frozen
class GramNormalized(Composite):
    """K(x, y)/√(K(x, x) K(y, y))."""

    kernel: GramKernel

    reference = "fastntk.reference.algebra:NormalizedModel"

    @property
    def parts(self) -> tuple[GramKernel, ...]:  # type: ignore[override]
        return (self.kernel,)

    def __repr__(self) -> str:
        if isinstance(self.kernel, Composite):
            return f"({self.kernel!r}).normalized()"
        return f"{self.kernel!r}.normalized()"

    def _spelled(self, spell: Spelling) -> str:
        inner = spell(self.kernel)
        if not hasattr(self.kernel, "word"):
            return f"normalized({inner})"
        separator = "," if ":" in inner else ":"
        return f"{inner}{separator}normalized=true"

    @cached
    def _unit_surface(self) -> surface.Surface:
        return self.kernel._normalised()

    def _surface(self) -> surface.Surface:
        return self._unit_surface

    def _gram_derivative(self, X: Any, direction: Direction, out: Floats) -> None:
        """Write C′ for C = K_ij/√(K_ii K_jj), which is

        C′_ij = K′_ij/√(K_ii K_jj) − C_ij·(K′_ii/2K_ii + K′_jj/2K_jj).
        """
        self.kernel._gram_derivative(X, direction, out)
        diagonal = self.kernel.diag(X)
        inverses = np.divide(1.0, diagonal, out=np.zeros(len(out)), where=diagonal > 0)
        inverse_roots = np.sqrt(inverses)
        half_rates = out.diagonal() * inverses / 2
        correlations = self.gram(X)
        for i in range(len(out)):  # a row at a time, so that no third matrix is needed
            scaled = out[i] * (inverse_roots[i] * inverse_roots)
            out[i] = scaled - correlations[i] * (half_rates[i] + half_rates)
