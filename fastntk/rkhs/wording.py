"""A comparison in words, and as JSON."""

import json
import math
from typing import Any

from fastntk._numerics import multiprecision
from fastntk.rkhs.search import Bound

Comparison = Any  # whose class imports this module

_NAMES = ("a_in_b", "b_in_a")
_LINKS = {"equal": "equal to", "incomparable": "incomparable with"}
_SHARP_BELOW = 10**6  # a later peak is too flat for its place to be told exactly


def _constant(bound: Bound, variable: str) -> str:
    if not bound.finite:
        return "inf (no inclusion)"
    if bound.refusal:
        return f"finite, but unknown ({bound.refusal})"
    if bound.log == math.inf:
        return "finite, but beyond exp(1e300)"
    digits = max(1, min(12, 14 - int(math.log10(1 + abs(bound.log)))))
    size, place = multiprecision.text(bound.log, digits), bound.place(whole=variable != "t")
    if bound.log_place == math.inf:
        return f"{size} in the limit"
    if isinstance(place, int) and place < _SHARP_BELOW:
        return f"{size} at {variable} = {place}"
    return f"{size} near {variable} = {multiprecision.text(bound.log_place, 4)}"


def constants(result: Comparison) -> list[str]:
    named = zip(_NAMES, result.bounds, strict=True)
    return [f"{name} = {_constant(bound, result.variable)}" for name, bound in named]


def sentences(result: Comparison) -> str:
    space = (
        f"the sphere of R^{result.dim}" if result.dim else "the sphere, in all dimensions at once"
    )
    if result.domain == "euclidean":
        space = "R^d"
    link = _LINKS.get(result.relation, f"{result.relation} than")
    verdict = f"On {space}, the RKHS of {result.a} is {link} that of {result.b}."
    return "\n".join([verdict, *constants(result)])


def _json_constant(bound: Bound) -> float | str:
    if bound.refusal:
        return "unknown"
    if bound.log == math.inf:
        return "beyond exp(1e300)" if bound.finite else "inf"
    value = multiprecision.exp(bound.log)
    return value if isinstance(value, float) else multiprecision.text(bound.log, 12)


def _json_place(bound: Bound, whole: bool) -> Any:
    place = "limit" if bound.log_place == math.inf else bound.place(whole)
    return (
        place
        if isinstance(place, int | float | str | None)
        else multiprecision.text(bound.log_place, 4)
    )


def as_json(result: Comparison) -> str:
    """Keep to strict JSON: what a float cannot hold is a string."""
    record: dict[str, Any] = {"a": str(result.a), "b": str(result.b), "domain": result.domain}
    record |= {"dim": result.dim, "relation": result.relation}
    for name, bound in zip(_NAMES, result.bounds, strict=True):
        record[name] = _json_constant(bound)
        record[f"{name}_at"] = _json_place(bound, whole=result.variable != "t")
    return json.dumps(record, allow_nan=False)
