"""A kernel from the user's own function in mpmath.

`kernel` has the class, and `function` the checks on what the user wrote. `coefficients` joins a
head from `circle` to a tail from `jump`; a formula with no tail gets bounds from `rests` in its
place. `values` fits the function for Gram matrices. See docs/methods.md, "Sums, products, formulas
and Matérn".
"""

from fastntk.kernels.formula.kernel import Formula

__all__ = ["Formula"]
