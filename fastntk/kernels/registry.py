"""The families of kernels. The command, the scikit-learn classes and the campaigns read this list.

A family of the package is imported when it is first asked for, so that the command's help waits
for none, and a run waits only for its own.
"""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, dataclass_transform

if TYPE_CHECKING:
    from fastntk.kernels.gram_kernel import GramKernel

Family = TypeVar("Family", bound="type[GramKernel]")
Class = TypeVar("Class", bound=type)

_HOW_TO_DECLARE = "declare a parameter as in  scale: Annotated[float, extend.Real(0.1, 10)] = 1.0"
_RESERVED = ("bounds", "family", "kernel", "normalized", "theta")


class _Entry(NamedTuple):
    example: str  # of its word in the command
    name: str  # of its class
    home: "str | type[GramKernel]"  # the module of a built-in family, or a registered class

    @property
    def word(self) -> str:
        return self.example.partition(":")[0]

    def load(self) -> "type[GramKernel]":
        if not isinstance(self.home, str):
            return self.home
        family: type[GramKernel] = pkgutil.resolve_name(f"{self.home}:{self.name}")
        return family


_entries = [
    _Entry("ntk:depth=4,beta=1", "NTK", "fastntk.kernels.networks"),
    _Entry("nngp:depth=3", "NNGP", "fastntk.kernels.networks"),
    _Entry("laplace:sigma=2", "Laplace", "fastntk.kernels.exp_power"),
    _Entry("exppower:gamma=0.5,sigma=2", "ExpPower", "fastntk.kernels.exp_power"),
    _Entry("matern:nu=1.5", "Matern", "fastntk.kernels.matern"),
]


def examples() -> list[str]:
    return [entry.example for entry in _entries]


def words() -> list[str]:
    return [entry.word for entry in _entries]


def names() -> list[str]:
    """Return the names of the classes."""
    return [entry.name for entry in _entries]


def families() -> "list[type[GramKernel]]":
    return [entry.load() for entry in _entries]


def by_word(word: str) -> "type[GramKernel]":
    return _entries[words().index(word)].load()


def by_name(name: str) -> "type[GramKernel]":
    return _entries[names().index(name)].load()


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def frozen(family: Class) -> Class:
    """Make a kernel or a layer a frozen dataclass, whose annotated fields are its parameters."""
    dataclasses.dataclass(frozen=True, eq=False, repr=False)(family)
    return family


def _check_fields(family: Any) -> None:
    """Refuse an argument that equality, the command or scikit-learn would not know of."""
    from fastntk._arguments import parameters

    declared = {parameter.name for parameter in parameters.of(family)}
    for field in dataclasses.fields(family):
        if field.init and field.name not in declared:
            raise TypeError(f"{field.name} of {family.__name__} has no range; {_HOW_TO_DECLARE}")
        if field.name in _RESERVED:
            raise TypeError(
                f"no parameter may be called {field.name}, which scikit-learn's class uses"
            )


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def register(family: Family) -> Family:
    """Make a family from outside the package `frozen`, and list it.

    A class of the same name and word takes the place of an earlier one, as when a notebook's cell
    is run again.
    """
    from fastntk._arguments import parameters

    if "__init__" in vars(family) and "__dataclass_fields__" not in vars(family):
        raise TypeError(f"{family.__name__} must not define __init__; {_HOW_TO_DECLARE}")
    _check_fields(frozen(family))
    word = getattr(family, "word", None)
    if not (isinstance(word, str) and word.isidentifier() and word.islower()):
        raise ValueError(f"word must be a name in lower case, not {word!r}")
    new = _Entry(parameters.example(family), family.__name__, family)
    for old in list(_entries):
        is_built_in = isinstance(old.home, str)
        if old.word == new.word and old.name == new.name and not is_built_in:
            _entries.remove(old)
        elif old.word == new.word or old.name == new.name:
            raise ValueError(f"{new.name}, {new.word!r} clashes with {old.name}, {old.word!r}")
    _entries.append(new)
    return family
