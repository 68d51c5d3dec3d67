"""Whole numbers, kernels and paths as people type them."""

import re
import unicodedata
from argparse import ArgumentTypeError
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastntk.kernels import registry

if TYPE_CHECKING:
    from fastntk._arguments.parameters import Parameter
    from fastntk.kernels.base import Kernel

_SPELLINGS = str.maketrans({"−": "-", "×": "*"})
_TRUTHS = dict.fromkeys(["true", "yes", "1"], True) | dict.fromkeys(["false", "no", "0"], False)
_POWER = re.compile(r"(?:(?P<factor>[\d.]+)[*x])?(?P<base>\d+)(?:\^|\*\*)(?P<power>\d+)")
_GROUPED = re.compile(r"\d{1,3}([,.])\d{3}(\1\d{3})+|\d{1,3}( \d{3})+")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_FRACTION = re.compile(r"fraction\(\s*([+-]?\d+)\s*,\s*(\d+)\s*\)")
_QUOTIENT = re.compile(r"([+-]?[\d.]+(?:e[+-]?\d{1,3})?)\s*/\s*([+-]?[\d.]+(?:e[+-]?\d{1,3})?)")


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
    raise ArgumentTypeError(f"must be a whole number, such as 1000 or 1e6, not {word!r}")


def one_of_several(word: str) -> int:
    """Read a whole number where several may follow, so that 100,200,300 could be a list."""
    items = re.split(r"[,;\s]+", _plain(word))
    if len(items) > 1 and not any(re.match(r"0\d", item) for item in items):
        raise ArgumentTypeError(
            f"{word!r} is ambiguous, as a list or one number with thousands marks; "
            "put spaces between numbers, and no commas in them"
        )
    return whole(word)


def _spelled_out(name: str) -> str:
    """Turn a Greek letter into its name."""
    letter = unicodedata.name(name, "") if len(name) == 1 else ""
    return (
        letter.removeprefix("GREEK SMALL LETTER ").lower() if letter.startswith("GREEK") else name
    )


def _split(text: str) -> list[str]:
    """Cut a text at each comma that is outside all brackets. A last comma may end it."""
    items = []
    start = depth = 0
    for mark in re.finditer(r"[][(),]", text):
        depth += (mark[0] in "[(") - (mark[0] in "])")
        if depth < 0:
            break
        if mark[0] == "," and not depth:
            items.append(text[start : mark.start()].strip())
            start = mark.end()
    if depth:
        raise ValueError("the brackets do not match; write a list as in weight_var=[2,1.5]")
    last = text[start:].strip()
    return [*items, last] if last else items


def _exactly(text: str) -> Decimal | Fraction:
    """Read a decimal, or fraction(1,3)."""
    if ratio := _FRACTION.fullmatch(text):
        top, bottom = (int(Decimal(part)) for part in ratio.groups())  # int() limits the length
        return Fraction(top, bottom)
    float(text)  # which is stricter about underscores
    return Decimal(text)


def _as_quotients(name: str, text: str) -> str | None:
    """Return how to write a value if each / in it divides, unless that makes no sense."""
    from fastntk._arguments import exact

    def quotient(match: re.Match[str]) -> Fraction:
        return Fraction(match[1]) / Fraction(match[2])

    try:
        rounded = _QUOTIENT.sub(lambda match: f"{float(quotient(match))}", text)
        unrounded = _QUOTIENT.sub(lambda match: exact.text(quotient(match)), text)
    except (ArithmeticError, ValueError):
        return None
    if "/" in rounded:
        return None
    if "fraction" in unrounded:
        return f"{name}={rounded} (exactly, {name}={unrounded})"
    return f"{name}={unrounded}"


def _slash_error(parameter: "Parameter", text: str) -> ValueError:
    name = parameter.name
    as_list = f"{name}=[{text.strip('[]').replace('/', ',')}]"
    if not hasattr(parameter.range, "entry"):
        as_list = f"brackets, as in weight_var=[2,1.5], though {name} takes none"
    elif type(parameter.range.typical) is str:
        return ValueError(f"a / is refused, as a list stands in brackets; write {as_list}")
    as_number = _as_quotients(name, text) or "a decimal, such as 0.25"
    return ValueError(
        f"a / is refused, as it could divide or join a list; for a quotient write {as_number}, "
        f"and for a list {as_list}"
    )


