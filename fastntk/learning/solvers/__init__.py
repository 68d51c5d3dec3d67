"""Solvers of (Θ + ridge·I)α = y. Each takes a Gram operator and a ridge, and names no kernel.

`direct` factorises the matrix and `iterative` only multiplies by it. Before either starts,
`dependencies` finds the rows that add nothing to the others, and `reduction` takes them out.
"""

from fastntk.learning.solvers.direct import Direct

__all__ = ["Direct"]
