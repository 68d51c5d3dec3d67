"""Whole numbers, kernels and paths as people type them."""

import dataclasses
import re
import unicodedata
from argparse import ArgumentTypeError
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fastntk

if TYPE_CHECKING:
    from fastntk.kernels import Kernel

_CLASSES = {"ntk": "NTK", "nngp": "NNGP", "laplace": "Laplace", "exppower": "ExpPower"}
_SPELLINGS = str.maketrans({"β": "beta", "γ": "gamma", "σ": "sigma", "−": "-", "×": "*"})
_POWER = re.compile(r"(?:(?P<factor>[\d.]+)[*x])?(?P<base>\d+)(?:\^|\*\*)(?P<power>\d+)")
_GROUPED = re.compile(r"\d{1,3}([,.])\d{3}(\1\d{3})+|\d{1,3}( \d{3})+")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")


def _plain(word: str) -> str:
    word = re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", word)  # or 10⁶ would be normalised to 106
    return unicodedata.normalize("NFKC", word).strip().lower().translate(_SPELLINGS)


def whole(word: str) -> int:
    """Read 1000000, 1e6, 1_000_000, 1,000,000 or 10^6."""
    text = _plain(word)
    if _AMBIGUOUS.fullmatch(text):
        raise ArgumentTypeError(
            f"{word!r} may have a decimal mark or a thousands mark; leave it out"
        )
    try:
        if power := _POWER.fullmatch(text):
            number = Decimal(power["factor"] or 1) * Decimal(power["base"]) ** Decimal(
                power["power"]
            )
        else:
            number = Decimal(re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text)
        if abs(number) >= 10**27:  # Decimal keeps 28 digits
            raise ArgumentTypeError(f"{word!r} is past every limit; orders go to 1e15")
        if number == int(number):
            return int(number)
    except (ArithmeticError, ValueError):
        pass
    raise ArgumentTypeError(f"must be a whole number, such as 1000, 1e6 or 10^6, not {word!r}")


def one_of_several(word: str) -> int:
    """Read a whole number where several may follow, so that 100,200,300 could be a list."""
    items = re.split(r"[,;\s]+", _plain(word))
    if len(items) > 1 and not any(re.match(r"0\d", item) for item in items):
        raise ArgumentTypeError(
            f"{word!r} is ambiguous, as a list or one number with thousands marks; "
            "put spaces between numbers, and no commas in them"
        )
    return whole(word)


def _parameter(name: str, text: str) -> float:
    try:
        return whole(text) if name == "depth" else float(text)
    except ArgumentTypeError as error:
        raise ValueError(f"{name} {error}") from None
    except ValueError:
        raise ValueError(f"{name} must be a number, not {text!r}") from None


def _build(text: str) -> "Kernel":
    name, _, listed = map(str.strip, text.partition(":"))
    if name not in _CLASSES:
        raise ValueError(
            f"the kernel must be one of {', '.join(_CLASSES)}, as in ntk:depth=4,beta=1"
        )
    kind: Any = getattr(fastntk, _CLASSES[name])
    fields = {field.name: field for field in dataclasses.fields(kind) if field.init}
    given = {}
    for item in filter(str.strip, listed.split(",")):
        key, equals, value = map(str.strip, item.partition("="))
        if not equals:
            raise ValueError(f"{key!r} is not name=value (and decimals take a point, not a comma)")
        if key not in fields:
            raise ValueError(f"{name} has no parameter {key!r}, only {' and '.join(fields)}")
        if key in given:
            raise ValueError(f"{key} is given twice")
        given[key] = _parameter(key, value)
    for key, field in fields.items():
        if key not in given and field.default is dataclasses.MISSING:
            raise ValueError(f"{name} needs {key}, as in {name}:{key}=1")
    built: Kernel = kind(**given)
    return built


def kernel(word: str) -> "Kernel":
    """Read a word such as ntk:depth=4,beta=1, in any letter case."""
    try:
        return _build(_plain(word))
    except ValueError as error:
        raise ArgumentTypeError(f"in {word!r}, {error}") from None


def dim(word: str) -> int:
    try:
        return whole(word)
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{error}; dim counts the ambient space") from None


def file(word: str) -> Path:
    if word.endswith(("/", "\\")):
        raise ArgumentTypeError(f"must name a file, not the folder {word!r}")
    return Path(word)
