"""Numbers as people type them. What could be read in two ways is refused, and never guessed."""

import contextlib
import re
import unicodedata
from argparse import ArgumentTypeError
from decimal import Decimal

_SIGNS = str.maketrans({"−": "-", "×": "*"})
_SUPERSCRIPTS = re.compile("[⁰¹²³⁴-⁹]+")
# A power, such as 10^6, 2**20 or 2.5x10^6.
_POWER = re.compile(r"(?:(?P<factor>[\d.]+)[*x])?(?P<base>\d+)(?:\^|\*\*)(?P<exponent>\d+)")
# Marks that can only separate thousands, as in 1,000,000 or 1.000.000 or 1 000.
_GROUPED = re.compile(r"\d{1,3}([,.])\d{3}(\1\d{3})+|\d{1,3}( \d{3})+")
# One mark before three digits. Both 1,000 and 1.000 are one to some, and a thousand to others.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[,.]\d{3}")
_TOO_LARGE = 10**27  # Decimal computes with 28 digits


def normalised(text: str) -> str:
    """Return a text in lower case, with plain signs and digits in place of typographic ones."""
    text = _SUPERSCRIPTS.sub(r"^\g<0>", text)  # or 10⁶ would be normalised to 106
    return unicodedata.normalize("NFKC", text).strip().lower().translate(_SIGNS)


def _decimal(text: str) -> Decimal:
    power = _POWER.fullmatch(text)
    if power:
        return Decimal(power["factor"] or 1) * Decimal(power["base"]) ** Decimal(power["exponent"])
    if _GROUPED.fullmatch(text):
        return Decimal(re.sub(r"\D", "", text))
    return Decimal(text)


def whole(typed: str) -> int:
    """Read 1000000, 1e6, 1_000_000, 1,000,000 or 10^6."""
    text = normalised(typed)
    if _AMBIGUOUS.fullmatch(text):
        raise ArgumentTypeError(
            f"{typed!r} may have a decimal mark or a thousands mark; leave it out"
        )
    with contextlib.suppress(ArithmeticError, ValueError):  # it is no number
        number = _decimal(text)
        if abs(number) >= _TOO_LARGE:
            raise ArgumentTypeError(f"{typed!r} is past every limit; orders go to 1e15")
        if number == int(number):
            return int(number)
    raise ArgumentTypeError(f"must be a whole number, such as 1000 or 1e6, not {typed!r}")


def one_of_several(typed: str) -> int:
    """Read a whole number where several may follow, so that 100,200,300 could be a list."""
    groups = re.split(r"[,;\s]+", normalised(typed))
    has_leading_zero = any(re.match(r"0\d", group) for group in groups)  # as no list would have
    if len(groups) > 1 and not has_leading_zero:
        raise ArgumentTypeError(
            f"{typed!r} is ambiguous, as a list or one number with thousands marks; "
            "put spaces between numbers, and no commas in them"
        )
    return whole(typed)


def dim(typed: str) -> int:
    """Read a whole number, and say in an error what a dimension counts."""
    try:
        return whole(typed)
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{error}; dim counts the ambient space") from None


def real(typed: str) -> float:
    try:
        return float(normalised(typed))
    except ValueError:
        raise ArgumentTypeError(f"must be a number, such as 0.001 or 1e-3, not {typed!r}") from None


def whole_or_real(typed: str) -> float:
    """Read a whole number in any of its spellings, or else any number, such as 0.5 or inf."""
    try:
        return whole(typed)
    except ArgumentTypeError:
        return real(typed)


def samples(typed: str) -> float:
    """Read the size of a training set, where 10.000 could well mean ten thousand."""
    if _AMBIGUOUS.fullmatch(normalised(typed)):
        return whole(typed)  # which refuses it
    return whole_or_real(typed)


def powers(typed: str) -> list[tuple[int, float]]:
    """Read a target's power in each degree, as in 1=1,2=0.5."""
    pairs = []
    for item in normalised(typed).split(","):
        if not item.strip():
            continue
        degree, equals, power = item.partition("=")
        if not equals:
            hint = " (and decimals take a point)" if item.strip().isdecimal() else ""
            raise ArgumentTypeError(f"{item!r} is not degree=power, as in 1=1,2=0.5{hint}")
        pairs.append((whole(degree), real(power)))
    return pairs
