"""Inclusions between reproducing kernel Hilbert spaces, with their best constants.

The RKHS of a lies in that of b if and only if C·b − a is positive definite for some C (Aronszajn,
Trans. Amer. Math. Soc. 68, 1950). The least such C is the supremum of a ratio: of coefficients, of
eigenvalues or of densities. `ratios` chooses that ratio, and `search` finds its supremum. See
docs/methods.md, "Comparisons".
"""

from fastntk.rkhs.comparison import Comparison, compare

__all__ = ["Comparison", "compare"]
