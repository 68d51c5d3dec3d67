"""A kernel as a value: it is made of its parameters, and is compared, printed and pickled by them.

The parameters are the annotated fields of a frozen dataclass; see `_arguments.parameters`. Whatever
a kernel computes and keeps is no part of its value.
"""

import dataclasses
import functools
from abc import ABC
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from fastntk._arguments import exact, parameters
from fastntk._runtime.cached import cached


@functools.cache
def _field_names(family: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(family)]


def _in_floats(value: Any) -> Any:
    """Return a field's value with every number that remembers an exact one as a plain float."""
    if isinstance(value, tuple):
        return tuple(map(_in_floats, value))
    if isinstance(value, FrozenValue):
        return value._in_floats()
    if isinstance(value, exact.Rounded):
        return float(value)
    return value


def _fingerprint(value: Any) -> str:
    """Return a text for a field's value. A user's function has its samples beside it."""
    if isinstance(value, tuple | list):
        return f"({','.join(map(_fingerprint, value))})"
    if isinstance(value, dict):
        return _fingerprint(list(value.items()))
    if isinstance(value, FrozenValue) or hasattr(value, "kinks"):
        return type(value).__qualname__ + _fingerprint(value.__getstate__())
    return getattr(value, "__qualname__", "function") if callable(value) else repr(value)


class FrozenValue(ABC):
    word: ClassVar[str]  # the family's name in the command
    # Advice on the parameters of other libraries, by their `parameters.bare` names.
    _foreign_names: ClassVar[Mapping[str, str]] = {}

    def __new__(cls, *_: Any, **keywords: Any) -> Self:
        if not hasattr(cls, "__dataclass_fields__"):
            raise TypeError(
                f"{cls.__name__} is not a family of kernels; write a subclass under "
                "@fastntk.extend.register, as docs/code.md shows"
            )
        if keywords:
            unknown = [name for name in keywords if not hasattr(cls, name)]
            parameters.refuse_foreign(cls, unknown)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        """Check each parameter, and store it in its one type."""
        fields = self.__dict__
        for parameter in parameters.of(type(self)):
            value = fields[parameter.name]
            # A default is trusted, but a small int is one object wherever it comes from.
            if value is not parameter.default or type(value) is int:
                fields[parameter.name] = parameter.range.check(parameter.name, value)

    def parameters(self) -> dict[str, Any]:
        """Return the arguments that make this kernel. Its attributes have the nearest floats."""
        names = (parameter.name for parameter in parameters.of(type(self)))
        return {name: exact.value(getattr(self, name)) for name in names}

    def _in_floats(self) -> Self:
        """Return the kernel that the float64 code computes, whose parameters are plain floats."""
        state = self.__getstate__()
        rounded = {name: _in_floats(getattr(self, name)) for name in state}
        if rounded == state:
            return self
        kernel = object.__new__(type(self))
        kernel.__setstate__(rounded)
        return kernel

    def _defaults(self) -> dict[str, Any]:
        """Return the values at which parameters are left out of the kernel's text."""
        return {
            parameter.name: parameter.default
            for parameter in parameters.of(type(self))
            if parameter.keyword_only
        }

    def _named(self) -> dict[str, Any]:
        """Return the parameters that the kernel's text shows."""
        defaults = self._defaults()
        return {
            name: value
            for name, value in self.parameters().items()
            if name not in defaults or value != defaults[name]
        }

    @classmethod
    def _cleared_by(cls, changes: dict[str, Any]) -> dict[str, None]:
        """Return None for each parameter that does not apply beside these unchecked arguments."""
        return {}

    def _replaced(self, changes: dict[str, Any]) -> Self:
        """Return the kernel with other parameters. A default that depends on those follows them."""
        return type(self)(**self._named() | self._cleared_by(changes) | changes)

    def __str__(self) -> str:
        """Return the kernel as the command spells it."""
        settings = [f"{name}={parameters.text(value)}" for name, value in self._named().items()]
        if not settings:
            return self.word
        return f"{self.word}:{','.join(settings)}"

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._named().items())
        return f"{type(self).__name__}({arguments})"

    def _identity(self) -> tuple[Any, ...]:
        """Return what two equal kernels have in common."""
        return type(self), *self.__getstate__().values()

    def _fingerprint(self) -> str:
        """Return a text that is the same in every process, and that no other value has."""
        return _fingerprint(self)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FrozenValue) and self._identity() == other._identity()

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
        for parameter in parameters.of(type(self)):
            if not parameter.required:
                self.__dict__[parameter.name] = parameter.default
        self.__dict__.update(state)
        self.__post_init__()
