"""What a new family of kernels is written with. "Adding a kernel" in docs/code.md shows how."""

from fastntk._arguments.parameters import Real, Whole
from fastntk._numerics.scaled import Scaled
from fastntk.coefficients import Coefficients
from fastntk.coefficients.laws import Factorial, Finite, Geometric, Law, Power, Stretched
from fastntk.kernels.base import Kernel
from fastntk.kernels.registry import register
from fastntk.reference.model import Model
from fastntk.reference.tools import context

__all__ = [
    "Coefficients",
    "Factorial",
    "Finite",
    "Geometric",
    "Kernel",
    "Law",
    "Model",
    "Power",
    "Real",
    "Scaled",
    "Stretched",
    "Whole",
    "context",
    "register",
]
