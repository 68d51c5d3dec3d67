"""The public kernel classes."""

from fastntk.kernels.base import Asymptotics, Kernel
from fastntk.kernels.exp_power import ExpPower, Laplace
from fastntk.kernels.networks import NNGP, NTK

__all__ = ["NNGP", "NTK", "Asymptotics", "ExpPower", "Kernel", "Laplace"]
