"""What a family of kernels says of itself. `base` builds every public method on this."""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Self, cast

import numpy as np

from fastntk._arguments import exact, limits, parameters
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients, Expansion, laws
from fastntk.coefficients.algebra.products import ProductCoefficients
from fastntk.gram import space, surface
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.spectrum import cube, interpolation, record, tabled
from fastntk.spectrum.eigenvalues import DegreeError
from fastntk.spectrum.remainders import Remainders

_UNIT = 1e-6  # how far from 1 the length of a row on the sphere may be, as after float32
LOG_LARGEST = math.log(1e308)
LOG_SAFE = 690.0  # log K(1); within it either way, the values have all their digits


@functools.cache
def _field_names(family: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(family)]


def _in_floats(held: Any) -> Any:
    if isinstance(held, tuple):
        return tuple(map(_in_floats, held))
    if isinstance(held, Family):
        return held._in_floats()
    return float(held) if isinstance(held, exact.Rounded) else held


class Family(ABC):
    """A frozen value whose parameters are annotated dataclass fields; see `parameters`.

    A new family sets `word` and writes `_expand` and `_values`. The rest has defaults.
    """

    word: ClassVar[str]  # its name in the command
    # What makes its mpmath model from its parameters, or "module:name" of that.
    reference: ClassVar[Any] = None

    stationary: ClassVar[bool] = False  # whether K(x, y) depends on x − y alone
    _overflow_remedy: ClassVar[str] = "smaller parameters"
    _foreign_names: ClassVar[Mapping[str, str]] = {}  # advice by `parameters.bare` name

    @abstractmethod
    def _expand(self) -> Coefficients:
        """Return the source of the Maclaurin coefficients."""

    @abstractmethod
    def _values(self, u: Floats) -> Floats:
        """Return K at an array of cosines in [−1, 1], which it may overwrite."""

    def _refuse_overflow(self) -> None:
        """A family whose K(1) may overflow calls this before it gives values."""
        if self._log_trace() > LOG_LARGEST:
            raise ValueError(
                f"the values of {self} overflow float64; its coefficients and spectrum are there "
                f"with log=True, or use {self._overflow_remedy}"
            )

    def _slopes(self, u: Floats, name: str) -> Floats:
        """Return the derivative of `_values` by the logarithm of a parameter that is tuned."""
        raise TypeError(f"{type(self).__name__} has no derivative by {name}")

    def _diagonal(self, points: Rows) -> Floats:
        """Return K(x, x) for each row; inf will be refused."""
        if (off := abs(points.norm - 1) > _UNIT).any():
            raise ValueError(
                f"{self} is defined on the sphere alone, so {points.name} must have rows of length "
                f"1, within 1e-6, but row {off.argmax()} has length {points.norm[off.argmax()]:.9g}"
            )
        return np.full(len(points), self._values(np.ones(1))[0])

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        """Return how to fill the Gram matrix, or its derivative by a parameter's logarithm."""

        def of(tile: Tile) -> Floats:
            u, shape = tile.cosines().ravel(), tile.products.shape
            return (self._slopes(u, direction.parameter) if direction else self._values(u)).reshape(
                shape
            )

        return Entries(of, cost=100)

    def _surface(self) -> surface.Surface:
        return surface.Surface(self._values, self._diagonal, self._entries)

    def _over_trace(self) -> surface.Surface:
        """Return K/K(1). A family whose K(1) may leave float64's range has a way of its own."""
        if abs(self._log_trace()) > LOG_SAFE:
            raise ValueError(
                f"the values of {self} are too far outside float64's range to be normalised; its "
                "table and spectrum are there"
            )
        return surface.weighted([self._surface()], [1 / float(self._trace().value())])

    def _normalised(self) -> surface.Surface:
        return surface.normalised(self._over_trace())

    def _relative_diagonal(self, points: Rows) -> Floats:
        """Return K(x, x)/K(1)."""
        return self._over_trace().diagonal(points)

    def _finite_orders(self, parity: int) -> list[int] | None:
        """Return the orders of one parity whose coefficients are not zero, if they are so few."""
        law = self._expansion.laws[parity]
        return self._orders_below(law.last + 1, parity) if isinstance(law, laws.Finite) else None

    def _orders_below(self, stop: int, parity: int) -> list[int]:
        mantissas = self._expansion.head(stop).mantissa
        return [n for n in range(parity, stop, 2) if mantissas[n]]

    def _space(self) -> space.Space:
        """Return the functions that it can fit, or more. On the sphere its series says which."""
        if type(self)._diagonal is not Family._diagonal:
            return space.EVERYTHING
        terms = []
        for parity in (space.EVEN, space.ODD):
            orders = self._finite_orders(parity)
            if orders is None:
                terms.append(space.Term(parity, math.inf, None))
            else:
                terms += map(space.monomials, orders)
        return space.with_radial(terms, space.norm_to(0))

    def _log_eigenvalues(self, dim: int, degree: int) -> Floats:
        return interpolation.all_logs(self._expansion, dim, degree)

    def _log_on_cube(self, dim: int, degree: int) -> Floats:
        with np.errstate(under="ignore"):
            return cube.logs(self._expansion, dim, degree)

    def _log_remainders(self, n: Floats, dim: int | None) -> Floats:
        return self._remainders.logs(n, dim)

    def _spectra(self, dim: int) -> record.Spectra:
        self._require("eigenvalues")
        expansion, logs = self._expansion, functools.partial(self._log_eigenvalues, dim)

        def up_to(last: int) -> record.Spectrum:
            if expansion.has_tail:
                found = record.condensed(expansion, dim, last)
            elif last <= limits.DEGREE:
                found = record.listed(dim, np.arange(last + 1.0), logs(last))
            else:
                reason = expansion.source.why_no_further
                raise DegreeError("degree must be lower", reason, limits.DEGREE)
            return record.with_remainder(found, dim, self._log_trace())

        def log_remainder(last: int) -> float:
            self._require("remainders")
            return float(self._log_remainders(np.array([float(last)]), dim)[0])

        @functools.cache
        def log_squares() -> float:
            """That is λ₀ of K². Only a table may end before T·λ is small."""
            if expansion.has_tail:
                return math.inf
            square = Expansion(ProductCoefficients(expansion, expansion))
            return float(np.fmin(tabled.logs(square, dim, np.zeros(1))[0], np.inf))

        law = laws.slower(*expansion.laws)
        is_power = expansion.has_tail and isinstance(law, laws.Power) and not law.log_radius.high
        exponent = float(cast(laws.Power, law).exponent) if is_power else None
        return record.Spectra(dim, up_to, log_remainder, logs, log_squares, exponent)

    def _trace(self) -> Scaled:
        """Return K(1), however large or small it is."""
        return Scaled.of(self._values(np.ones(1))[0])

    def _log_trace(self) -> float:
        return float(self._trace().log())

    def _require(self, purpose: str) -> None:  # noqa: B027
        """Refuse "eigenvalues", "remainders" or a "comparison", if the bounds would not hold."""

    def _stable_mixture(self) -> tuple[float, float] | None:
        """Return (a, σ) if K(x, y) = exp(−‖x − y‖^2a/σ) with a < 1, for comparisons on R^d."""
        return None

    def __new__(cls, *_: Any, **keywords: Any) -> Self:
        if keywords:
            parameters.refuse_foreign(cls, [name for name in keywords if not hasattr(cls, name)])
        return super().__new__(cls)

    def __post_init__(self) -> None:
        given = self.__dict__
        for name, allowed, default, _ in parameters.of(type(self)):
            if (value := given[name]) is not default or type(value) is int:
                given[name] = allowed.check(name, value)

    def parameters(self) -> dict[str, Any]:
        """Return the arguments that make this kernel. Its attributes have the nearest floats."""
        return {name: exact.value(getattr(self, name)) for name, *_ in parameters.of(type(self))}

    def _in_floats(self) -> Self:
        """Return the kernel that the float64 code computes, whose parameters are plain floats."""
        state = self.__getstate__()
        rounded = state | {name: _in_floats(getattr(self, name)) for name in state}
        if rounded == state:
            return self
        kernel = object.__new__(type(self))
        kernel.__setstate__(rounded)
        return kernel

    def _model_arguments(self) -> dict[str, Any]:
        """Return those of its `reference`, which gets a model in place of each kernel."""
        return self.parameters()

    @cached
    def _expansion(self) -> Expansion:
        """The coefficients, with what has been computed of them so far."""
        return Expansion(self._expand(), self._trace)

    @cached
    def _remainders(self) -> Remainders:
        return Remainders(self._expansion, self._trace())

    def _defaults(self) -> dict[str, Any]:
        """Return the values at which parameters go without saying."""
        return {p.name: p.default for p in parameters.of(type(self)) if p.keyword_only}

    def _named(self) -> dict[str, Any]:
        defaults = self._defaults()
        given = self.parameters().items()
        return {name: x for name, x in given if name not in defaults or x != defaults[name]}

    def __str__(self) -> str:
        """Return the kernel as the command spells it."""
        listed = ",".join(f"{name}={parameters.text(x)}" for name, x in self._named().items())
        return f"{self.word}:{listed}" if listed else self.word

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={value!r}" for name, value in self._named().items())
        return f"{type(self).__name__}({listed})"

    def _identity(self) -> tuple[Any, ...]:
        return type(self), *self.__getstate__().values()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Family) and self._identity() == other._identity()

    @cached
    def _hash(self) -> int:
        return hash(self._identity())

    def __hash__(self) -> int:
        return self._hash

    def __getstate__(self) -> dict[str, Any]:
        """Leave out all that was computed."""
        return {name: exact.value(getattr(self, name)) for name in _field_names(type(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that the pickle's release did not have takes its default."""
        defaults = {p.name: p.default for p in parameters.of(type(self)) if not p.required}
        self.__dict__.update(defaults | state)
        self.__post_init__()
