"""The exponential power kernels exp(−‖x − y‖^γ/σ)."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any

import numpy as np

from fastntk import gram
from fastntk._arguments import checks, limits
from fastntk._arguments.parameters import Real
from fastntk._runtime.types import Floats
from fastntk.gram import rows
from fastntk.gram.tile import Tile
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power import values
from fastntk.kernels.exp_power.coefficients import ExpPowerCoefficients

_VANISHED = 2000.0  # exp(−2000) is zero; clipping there keeps 0·inf out of the derivatives
_GAMMAS = Real(limits.GAMMA_MIN, 2, (1e-2, 2.0), f"in (0, 2] and at least {limits.GAMMA_MIN}")


@dataclass(frozen=True, eq=False)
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

    _word = "exppower"
    _series_limit = limits.ORDER_BY_RECURRENCE
    stationary = True

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ExpPower) and (self.gamma, self.sigma) == (
            other.gamma,
            other.sigma,
        )

    def __hash__(self) -> int:
        return hash((self.gamma, self.sigma))

    def _require_sigma(self, least: float, purpose: str) -> None:
        checks.real("sigma", self.sigma, least, np.inf, f"at least {least} for {purpose}")

    def _coefficients(self) -> ExpPowerCoefficients:
        return ExpPowerCoefficients(self.gamma, self.sigma)

    def _decay(self, base: Floats, power: float) -> Floats:
        """Return exp(−base^power/σ), in place."""
        if power != 1:
            with np.errstate(over="ignore", under="ignore"):
                base **= power
        values.decay(base.reshape(-1), self.sigma)
        return base

    def _values(self, u: Floats) -> Floats:
        return self._decay(2 * (1 - u), self.gamma / 2)

    def _diagonal(self, points: rows.Rows) -> Floats:
        return np.ones(len(points))

    def _entries(self, tile: Tile, by_log: str | None) -> Floats:
        distances = tile.distances()
        if by_log is None:
            return self._decay(distances, self.gamma)
        with np.errstate(divide="ignore", under="ignore"):
            log_power = np.clip(self.gamma * np.log(distances), -_VANISHED, _VANISHED)
            exponent = np.exp(np.minimum(log_power - math.log(self.sigma), math.log(_VANISHED)))
            by_sigma: Floats = exponent * np.exp(-exponent)
            return by_sigma if by_log == "sigma" else -by_sigma * log_power

    def _gram(self, x: Any, y: Any, out: Any, by_log: str | None = None) -> Floats:
        left, right = rows.read(x, y, centre=True)
        return gram.matrix(left, right, lambda tile: self._entries(tile, by_log), 16, out, (x, y))


@dataclass(frozen=True, eq=False)
class Laplace(ExpPower):
    """The Laplace kernel exp(−‖x − y‖/σ), which is `ExpPower` with γ = 1.

    Examples
    --------
    >>> fastntk.Laplace(sigma=2) == fastntk.ExpPower(gamma=1, sigma=2)
    True
    """

    gamma: float = field(default=1.0, init=False, repr=False)

    _word = "laplace"
