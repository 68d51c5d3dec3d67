"""Shallow networks whose activation is hard at their scale, held against mpmath.

The activation is a named one, or a function of our own with a narrow bump, step or cusp. The input
variance is anywhere from 1e-4 to 100. Near u = ±1 the reference takes minutes for such networks, so
only their first coefficients and a Gram entry at a moderate angle are checked.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastntk import reference, validation
from fastntk._runtime.types import Floats
from fastntk.campaign.chance import Random
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks import NNGP, NTK
from fastntk.kernels.networks.activations.catalogue import BY_NAME
from fastntk.kernels.networks.activations.own import Activation
from fastntk.validation import Check

_INPUT_VARIANCES = (1e-4, 100.0)
_WIDTHS = (3e-3, 0.3)  # of a feature, over the larger of 1 and its distance from 0
_LAST_ORDER = 7
_LARGEST_COSINE = 0.7  # between the two rows


@dataclass(frozen=True)
class _Feature(ABC):
    """The activation x + height·profile((x − place)/width); if bounded, with tanh x for x."""

    is_bounded: bool
    place: float
    width: float
    height: float

    def __call__(self, x: Any, m: Any) -> Any:
        background = m.tanh(x) if self.is_bounded else x
        return background + self.height * self._profile((x - self.place) / self.width, m)

    @abstractmethod
    def _profile(self, z: Any, m: Any) -> Any: ...

    def kinks(self) -> list[float]:
        return []


class Bump(_Feature):
    def _profile(self, z: Any, m: Any) -> Any:
        return m.exp(-z * z)


class Step(_Feature):
    def _profile(self, z: Any, m: Any) -> Any:
        return m.erf(z)


class Cusp(_Feature):
    def _profile(self, z: Any, m: Any) -> Any:
        return m.exp(-abs(z))

    def kinks(self) -> list[float]:
        return [self.place]


def _rounded(value: float, digits: int) -> float:
    """Round to a few significant digits, so that the kernel's text in a record is short."""
    return float(f"{value:.{digits}g}")


def _with_a_feature(draws: Random, deviation: float) -> Activation:
    """Draw an activation whose feature lies within reach of inputs of this standard deviation."""
    place = _rounded(deviation * draws.uniform(-3, 3), 3)
    width = _rounded(draws.log_uniform(*_WIDTHS) * max(abs(place), 1), 2)
    height = _rounded(draws.choice([-1, 1]) * draws.log_uniform(1e-6, 2), 2)
    shape: Callable[..., _Feature] = draws.choice([Bump, Step, Cusp])
    feature = shape(is_bounded=draws.happens(0.5), place=place, width=width, height=height)
    return Activation(feature, feature.kinks())


def network(draws: Random) -> Kernel:
    """Draw a network of one or two layers."""
    input_var = draws.log_uniform(*_INPUT_VARIANCES)
    has_a_feature = draws.happens(0.5)
    activation: Activation | str
    if has_a_feature:
        activation = _with_a_feature(draws, input_var**0.5)
    else:
        activation = draws.choice(list(BY_NAME))
    # A step has no NTK, as its derivative is no function.
    family: Callable[..., Kernel] = NNGP if activation == "step" else draws.choice([NNGP, NTK])
    return family(
        depth=1 if has_a_feature else draws.choice([1, 1, 2]),
        activation=activation,
        weight_var=draws.log_uniform(0.5, 2),
        bias_var=draws.choice([0, input_var * draws.log_uniform(1e-3, 0.3)]),
        input_var=input_var,
    )


def _two_rows(draws: Random) -> Floats:
    """Draw a row of length 1, which has the network's own variance, and a shorter one."""
    cosine = draws.uniform(-_LARGEST_COSINE, _LARGEST_COSINE)
    direction = np.array([cosine, np.sqrt(1 - cosine**2)])
    return np.array([[1, 0], draws.log_uniform(0.03, 1) * direction])


def check(kernel: Kernel, draws: Random) -> Iterator[Check]:
    """Check the first coefficients and a small Gram matrix."""
    exact = reference.taylor(kernel, _LAST_ORDER, validation.DIGITS)
    yield validation.check_coefficients(kernel, exact, [], "auto")
    yield from validation.check_gram(kernel, _two_rows(draws))
