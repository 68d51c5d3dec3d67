"""Solvers of (Θ + ridge·I)α = y. Each takes a Gram operator and a ridge, and names no kernel.

`interface` says what a solver offers, and `choice` picks one. `direct` factorises the matrix, and
`iterative` only multiplies by it. Before either starts, `dependencies` finds the rows that add
nothing to the others, and `reduction` takes them out.

A new solver is a subclass of `Solver` in a file of its own, and a branch in `choice`.
"""

from fastntk.learning.solvers.choice import choose, restore
from fastntk.learning.solvers.direct import Direct
from fastntk.learning.solvers.interface import Solver

__all__ = ["Direct", "Solver", "choose", "restore"]
