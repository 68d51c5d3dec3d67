"""The layers of convolutional networks, for `ConvNTK` and `ConvNNGP`; see docs/convolutions.md."""

from fastntk.kernels.convolutional.layers import (
    AvgPool,
    Conv,
    Dense,
    Erf,
    Flatten,
    GlobalAvgPool,
    Layer,
    Relu,
    myrtle,
)

__all__ = ["AvgPool", "Conv", "Dense", "Erf", "Flatten", "GlobalAvgPool", "Layer", "Relu", "myrtle"]
