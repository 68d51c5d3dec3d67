"""PyTorch's networks and tensors. This needs the `torch` extra.

`kernel` reads a module, which `chain` traces, as a `dense` or a `convolutional` network. Both
convert its `activations` and `weights`.
`empirical` is the finite network's own kernel, and `gram` a differentiable Gram matrix.
"""

from fastntk.torch.autograd import gram
from fastntk.torch.finite import empirical
from fastntk.torch.reading import kernel

__all__ = ["empirical", "gram", "kernel"]
