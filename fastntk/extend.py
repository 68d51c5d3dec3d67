"""What a new family of kernels is written with. "Adding a kernel" in docs/code.md shows how."""

from fastntk._arguments.parameters import Choice, Flag, Real, Whole
from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Coefficients
from fastntk.coefficients.bounds import ladder
from fastntk.coefficients.laws import Factorial, Finite, Geometric, Law, Power, Stretched
from fastntk.gram.direction import Direction
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.kernels.base import Kernel
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.kernels.registry import register
from fastntk.reference.model import Model
from fastntk.reference.tools import context

__all__ = [
    "Choice",
    "Coefficients",
    "Direction",
    "Entries",
    "Factorial",
    "Finite",
    "Flag",
    "Geometric",
    "GramKernel",
    "Kernel",
    "Law",
    "Model",
    "Power",
    "Real",
    "Rows",
    "Scaled",
    "Stretched",
    "Tile",
    "Whole",
    "context",
    "ladder",
    "register",
]
