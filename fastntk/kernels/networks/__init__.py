"""The kernels of deep, fully connected networks."""

from fastntk.kernels.networks.kernel import NNGP, NTK

__all__ = ["NNGP", "NTK"]
