"""The models of the networks' kernels, and the Gaussian means of their activations.

`choice` picks the model. `layered` is the recursion of any network, and the place to start reading.
`piecewise` and `leap` are short cuts for ReLU and its kin. `deficits` is the recursion on power
series, for the activations in `rectifiers`. `convolutional` is the recursion on images. The other
files supply an `Activation`.
"""

from fastntk.reference.networks.choice import process_kernel, tangent_kernel

__all__ = ["process_kernel", "tangent_kernel"]
