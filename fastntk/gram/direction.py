"""The direction in which a Gram matrix is differentiated. None asks for the matrix itself."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Direction:
    """Along the logarithm of a kernel's parameter, or of one entry of a parameter's list."""

    parameter: str
    entry: int | None = None
