"""The classes `ExpPower` and `Laplace`, with their values and Gram entries."""

import math
from dataclasses import field
from typing import Annotated, Any

import numpy as np

from fastntk._arguments import checks, exact, limits
from fastntk._arguments.parameters import Real
from fastntk._numerics import elementary
from fastntk._runtime.types import Floats
from fastntk.gram import gradient
from fastntk.gram.direction import Direction
from fastntk.gram.gradient import GradientEntries, Gradients
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power.coefficients import ExpPowerCoefficients
from fastntk.kernels.registry import frozen

_VANISHED = 2000.0  # exp(−2000) is zero; clipping there keeps 0·inf out of the derivatives
_GAMMAS = Real(limits.GAMMA_MIN, 2, (1e-2, 2.0), f"in (0, 2] and at least {limits.GAMMA_MIN}")


@frozen
class ExpPower(Kernel):
    """The exponential power kernel exp(−‖x − y‖^γ/σ). It is Laplace at γ = 1 and Gaussian at γ = 2.

    Parameters
    ----------
    gamma : float
        In (0, 2].
    sigma : float
        Positive. It divides the power of the distance, so it is a length only if γ = 1.

    Examples
    --------
    >>> round(fastntk.ExpPower(gamma=2, sigma=2)(0.0), 6)  # 1/e
    0.367879
    """

    gamma: Annotated[float, _GAMMAS]
    sigma: Annotated[float, Real(limits.SIGMA_MIN, limits.SIGMA_MAX, tuned=(1e-5, 1e5))] = 1.0

    word = "exppower"
    stationary = True
    reference = "fastntk.reference.exp_power:ExpPowerModel"

    def _identity(self) -> tuple[Any, ...]:
        return ExpPower, exact.value(self.gamma), exact.value(self.sigma)

    def _require(self, purpose: str) -> None:
        least = limits.SIGMA_MIN_COMPARE if purpose == "comparison" else limits.SIGMA_MIN_SPECTRUM
        checks.real("sigma", self.sigma, least, np.inf, f"at least {least} for the {purpose}")

    def _stable_mixture(self) -> tuple[float, float] | None:
        return (self.gamma / 2, self.sigma) if self.gamma < 2 else None

    def _expand(self) -> ExpPowerCoefficients:
        return ExpPowerCoefficients(self.gamma, self.sigma)

    def _decay(self, base: Floats, power: float) -> Floats:
        """Return exp(−base^power/σ), in place."""
        if power != 1:
            with np.errstate(over="ignore", under="ignore"):
                base **= power
        elementary.exponentials(base.reshape(-1), -self.sigma)
        return base

    def _values(self, u: Floats) -> Floats:
        return self._decay(2 * (1 - u), self.gamma / 2)

    def _diagonal(self, points: Rows) -> Floats:
        return np.ones(len(points))

    def _derivative(self, distances: Floats, parameter: str) -> Floats:
        """Return the derivative by the logarithm of "sigma" or of "gamma", at distances r.

        With x = r^γ/σ, the first is x·e^−x, and the second is that times −log r^γ.
        """
        with np.errstate(divide="ignore", under="ignore"):
            log_power = np.clip(self.gamma * np.log(distances), -_VANISHED, _VANISHED)
            x = np.exp(np.minimum(log_power - math.log(self.sigma), math.log(_VANISHED)))
            by_sigma: Floats = x * np.exp(-x)
            return by_sigma if parameter == "sigma" else -by_sigma * log_power

    def _entries(self, left: Rows, right: Rows, direction: Direction | None) -> Entries:
        def on_tile(tile: Tile) -> Floats:
            if direction is None:
                return self._decay(tile.distances(), self.gamma)
            return self._derivative(tile.distances(), direction.parameter)

        return Entries(on_tile, cost=16)

    def _gradients(self, left: Rows, right: Rows) -> GradientEntries:
        def on_tile(tile: Tile) -> Gradients:
            distances = tile.distances()
            powers = np.minimum(distances**self.gamma / self.sigma, _VANISHED)
            values = powers.copy()
            elementary.exponentials(values.reshape(-1), -1.0)
            return gradient.of_distance(values, self.gamma * powers * values, distances)

        return GradientEntries(on_tile, cost=24)


@frozen
class Laplace(ExpPower):
    """The Laplace kernel exp(−‖x − y‖/σ), which is `ExpPower` with γ = 1.

    Examples
    --------
    >>> fastntk.Laplace(sigma=2) == fastntk.ExpPower(gamma=1, sigma=2)
    True
    """

    gamma: float = field(default=1.0, init=False, repr=False)

    word = "laplace"