def _value(parameter: "Parameter", text: str) -> Any:
    if "/" in text:
        raise _slash_error(parameter, text)
    if not (text.startswith("[") and text.endswith("]")):
        return _single(parameter, text)
    if not hasattr(parameter.range, "entry"):
        raise ValueError(f"{parameter.name} takes one value, not the list {text}")
    return [_single(parameter, entry) for entry in _split(text[1:-1])]


def _single(parameter: "Parameter", text: str) -> Any:
    kind = type(parameter.range.typical)
    if kind in (bool, str):  # the family will refuse a wrong word, and list the right ones
        return _TRUTHS.get(text, text) if kind is bool else text
    try:
        return whole(text) if kind is int else _exactly(text)
    except ArgumentTypeError as error:
        raise ValueError(f"{parameter.name} {error}") from None
    except (ArithmeticError, ValueError):
        raise ValueError(f"{parameter.name} must be a number, not {text!r}") from None


def _build(text: str) -> "Kernel":
    from fastntk._arguments import parameters
    from fastntk.kernels.base import check_kernel

    word, _, listed = map(str.strip, text.partition(":"))
    if word not in registry.words():
        known, example = ", ".join(registry.words()), registry.examples()[0]
        raise ValueError(f"the kernel must be one of {known}, as in {example}")
    family = registry.by_word(word)
    offered = {parameters.bare(parameter.name): parameter for parameter in parameters.of(family)}
    offered[parameters.NORMALIZED.name] = parameters.NORMALIZED
    given = {}
    for item in filter(None, _split(listed)):
        key, equals, value = map(str.strip, item.partition("="))
        if not equals:
            raise ValueError(
                f"{key!r} is not name=value (decimals take a point, not a comma, and a list "
                "stands in brackets, as in weight_var=[2,1.5])"
            )
        if not (parameter := offered.get(parameters.bare(_spelled_out(key)))):
            parameters.refuse_foreign(family, [key])
            known = ", ".join(parameter.name for parameter in offered.values())
            raise ValueError(f"{word} has no parameter {key!r}, only {known}")
        if parameter.name in given:
            raise ValueError(f"{parameter.name} is given twice")
        given[parameter.name] = _value(parameter, value)
    for parameter in offered.values():
        if parameter.required and parameter.name not in given:
            raise ValueError(f"{word} needs {parameter.name}, as in {parameters.example(family)}")
    normalized = parameters.NORMALIZED.range.check("normalized", given.pop("normalized", False))
    kernel = check_kernel("kernel", family(**given))
    return kernel.normalized() if normalized else kernel


def kernel(word: str) -> "Kernel":
    """Read a word of the form family:name=value,name=[value,value], in any letter case."""
    try:
        return _build(_plain(word))
    except (ValueError, TypeError) as error:
        raise ArgumentTypeError(f"in {word!r}, {error}") from None


def dim(word: str) -> int:
    try:
        return whole(word)
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{error}; dim counts the ambient space") from None


def real(word: str) -> float:
    try:
        return float(_plain(word))
    except ValueError:
        raise ArgumentTypeError(f"must be a number, such as 0.001 or 1e-3, not {word!r}") from None


def size(word: str) -> float:
    """Read a whole number in any of its spellings, or else any number, such as 0.5 or inf."""
    try:
        return whole(word)
    except ArgumentTypeError:
        return real(word)


def samples(word: str) -> float:
    """Read a `size`, but not one like 10.000, whose mark may be of either kind."""
    return whole(word) if _AMBIGUOUS.fullmatch(_plain(word)) else size(word)


def powers(word: str) -> list[tuple[int, float]]:
    """Read powers by degree, as in 1=1,2=0.5."""
    pairs = []
    for item in filter(str.strip, _plain(word).split(",")):
        degree, equals, power = item.partition("=")
        if not equals:
            hint = " (and decimals take a point)" if item.strip().isdecimal() else ""
            raise ArgumentTypeError(f"{item!r} is not degree=power, as in 1=1,2=0.5{hint}")
        pairs.append((whole(degree), real(power)))
    return pairs


def file(word: str) -> Path:
    if word.endswith(("/", "\\")):
        raise ArgumentTypeError(f"must name a file, not the folder {word!r}")
    return Path(word)
