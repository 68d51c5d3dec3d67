"""Shallow networks whose activation is hard at their scale, held against mpmath.

They have one's own function with a narrow feature, or any named one at an input variance from 1e-4
to 100. Near u = ±1 the reference takes minutes for these, so they get checks that stay away.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastntk import reference, validation
from fastntk._runtime.types import Floats
from fastntk.campaign.families import Random
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks import NNGP, NTK
from fastntk.kernels.networks.activations.catalogue import BY_NAME
from fastntk.kernels.networks.activations.own import Activation
from fastntk.validation import Check

_INPUT_VARIANCES = 1e-4, 100.0
_WIDTHS = 3e-3, 0.3  # of a feature, over the larger of 1 and its distance from 0
_ORDER = 7  # the last one checked
_LARGEST_COSINE = 0.7  # between two rows


@dataclass(frozen=True)
class _Feature(ABC):
    """A line or tanh, with something of a width added at a place."""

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


def _own(draws: Random, deviation: float) -> Activation:
    """Draw one whose feature lies where the inputs reach."""
    place = float(f"{deviation * draws.uniform(-3, 3):.3g}")
    width = float(f"{draws.spread(*_WIDTHS) * max(abs(place), 1):.2g}")
    height = float(f"{draws.choice([-1, 1]) * draws.spread(1e-6, 2):.2g}")
    kind: Any = draws.choice([Bump, Step, Cusp])
    feature = kind(draws.random() < 0.5, place, width, height)
    return Activation(feature, feature.kinks())


def network(draws: Random) -> Kernel:
    input_var = draws.spread(*_INPUT_VARIANCES)
    is_own = draws.random() < 0.5
    activation = _own(draws, input_var**0.5) if is_own else draws.choice(list(BY_NAME))
    family: Callable[..., Kernel] = NNGP if activation == "step" else draws.choice([NNGP, NTK])
    return family(
        1 if is_own else draws.choice([1, 1, 2]),
        activation=activation,
        weight_var=draws.spread(0.5, 2),
        bias_var=draws.choice([0, input_var * draws.spread(1e-3, 0.3)]),
        input_var=input_var,
    )


def _rows(draws: Random) -> Floats:
    """Draw two rows of different lengths, of which the first has the network's own variance."""
    cosine = draws.uniform(-_LARGEST_COSINE, _LARGEST_COSINE)
    return np.array([[1, 0], draws.spread(0.03, 1) * np.array([cosine, np.sqrt(1 - cosine**2)])])


def check(kernel: Kernel, draws: Random) -> Iterator[Check]:
    """Check the first coefficients and a small Gram matrix."""
    table = reference.taylor(kernel, _ORDER, validation.DIGITS)
    yield validation.check_coefficients(kernel, table, [], "auto")
    yield from validation.check_gram(kernel, _rows(draws))
