"""Solvers of (Θ + ridge·I)α = y. Each takes a Gram operator and a ridge, and names no kernel.

`interface` says what a solver offers, and `choice` picks one. `direct` factorises the matrix, and
`iterative` only multiplies by it. Before either starts, `dependencies` finds the rows that add
nothing to the others, and `reduction` takes them out. `selection` compares ridges.

A new solver is a subclass of `Solver` in a file of its own, and a branch in `choice`.
"""

from fastntk.learning.solvers.choice import choose, restore
from fastntk.learning.solvers.direct import Direct
from fastntk.learning.solvers.interface import Solver
from fastntk.learning.solvers.selection import automatic_ridges, left_out_errors

__all__ = ["Direct", "Solver", "automatic_ridges", "choose", "left_out_errors", "restore"]
