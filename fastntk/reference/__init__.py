"""The same quantities in mpmath, with every digit asked for correct: slow, and written for trust.

It shares no code with the fast paths, and no formula but Poisson's for the Gaussian kernel. Results
are `mpmath.mpf` values, and mpmath's global precision is neither read nor changed.
"""

from fastntk.reference.functions import coefficient, eigenvalues, gram, remainder, taylor

__all__ = ["coefficient", "eigenvalues", "gram", "remainder", "taylor"]
