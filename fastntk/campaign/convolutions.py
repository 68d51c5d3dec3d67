"""Small convolutional networks on hard images, held against mpmath.

The reference goes through every pair of pixels in mpmath, so the images have a few dozen pixels.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastntk import validation
from fastntk._runtime.types import Floats
from fastntk.campaign.chance import Random
from fastntk.kernels.convolutional import ConvNNGP, ConvNTK
from fastntk.kernels.convolutional.layers import (
    AvgPool,
    Conv,
    Dense,
    Erf,
    Flatten,
    GlobalAvgPool,
    Layer,
    Relu,
)
from fastntk.validation import Check

Convolutional = ConvNTK | ConvNNGP

WIDER_BOUND = 1e-8  # where an activation follows a pool, or a ReLU follows erf


def _weights(draws: Random) -> dict[str, Any]:
    return {
        "weight_var": draws.choice([1, 2, draws.log_uniform(0.1, 10)]),
        "bias_var": draws.choice([0, 0, draws.log_uniform(1e-6, 1)]),
        "fan_in": draws.weighted((6, None), (1, draws.randint(1, 500))),
        "trainable": draws.happens(0.9),
    }


def _window(draws: Random, is_sequence: bool) -> dict[str, Any]:
    def sizes(*options: int) -> Any:
        pair = draws.choice(options), draws.choice(options)
        return pair[0] if is_sequence or draws.happens(0.7) else pair

    padding = draws.choice(["same", "same", "valid", "circular", sizes(0, 1, 2)])
    return {"size": sizes(1, 2, 3, 3, 3, 5), "stride": sizes(1, 1, 1, 2, 3), "padding": padding}


def _activation(draws: Random) -> Layer:
    leaky = Relu(draws.choice([0.1, -1, draws.uniform(-1, 0.99)]))
    activation: Layer = draws.weighted((5, Relu()), (1, leaky), (2, Erf()))
    return activation


def _layers(draws: Random, is_sequence: bool) -> list[Layer]:
    layers: list[Layer] = []
    for _ in range(draws.randint(1, 3)):
        block = [Conv(**_window(draws, is_sequence), **_weights(draws)), _activation(draws)]
        if draws.happens(0.3):
            block.insert(draws.randint(0, 2), AvgPool(**_window(draws, is_sequence)))
        layers += block
    layers.append(draws.choice([Flatten(), GlobalAvgPool()]))
    if draws.happens(0.25):
        layers += [Dense(**_weights(draws)), _activation(draws)]
    return [*layers, Dense(**_weights(draws))]


def network(draws: Random) -> Convolutional:
    """Draw networks until one's layers fit together."""
    while True:
        is_sequence = draws.happens(0.3)
        sides = (
            [draws.randint(2, 10)] if is_sequence else [draws.randint(1, 4), draws.randint(2, 4)]
        )
        channels = draws.randint(1, 4)
        channels_first = draws.happens(0.3)
        shape = (channels, *sides) if channels_first else (*sides, channels)
        family: Callable[..., Convolutional] = draws.weighted((3, ConvNTK), (1, ConvNNGP))
        layers = _layers(draws, is_sequence)
        try:
            return family(layers, shape, channels_first)
        except ValueError:
            continue


def images(draws: Random, shape: tuple[int, ...]) -> Floats:
    """Draw an image, and two that are unlike it, or nearly equal, proportional or opposite."""
    generator = np.random.default_rng(draws.getrandbits(64))
    first, *noises = generator.standard_normal((3, math.prod(shape)))
    if draws.happens(0.5):
        first = abs(first)
    if draws.happens(0.4):  # a background
        first[: draws.randrange(len(first))] = draws.choice([0, 0.5])
    rows = [first]
    for noise in noises:
        factor = draws.choice([1, 1, -1, draws.log_uniform(1e-3, 1e3)])
        rows.append(factor * (first + draws.choice([0, 1, draws.log_uniform(1e-12, 1)]) * noise))
    scale: float = draws.choice([1, 1, draws.log_uniform(1e-3, 255)])
    return np.asarray(scale * np.array(rows))


def has_wider_bound(kernel: Convolutional) -> bool:
    after_pool = after_erf = False
    for layer in kernel.layers:
        if isinstance(layer, Relu | Erf) and (after_pool or (after_erf and layer != Erf())):
            return True
        after_pool |= isinstance(layer, AvgPool | GlobalAvgPool)
        after_erf |= isinstance(layer, Erf)
    return False


def check(kernel: Convolutional, draws: Random) -> list[Check]:
    rows = images(draws, kernel.shape)
    if has_wider_bound(kernel):
        return validation.check_gram(kernel, rows, WIDER_BOUND, "delicate convolution")
    return validation.check_gram(kernel, rows, name="convolution")
