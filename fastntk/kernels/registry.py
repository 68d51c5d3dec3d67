"""The families of kernels. The command, the scikit-learn classes and the campaigns read this list.

A family of the package is imported when it is first asked for, so that the command's help waits
for none, and a run waits only for its own.
"""

import dataclasses
import pkgutil
from typing import TYPE_CHECKING, Any, TypeVar, dataclass_transform

if TYPE_CHECKING:
    from fastntk.kernels.base import Kernel

Family = TypeVar("Family", bound="type[Kernel]")

# One line for each family: an example of its word, and where its class is.
_homes: dict[str, Any] = {
    "ntk:depth=4,beta=1": "fastntk.kernels.networks:NTK",
    "nngp:depth=3": "fastntk.kernels.networks:NNGP",
    "laplace:sigma=2": "fastntk.kernels.exp_power:Laplace",
    "exppower:gamma=0.5,sigma=2": "fastntk.kernels.exp_power:ExpPower",
    "matern:nu=1.5": "fastntk.kernels.matern:Matern",
}


def _word(example: str) -> str:
    return example.partition(":")[0]


def _name(home: Any) -> str:
    return home.partition(":")[2] if isinstance(home, str) else str(home.__name__)


def _load(home: Any) -> "type[Kernel]":
    family: type[Kernel] = pkgutil.resolve_name(home) if isinstance(home, str) else home
    return family


def examples() -> list[str]:
    return list(_homes)


def words() -> list[str]:
    return list(map(_word, _homes))


def names() -> list[str]:
    """Return the names of the classes."""
    return list(map(_name, _homes.values()))


def families() -> "list[type[Kernel]]":
    return list(map(_load, _homes.values()))


def by_word(word: str) -> "type[Kernel]":
    return _load(list(_homes.values())[words().index(word)])


def by_name(name: str) -> "type[Kernel]":
    return _load(list(_homes.values())[names().index(name)])


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def frozen(family: Family) -> Family:
    """Make a subclass of `Kernel` a frozen dataclass, whose annotated fields are its parameters."""
    dataclasses.dataclass(frozen=True, eq=False, repr=False)(family)
    return family


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(dataclasses.field,))
def register(family: Family) -> Family:
    """Make a family from outside the package `frozen`, and list it.

    A class of the same name and word takes the place of an earlier one, as when a notebook's cell
    is run again.
    """
    from fastntk._arguments import parameters

    example, name = parameters.example(frozen(family)), family.__name__
    if not family.word.isidentifier() or not family.word.islower():
        raise ValueError(f"word must be a name in lower case, not {family.word!r}")
    for other, home in list(_homes.items()):
        same = (_word(other) == family.word, _name(home) == name)
        if any(same) and (isinstance(home, str) or not all(same)):
            raise ValueError(
                f"{name}, {family.word!r} clashes with {_name(home)}, {_word(other)!r}"
            )
        if all(same):
            del _homes[other]
    _homes[example] = family
    return family
