"""Reading a kernel from its *word*, such as ntk:depth=2,beta=0.1,weight_var=[2,1.5].

A word is a family's name, and after a colon some items name=value. A value is a number, a name, or
a list of those in brackets. Decimals are kept exact. `str(kernel)` gives such a word back.

The imports that load NumPy are inside the functions, so that the command's help need not wait.
"""

import re
import unicodedata
from argparse import ArgumentTypeError
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from fastntk.cli import numerals
from fastntk.kernels import registry

if TYPE_CHECKING:
    from fastntk._arguments.parameters import Parameter
    from fastntk.kernels.base import Kernel

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_FRACTION = re.compile(r"fraction\(\s*([+-]?\d+)\s*,\s*(\d+)\s*\)")
_DECIMAL = r"[+-]?[\d.]+(?:e[+-]?\d{1,3})?"
_QUOTIENT = re.compile(rf"({_DECIMAL})\s*/\s*({_DECIMAL})")


def kernel(word: str) -> "Kernel":
    """Read a word of the form family:name=value,name=[value,value], in any letter case."""
    try:
        return _kernel(numerals.normalised(word))
    except (ValueError, TypeError) as error:
        raise ArgumentTypeError(f"in {word!r}, {error}") from None


def _kernel(word: str) -> "Kernel":
    from fastntk._arguments import parameters
    from fastntk.kernels.base import check_kernel

    family_name, _, items = map(str.strip, word.partition(":"))
    if family_name not in registry.words():
        names = ", ".join(registry.words())
        raise ValueError(f"the kernel must be one of {names}, as in {registry.examples()[0]}")
    family = registry.by_word(family_name)
    keywords = _keywords(family, items)
    for parameter in parameters.of(family):
        if parameter.required and parameter.name not in keywords:
            example = parameters.example(family)
            raise ValueError(f"{family_name} needs {parameter.name}, as in {example}")
    flag = parameters.NORMALIZED
    is_normalized = flag.range.check(flag.name, keywords.pop(flag.name, flag.default))
    plain = check_kernel("kernel", family(**keywords))
    return plain.normalized() if is_normalized else plain


def _keywords(family: Any, items: str) -> dict[str, Any]:
    """Read the items name=value. The family itself checks the values' ranges."""
    keywords = {}
    for item in filter(None, _split(items)):
        name, equals, text = map(str.strip, item.partition("="))
        if not equals:
            raise ValueError(
                f"{name!r} is not name=value (decimals take a point, not a comma, and a list "
                "stands in brackets, as in weight_var=[2,1.5])"
            )
        parameter = _parameter_named(family, name)
        if parameter.name in keywords:
            raise ValueError(f"{parameter.name} is given twice")
        keywords[parameter.name] = _value(parameter, text)
    return keywords


def _split(text: str) -> list[str]:
    """Cut a text at each comma that is outside all brackets. A last comma may end it."""
    items = []
    start = 0
    open_brackets = 0
    for position, character in enumerate(text):
        if character in "[(":
            open_brackets += 1
        elif character in "])":
            open_brackets -= 1
            if open_brackets < 0:
                break
        elif character == "," and not open_brackets:
            items.append(text[start:position].strip())
            start = position + 1
    if open_brackets:
        raise ValueError("the brackets do not match; write a list as in weight_var=[2,1.5]")
    last = text[start:].strip()
    return [*items, last] if last else items


def _parameter_named(family: Any, name: str) -> "Parameter":
    """Find a parameter by any spelling of its name, such as weight-var, weightvar or β."""
    from fastntk._arguments import parameters

    offered = [*parameters.of(family), parameters.NORMALIZED]
    for parameter in offered:
        if parameters.bare(parameter.name) == parameters.bare(_spelled_out(name)):
            return parameter
    parameters.refuse_foreign(family, [name])
    names = ", ".join(parameter.name for parameter in offered)
    raise ValueError(f"{family.word} has no parameter {name!r}, only {names}")


def _spelled_out(name: str) -> str:
    """Turn a Greek letter into its name, and leave any other text as it is."""
    unicode_name = unicodedata.name(name, "") if len(name) == 1 else ""
    if unicode_name.startswith("GREEK"):
        return unicode_name.removeprefix("GREEK SMALL LETTER ").lower()
    return name


# Values.


def _takes_a_list(parameter: "Parameter") -> bool:
    from fastntk._arguments.parameters import Each

    return isinstance(parameter.range, Each)


def _value(parameter: "Parameter", text: str) -> Any:
    if "/" in text:
        raise ValueError(_advice_on_a_slash(parameter, text))
    if not (text.startswith("[") and text.endswith("]")):
        return _single_value(parameter, text)
    if not _takes_a_list(parameter):
        raise ValueError(f"{parameter.name} takes one value, not the list {text}")
    return [_single_value(parameter, entry) for entry in _split(text[1:-1])]


def _single_value(parameter: "Parameter", text: str) -> Any:
    """Read a value of the type of the parameter's typical one.

    A wrong name is passed on as it is, for the family to refuse with a list of the right ones.
    """
    value_type = type(parameter.range.typical)
    if value_type is str:
        return text
    if value_type is bool:
        return _BOOLEANS.get(text, text)
    try:
        return numerals.whole(text) if value_type is int else _exact_number(text)
    except ArgumentTypeError as error:
        raise ValueError(f"{parameter.name} {error}") from None
    except (ArithmeticError, ValueError):
        raise ValueError(f"{parameter.name} must be a number, not {text!r}") from None


def _exact_number(text: str) -> Decimal | Fraction:
    """Read a decimal, or fraction(1,3)."""
    fraction = _FRACTION.fullmatch(text)
    if fraction:
        # Python refuses to read a very long int, but it reads any Decimal.
        numerator, denominator = (int(Decimal(part)) for part in fraction.groups())
        return Fraction(numerator, denominator)
    float(text)  # refuses stray underscores, which Decimal would skip
    return Decimal(text)


# A slash is refused, as 1/3 could be a third or the list of 1 and 3. The error shows both.


def _advice_on_a_slash(parameter: "Parameter", text: str) -> str:
    name = parameter.name
    if _takes_a_list(parameter):
        entries = text.strip("[]").replace("/", ",")
        as_list = f"{name}=[{entries}]"
        if type(parameter.range.typical) is str:  # names have no quotient
            return f"a / is refused, as a list stands in brackets; write {as_list}"
    else:
        as_list = f"brackets, as in weight_var=[2,1.5], though {name} takes none"
    as_number = _as_quotients(name, text) or "a decimal, such as 0.25"
    return (
        f"a / is refused, as it could divide or join a list; for a quotient write {as_number}, "
        f"and for a list {as_list}"
    )


def _as_quotients(name: str, text: str) -> str | None:
    """Return how to write a value if each / in it divides, or None if that makes no sense."""
    from fastntk._arguments import exact

    def quotient(match: re.Match[str]) -> Fraction:
        numerator, denominator = match.groups()
        return Fraction(numerator) / Fraction(denominator)

    try:
        rounded = _QUOTIENT.sub(lambda match: f"{float(quotient(match))}", text)
        unrounded = _QUOTIENT.sub(lambda match: exact.text(quotient(match)), text)
    except (ArithmeticError, ValueError):
        return None
    if "/" in rounded:  # as after 1/2/4
        return None
    if "fraction" in unrounded:  # no decimal is exact
        return f"{name}={rounded} (exactly, {name}={unrounded})"
    return f"{name}={unrounded}"
