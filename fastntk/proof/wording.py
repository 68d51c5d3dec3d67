"""A proven comparison in words, and as JSON."""

import json
import math
from typing import Any

from fastntk.proof.decimals import outward_decimals

Proof = Any  # the class cannot be named here, as its module imports this one

_NAMES = ("a_in_b", "b_in_a")


def constants(proof: Proof) -> list[str]:
    """Return a line for each of the two constants."""
    lines = []
    for name in _NAMES:
        if getattr(proof, f"{name}_at") is None:
            lines.append(f"{name} = inf (no inclusion)")
        else:
            lower, upper = outward_decimals(getattr(proof, name), proof.digits)
            lines.append(f"{name} in [{lower}, {upper}]")
    return lines


def as_json(proof: Proof) -> str:
    """Return the keys of a comparison's JSON, with a pair of decimal strings for each constant."""
    record = {
        "a": str(proof.a),
        "b": str(proof.b),
        "domain": "sphere",
        "dim": None,
        "relation": proof.relation,
    }
    for name in _NAMES:
        order = getattr(proof, f"{name}_at")
        record[name] = outward_decimals(getattr(proof, name), proof.digits)
        record[f"{name}_at"] = "limit" if order == math.inf else order
    return json.dumps(record, allow_nan=False)
