"""Which systems float64 can solve, and what to say of the others."""

import math

from fastntk._runtime.types import Floats
from fastntk.gram.operator import GramOperator

WORST = 1e12  # condition number; it leaves the weights four digits, and predictions more
HARMLESS = 1e5  # one that is not worth the search for a better method
_GRADED = 1e3  # the largest K(x, x) over the least, past which the rows' scales count
_ALIKE = "its rows are too much alike for this kernel, as when a column has a large offset"


def is_safe(operator: GramOperator, ridge: float) -> bool:
    """Say whether the ridge alone keeps the condition number within `WORST`."""
    return ridge * WORST > operator.trace


def is_graded(diagonal: Floats) -> bool:
    """Say whether the rows differ so much in scale that errors must be judged row by row."""
    return bool(diagonal.max() / _GRADED > diagonal.min(initial=math.inf, where=diagonal > 0))


def enough_ridge(trace: float) -> float:
    """Return a ridge that is safe for a matrix with this trace."""
    return trace / WORST * 2.2


def refusal(operator: GramOperator, cause: str = _ALIKE, ridge: float | None = None) -> ValueError:
    """Return the error that names a ridge which would do; by default, one that surely does."""
    enough = ridge or enough_ridge(operator.trace)
    return ValueError(
        f"the Gram matrix is too ill-conditioned for float64, as {cause}; standardise the columns, "
        f"or use ridge = {enough:.1e} or more, or a time up to {0.9 * len(operator) / enough:.1e}"
    )
