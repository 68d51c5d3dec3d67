"""A kernel's parameters, each declared once as the annotation of a dataclass field:

    sigma: Annotated[float, Real(1e-300, 1e300, tuned=(1e-5, 1e5))] = 1.0

The constructor's checks, the command's words and the scikit-learn classes all read this.
"""

import dataclasses
import functools
import re
import typing
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

from fastntk._arguments import checks, exact


class Range(ABC):
    """The values that a parameter may take."""

    @abstractmethod
    def check(self, name: str, value: object) -> Any:
        """Return the value in its one stored type, or raise an error that names the parameter."""

    @property
    @abstractmethod
    def typical(self) -> Any:
        """A value for examples, and for scikit-learn, where every parameter needs a default."""

    @abstractmethod
    def __str__(self) -> str:
        """Say what is allowed."""


@dataclass(frozen=True)
class Whole(Range):
    """The whole numbers from `low` to `high`."""

    low: int
    high: int

    def check(self, name: str, value: object) -> int:
        return checks.whole(name, value, self.low, self.high)

    @property
    def typical(self) -> int:
        return min(max(1, self.low), self.high)

    def __str__(self) -> str:
        return f"a whole number {checks.span(self.low, self.high)}"


@dataclass(frozen=True)
class Real(Range):
    """The real numbers from `low` to `high`.

    `tuned` are the default bounds within which scikit-learn tunes the parameter; without them it
    stays fixed. `words` describe the range in errors, where its two ends would not. With `or_zero`,
    0 is allowed too.
    """

    low: float
    high: float
    tuned: tuple[float, float] | None = None
    words: str = ""
    or_zero: bool = False

    def check(self, name: str, value: object) -> float:
        if type(value) is float and self.low <= value <= self.high:  # quick, for long lists
            return value + 0.0  # never −0.0
        if self.or_zero and checks.scalar(value) == 0:
            return 0.0
        return checks.parameter(name, value, self.low, self.high, allowed=self)

    @property
    def typical(self) -> float:
        return 1.0 if self.low <= 1 <= self.high else (self.low + self.high) / 2

    def __str__(self) -> str:
        if self.words:
            return self.words
        numbers = f"a number {checks.span(self.low, self.high)}"
        return f"0 or {numbers}" if self.or_zero else numbers


@dataclass(frozen=True, eq=False)
class Choice(Range):
    """One of some names, which may be written in any case and with any separators."""

    options: Collection[str]

    def check(self, name: str, value: object) -> str:
        spellings = {bare(option): option for option in self.options}
        if isinstance(value, str) and bare(value) in spellings:
            return spellings[bare(value)]
        return checks.choice(name, value, self.options)  # raises the error that lists them

    @property
    def typical(self) -> str:
        return next(iter(self.options))

    def __str__(self) -> str:
        return " or ".join(self.options)


class Flag(Range):
    """True or False."""

    typical = False

    def check(self, name: str, value: object) -> bool:
        return checks.flag(name, value)

    def __str__(self) -> str:
        return "true or false"


@dataclass(frozen=True)
class Each(Range):
    """One value of another range, or a list of them, which is stored as a tuple."""

    entry: Range

    def check(self, name: str, value: Any) -> Any:
        if not is_list(value):
            return self.entry.check(name, value)
        entry_name = f"each entry of {name}"
        check_entry = self.entry.check
        return tuple([check_entry(entry_name, entry) for entry in value])

    @property
    def typical(self) -> Any:
        return self.entry.typical

    def __str__(self) -> str:
        return f"{self.entry}, or a list in brackets with one for each layer"


def is_list(value: object) -> bool:
    """Say whether a value has entries in some order, as a list, a generator or a vector has."""
    if isinstance(value, str | Set | Mapping) or not isinstance(value, Iterable):
        return False
    return getattr(value, "ndim", 1) != 0


def bare(name: str) -> str:
    """Return a name in lower case and without separators, so that its spellings compare equal."""
    return re.sub(r"[-_\s]", "", name).lower()


class Parameter(NamedTuple):
    """One parameter of a family, as its dataclass declares it."""

    name: str
    range: Range
    default: Any  # dataclasses.MISSING if it is required
    keyword_only: bool

    @property
    def required(self) -> bool:
        return self.default is dataclasses.MISSING


# The command and scikit-learn make a kernel from parameters alone, and cannot call its method
# `normalized`. There every family takes this parameter too.
NORMALIZED = Parameter("normalized", Flag(), default=False, keyword_only=True)


@functools.cache
def of(family: Any) -> tuple[Parameter, ...]:
    """Return the parameters of a dataclass, in the order of its constructor."""
    hints = typing.get_type_hints(family, include_extras=True)
    declared = []
    for field in dataclasses.fields(family):
        for annotation in getattr(hints[field.name], "__metadata__", ()):
            if field.init and isinstance(annotation, Range):
                keyword_only = field.kw_only is True
                declared.append(Parameter(field.name, annotation, field.default, keyword_only))
    return tuple(sorted(declared, key=lambda parameter: parameter.keyword_only))


def refuse_foreign(family: Any, names: Iterable[str]) -> None:
    """Refuse a parameter of another library, with the way to convert it."""
    for name in names:
        advice = family._foreign_names.get(bare(name))
        if advice:
            raise TypeError(f"{family.__name__} has no parameter {name!r}; {advice}")


def example(family: Any) -> str:
    """Return the command's word for a typical kernel of a family."""
    required = [parameter for parameter in of(family) if parameter.required]
    return str(family(**{parameter.name: parameter.range.typical for parameter in required}))


def text(value: object) -> str:
    """Return a parameter's value as the command spells it."""
    if isinstance(value, tuple):
        return f"[{','.join(map(text, value))}]"
    if isinstance(value, Fraction | Decimal):
        return exact.text(value)
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0")
