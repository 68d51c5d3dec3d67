"""Proven bounds on coefficients, and on the constants of inclusions, in ball arithmetic.

This needs the `proof` extra. docs/proof.md has the theorems, which the modules cite by number.
No float enters a bound: parameters are exact rationals, and each step is taken on balls.
"""

from fastntk.proof.functions import Proof, compare, enclose

__all__ = ["Proof", "compare", "enclose"]
