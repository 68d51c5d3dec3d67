"""`kernel`: the NTK that a PyTorch network has in the limit of wide layers."""

from typing import Any

from fastntk._arguments import checks
from fastntk.kernels.gram_kernel import GramKernel
from fastntk.torch import chain, dense
from fastntk.torch.library import check_module


def kernel(module: Any, shape: Any = None, init: str = "measured") -> GramKernel:
    """Return the NTK of a network, which its own kernel approaches as its layers grow wide.

    Whatever a kernel cannot represent is refused, with the layer's name.

    Parameters
    ----------
    module : torch.nn.Module
        A chain of `Linear`, `LayerNorm` and PyTorch's activations, as a `Sequential` or with its
        own `forward`. A layer without `requires_grad` is frozen.
    shape : tuple of int, optional
        That of one input, for convolutions.
    init : {"measured", "default"}
        Whether each variance is the mean square of the weights as they are, or 1/(3·fan_in), with
        which PyTorch draws them by default.

    Examples
    --------
    >>> from torch import nn
    >>> network = nn.Sequential(nn.Linear(3, 500), nn.ReLU(), nn.Linear(500, 1, bias=False))
    >>> k = fastntk.torch.kernel(network, init="default")
    >>> k.depth, k.width, k.bias_var
    (1, 500, (0.1111111111111111, 0.0))
    """
    check_module(module)
    init = checks.choice("init", init, ("measured", "default"))
    return dense.kernel(chain.links(module), init)
