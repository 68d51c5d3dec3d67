"""A comparison in words, and as JSON."""

import json
import math
from typing import Any

from fastntk._numerics import multiprecision
from fastntk.rkhs.search import Bound

Comparison = Any  # the class cannot be named here, as its module imports this one

_NAMES = ("a_in_b", "b_in_a")
_LINKS = {
    "equal": "equal to",
    "smaller": "smaller than",
    "larger": "larger than",
    "incomparable": "incomparable with",
}
_SHARP_BELOW = 10**6  # a later peak is too flat for its place to be told exactly
_DIGITS = 12  # of a constant, at most
_LOG_DIGITS = 14  # of its logarithm, of which those before the point give none of the constant
_PLACE_DIGITS = 4  # of a place that is not told exactly


def _constant(bound: Bound, variable: str) -> str:
    """Return the best estimate of a constant in words, with where it is reached."""
    if not bound.finite:
        return "inf (no inclusion)"
    if bound.refusal:
        return f"finite, but unknown ({bound.refusal})"
    if bound.log == math.inf:
        return "finite, but beyond exp(1e300)"
    known_digits = _LOG_DIGITS - int(math.log10(1 + abs(bound.log)))
    size = multiprecision.text(bound.log - bound.margin, max(1, min(_DIGITS, known_digits)))
    if bound.log_place == math.inf:
        return f"{size} in the limit"
    place = bound.place(whole=variable != "t")
    if isinstance(place, int) and place < _SHARP_BELOW:
        return f"{size} at {variable} = {place}"
    return f"{size} near {variable} = {multiprecision.text(bound.log_place, _PLACE_DIGITS)}"


def constants(result: Comparison) -> list[str]:
    """Return a line for each of the two constants."""
    named = zip(_NAMES, result.bounds, strict=True)
    return [f"{name} = {_constant(bound, result.variable)}" for name, bound in named]


def verdict(
    a: object, b: object, relation: str, dim: int | None = None, domain: str = "sphere"
) -> str:
    """Return a sentence that says how two kernels' RKHS stand to each other."""
    if domain == "euclidean":
        space = "R^d"
    elif dim:
        space = f"the sphere of R^{dim}"
    else:
        space = "the sphere, in all dimensions at once"
    return f"On {space}, the RKHS of {a} is {_LINKS[relation]} that of {b}."


def sentences(result: Comparison) -> str:
    """Return the verdict, and the constants below it."""
    first = verdict(result.a, result.b, result.relation, result.dim, result.domain)
    return "\n".join([first, *constants(result)])


def _json_constant(bound: Bound) -> float | str:
    if bound.refusal:
        return "unknown"
    if bound.log == math.inf:
        return "beyond exp(1e300)" if bound.finite else "inf"
    value = multiprecision.exp(bound.log)
    return value if isinstance(value, float) else multiprecision.text(bound.log, _DIGITS)


def _json_place(bound: Bound, whole: bool) -> float | str | None:
    if bound.log_place == math.inf:
        return "limit"
    place = bound.place(whole)
    if place is None or isinstance(place, int | float):
        return place
    return multiprecision.text(bound.log_place, _PLACE_DIGITS)


def as_json(result: Comparison) -> str:
    """Return a comparison as strict JSON, in which what a float cannot hold is a string."""
    record: dict[str, Any] = {
        "a": str(result.a),
        "b": str(result.b),
        "domain": result.domain,
        "dim": result.dim,
        "relation": result.relation,
    }
    for name, bound in zip(_NAMES, result.bounds, strict=True):
        record[name] = _json_constant(bound)
        record[f"{name}_at"] = _json_place(bound, whole=result.variable != "t")
    return json.dumps(record, allow_nan=False)
