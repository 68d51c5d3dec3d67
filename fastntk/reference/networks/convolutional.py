"""Convolutional networks, by the plain recursion on every pair of pixels.

This is that of Arora et al. (2019), with neural-tangents' conventions for the padding. Pixels are
pairs of indices, and a pair of pixels that has one in the padding counts as 0.
"""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.reference.model import GramModel
from fastntk.reference.networks import kinked, smooth
from fastntk.reference.tools import context

Pixel = tuple[int, int]
Image = dict[Pixel, tuple[Big, ...]]  # the channels of each pixel
Field = Callable[[Pixel, Pixel], tuple[Big, Big]]  # Σ and T at a pixel of x and one of y

_SPARE_DIGITS = 40  # for what pools cancel, and chaotic layers magnify


class _Axis(NamedTuple):
    """A filter along one axis of some length."""

    length: int
    size: int
    stride: int
    padding: str | int

    @property
    def outputs(self) -> int:
        if self.padding in ("same", "circular"):
            return math.ceil(self.length / self.stride)
        return (self.length + 2 * self.before - self.size) // self.stride + 1

    @property
    def before(self) -> int:
        if self.padding in ("same", "circular"):
            return max((self.outputs - 1) * self.stride + self.size - self.length, 0) // 2
        return 0 if self.padding == "valid" else int(self.padding)

    def sources(self, output: int) -> list[int | None]:
        first = output * self.stride - self.before
        indices = range(first, first + self.size)
        if self.padding == "circular":
            return [index % self.length for index in indices]
        return [index if 0 <= index < self.length else None for index in indices]


def _taps(axes: list[_Axis], pixel: Pixel) -> list[Any]:
    """Return the pixel that each tap reads, or None."""
    by_axis = [axis.sources(index) for axis, index in zip(axes, pixel, strict=True)]
    return [None if None in tap else tap for tap in itertools.product(*by_axis)]


def _mean(big: Any, field: Field, pairs: list[tuple[Any, Any]]) -> tuple[Big, Big]:
    values = [field(p, q) for p, q in pairs if p and q]
    sigma, tangent = (big.fsum(value[k] for value in values) / len(pairs) for k in range(2))
    return sigma, tangent


def _filtered(big: Any, field: Field, axes: list[_Axis], is_pool: bool) -> Field:
    """Return the mean over the taps. In a pool the two pixels move independently."""
    pairs_of: Any = itertools.product if is_pool else zip
    return lambda p, q: _mean(big, field, list(pairs_of(_taps(axes, p), _taps(axes, q))))


def _weighted(field: Field, layer: dict[str, Any]) -> Field:
    w = layer["weight_var"]
    b = layer["bias_var"]

    def after(p: Pixel, q: Pixel) -> tuple[Big, Big]:
        sigma, tangent = field(p, q)
        own = layer["fan_in"] * sigma + bool(b) if layer["fan_in"] else w * sigma + b
        return w * sigma + b, w * tangent + own * layer["trainable"]

    return after


def _activated(big: Any, activation: Any, field: Field, of_x: Field, of_y: Field) -> Field:
    def after(p: Pixel, q: Pixel) -> tuple[Big, Big]:
        sigma, tangent = field(p, q)
        variances = max(of_x(p, p)[0], 0), max(of_y(q, q)[0], 0)
        if not all(variances):  # both activations have φ(0) = 0
            return big.zero, big.zero
        product, slope = activation.moments(big, *variances, sigma)
        return product, slope * tangent

    return after


@dataclass(frozen=True)
class ConvolutionalModel(GramModel):
    """The NTK if `is_tangent`, and else the NNGP. A layer is a name and its parameters."""

    layers: tuple[tuple[str, tuple[tuple[str, Any], ...]], ...]
    shape: tuple[int, ...]
    channels_first: bool
    is_tangent: bool

    @property
    def _sides(self) -> list[int]:
        """The height and the width. A sequence has one row."""
        return [1, *(self.shape[1:] if self.channels_first else self.shape[:-1])][-2:]

    def _image(self, row: list[Big]) -> Image:
        pixels = list(itertools.product(*map(range, self._sides)))
        channels = math.prod(self.shape) // len(pixels)
        if len(row) != math.prod(self.shape):
            raise ValueError(f"X must have rows of the shape {self.shape}")
        if self.channels_first:
            return {(i, j): tuple(row[k :: len(pixels)]) for k, (i, j) in enumerate(pixels)}
        return {(i, j): tuple(row[k * channels :][:channels]) for k, (i, j) in enumerate(pixels)}

    def _axes(self, layer: dict[str, Any], sides: list[int]) -> list[_Axis]:
        if "size" not in layer:  # a readout
            return [_Axis(side, side, 1, "valid") for side in sides]
        given = layer["size"], layer["stride"] or layer["size"], layer["padding"]
        by_axis = zip(*(x if isinstance(x, tuple) else (x, x) for x in given), strict=True)
        axes = [_Axis(side, *numbers) for side, numbers in zip(sides, by_axis, strict=True)]
        return axes if len(self.shape) == 3 else [_Axis(1, 1, 1, "valid"), axes[1]]

    def entry(self, big: Any, x: list[Big], y: list[Big]) -> Big:
        fine = context(big.dps + _SPARE_DIGITS)
        images = [self._image(list(map(fine.convert, row))) for row in (x, y)]

        def at_input(first: Image, second: Image) -> Field:
            return lambda p, q: (fine.fdot(first[p], second[q]) / len(first[p]), fine.zero)

        # Between x and y, and of each with itself. A value is computed when it is first needed.
        fields = [at_input(*images), *(at_input(image, image) for image in images)]
        sides = self._sides
        for name, parameters in self.layers:
            layer = dict(parameters)
            if name in ("Relu", "Erf"):
                activation = kinked.leaky_relu(layer["slope"]) if layer else smooth.BY_NAME["erf"]
                _, of_x, of_y = fields
                within = [(of_x, of_y), (of_x, of_x), (of_y, of_y)]
                fields = [
                    _activated(fine, activation, f, *x) for f, x in zip(fields, within, strict=True)
                ]
            elif name != "Dense":
                axes = self._axes(layer, sides)
                sides = [axis.outputs for axis in axes]
                fields = [_filtered(fine, field, axes, name.endswith("Pool")) for field in fields]
            if name in ("Conv", "Dense"):
                fields = [_weighted(field, layer) for field in fields]
            fields = list(map(functools.cache, fields))
        return big.convert(fields[0]((0, 0), (0, 0))[self.is_tangent])
