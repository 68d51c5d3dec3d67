"""What a family of kernels says of itself. `base` builds every public method on this."""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np

from fastntk._arguments import limits, parameters
from fastntk._arguments.draws import Draws
from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import Coefficients, Expansion
from fastntk.gram import surface
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.spectrum import interpolation, record
from fastntk.spectrum.eigenvalues import DegreeError
from fastntk.spectrum.remainders import Remainders

_UNIT = 1e-6  # how far from 1 the length of a row on the sphere may be, as after float32
LOG_LARGEST = math.log(1e308)
LOG_SAFE = 690.0  # log K(1); within it either way, the values have all their digits


@functools.cache
def _field_names(family: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(family)]


class Family(ABC):
    """A frozen value whose parameters are annotated dataclass fields; see `parameters`.

    A new family sets `word` and writes `_expand` and `_values`. The rest has defaults.
    """

    word: ClassVar[str]  # its name in the command
    # What makes its mpmath model from its parameters, or "module:name" of that.
    reference: ClassVar[Any] = None
    popularity: ClassVar[float] = 2  # its weight among a campaign's draws

    stationary: ClassVar[bool] = False  # whether K(x, y) depends on x − y alone
    on_sphere_only: ClassVar[bool] = True  # false if it writes `_entries` and `_diagonal`
    overflow_remedy: ClassVar[str] = "smaller parameters"
    foreign_names: ClassVar[Mapping[str, str]] = {}  # advice by `parameters.bare` name

    @abstractmethod
    def _expand(self) -> Coefficients:
        """Return the source of the Maclaurin coefficients."""

    @abstractmethod
    def _values(self, u: Floats) -> Floats:
        """Return K at an array of cosines in [−1, 1], which it may overwrite."""

    def _refuse_overflow(self) -> None:
        """A family whose K(1) may overflow calls this before it gives values."""
        if self.log_trace() > LOG_LARGEST:
            raise ValueError(
                f"the values of {self} overflow float64; its coefficients and spectrum are there "
                f"with log=True, or use {self.overflow_remedy}"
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

    def _entries(self, left: Rows, right: Rows, by_log: str | None) -> Entries:
        """Return how to fill the Gram matrix, or its derivative by a parameter's logarithm."""

        def of(tile: Tile) -> Floats:
            u, shape = tile.cosines().ravel(), tile.products.shape
            return (self._slopes(u, by_log) if by_log else self._values(u)).reshape(shape)

        return Entries(of, cost=100)

    def _surface(self) -> surface.Surface:
        return surface.Surface(self._values, self._diagonal, self._entries)

    def _level(self) -> surface.Surface:
        """Return K/K(1). A family whose K(1) may leave float64's range has a way of its own."""
        if abs(self.log_trace()) > LOG_SAFE:
            raise ValueError(
                f"the values of {self} are too far outside float64's range to be normalised, as "
                f"K(1) is {multiprecision.text(self.log_trace(), 3)}; its table and spectrum are there"
            )
        return surface.weighted([self._surface()], [1 / float(self.trace().value())])

    def _normalised(self) -> surface.Surface:
        return surface.normalised(self._level())

    def _log_eigenvalues(self, dim: int, degree: int) -> Floats:
        return interpolation.all_logs(self.expansion, dim, degree)

    def _log_remainders(self, n: Floats, dim: int | None) -> Floats:
        return self._remainders.logs(n, dim)

    def modes(self, dim: int, degree: int) -> record.Modes:
        """Return the spectrum up to a degree, as a rule for sums over it."""
        if self.expansion.has_tail:
            return record.condensed(self.expansion, dim, degree)
        if degree > limits.DEGREE:
            raise DegreeError(
                "degree must be lower", self.expansion.source.why_no_further, limits.DEGREE
            )
        return record.listed(dim, np.arange(degree + 1.0), self._log_eigenvalues(dim, degree))

    def trace(self) -> Scaled:
        """Return K(1), the sum of the coefficients and of the eigenvalues."""
        return Scaled.of(self._values(np.ones(1))[0])

    def log_trace(self) -> float:
        return float(self.trace().log())

    def require(self, purpose: str) -> None:  # noqa: B027
        """Refuse "eigenvalues", "remainders" or a "comparison", if the bounds would not hold."""

    def length_scale(self) -> float | None:
        """Return log₁₀ of the distance over which K changes, if the kernel has one."""
        return None

    def longest_row(self) -> float:
        """Return the length up to which a campaign may draw rows."""
        return math.inf

    def stable_mixture(self) -> tuple[float, float] | None:
        """Return (a, σ) if K(x, y) = exp(−‖x − y‖^2a/σ) with a < 1, for comparisons on R^d."""
        return None

    @classmethod
    def draw(cls, draws: Draws) -> Self:
        """Return a random kernel for a campaign."""
        return cls(**{p.name: p.range.draw(draws) for p in parameters.of(cls)})

    @classmethod
    def example(cls) -> str:
        required = (p for p in parameters.of(cls) if p.required)
        return str(cls(**{parameter.name: parameter.range.typical for parameter in required}))

    @classmethod
    def refuse_foreign(cls, names: Iterable[str]) -> None:
        """Refuse a parameter of another library, with the way to convert it."""
        for name in names:
            if advice := cls.foreign_names.get(parameters.bare(name)):
                raise TypeError(f"{cls.__name__} has no parameter {name!r}; {advice}")

    def __new__(cls, *_: Any, **keywords: Any) -> Self:
        if keywords:
            cls.refuse_foreign(name for name in keywords if not hasattr(cls, name))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for name, allowed, default, _ in parameters.of(type(self)):
            if (value := getattr(self, name)) is not default or type(value) is int:
                self.__dict__[name] = allowed.check(name, value)

    def parameters(self) -> dict[str, Any]:
        """Return the arguments that make this kernel."""
        return {name: getattr(self, name) for name, *_ in parameters.of(type(self))}

    def model_arguments(self) -> dict[str, Any]:
        """Return those of its `reference`, which gets a model in place of each kernel."""
        return self.parameters()

    @cached
    def expansion(self) -> Expansion:
        """The coefficients, with what has been computed of them so far."""
        return Expansion(self._expand(), self.trace)

    @cached
    def _remainders(self) -> Remainders:
        return Remainders(self.expansion, self.trace())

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
        return {name: getattr(self, name) for name in _field_names(type(self))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A parameter that the pickle's release did not have takes its default."""
        self.__dict__.update(state)
        self.__post_init__()
