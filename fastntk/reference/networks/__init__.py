"""The models of the networks' kernels, and the Gaussian means of their activations."""

from fastntk.reference.networks.piecewise import process_kernel, tangent_kernel

__all__ = ["process_kernel", "tangent_kernel"]
