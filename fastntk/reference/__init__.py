"""The same quantities in mpmath, with every digit asked for correct, and written for trust.

It shares no code with the fast paths, and hardly a formula; docs/methods.md, "The reference", lists
the exceptions. Results are `mpmath.mpf` values, and mpmath's global precision is neither read nor
changed.

To read it, start at `functions`, which turns a kernel into a `Model` of its family. A model knows
K(u) by its plain closed form. `contours` gets the coefficients from that by Cauchy's integral, and
`eigenvalues` are the integrals that define them, in `quadrature`. Everywhere `big` is an mpmath
context, and `fine` is one with more digits.

A kernel whose coefficients fall like powers has a second, quick way. Its model gives its expansions
at its singular points (`local`), from which `transfer` makes the asymptotic series and `tail` the
far coefficients. `tables` joins such a tail to a head on `power_series`, whose loss of precision
`settling` measures.
"""

from fastntk.reference.functions import coefficient, eigenvalues, gram, remainder, taylor

__all__ = ["coefficient", "eigenvalues", "gram", "remainder", "taylor"]
