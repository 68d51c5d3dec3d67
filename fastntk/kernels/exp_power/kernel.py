"""The classes `ExpPower` and `Laplace`."""

import math
from dataclasses import field
from typing import Annotated, Any, Self

import numpy as np

from fastntk._arguments import checks, limits
from fastntk._arguments.draws import Draws
from fastntk._arguments.parameters import Real
from fastntk._numerics import elementary
from fastntk._runtime.types import Floats
from fastntk.gram.matrix import Entries
from fastntk.gram.rows import Rows
from fastntk.gram.tile import Tile
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power.coefficients import ExpPowerCoefficients
from fastntk.kernels.registry import frozen

_VANISHED = 2000.0  # exp(−2000) is zero; clipping there keeps 0·inf out of the derivatives
_GAMMAS = Real(limits.GAMMA_MIN, 2, (1e-2, 2.0), f"in (0, 2] and at least {limits.GAMMA_MIN}")


def _draw_sigma(draws: Draws) -> Any:
    return draws.weighted(
        (22, draws.spread(0.01, 100)),
        (10, draws.spread(1e-8, 0.01)),
        (5, draws.spread(100, 1e12)),
        (2, draws.spread(limits.SIGMA_MIN, 1e-8)),
        (1, draws.spread(1e12, limits.SIGMA_MAX)),
    )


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

    word, popularity, stationary, on_sphere_only = "exppower", 8, True, False
    reference = "fastntk.reference.exp_power:Exponential"

    def _identity(self) -> tuple[Any, ...]:
        return ExpPower, self.gamma, self.sigma

    def require(self, purpose: str) -> None:
        least = limits.SIGMA_MIN_COMPARE if purpose == "comparison" else limits.SIGMA_MIN_SPECTRUM
        checks.real("sigma", self.sigma, least, np.inf, f"at least {least} for the {purpose}")

    def length_scale(self) -> float:
        return math.log10(self.sigma) / self.gamma

    def stable_mixture(self) -> tuple[float, float] | None:
        return (self.gamma / 2, self.sigma) if self.gamma < 2 else None

    def _expand(self) -> ExpPowerCoefficients:
        return ExpPowerCoefficients(self.gamma, self.sigma)

    def _of_powers(self, base: Floats, power: float) -> Floats:
        """Return exp(−base^power/σ), in place."""
        if power != 1:
            with np.errstate(over="ignore", under="ignore"):
                base **= power
        elementary.exponentials(base.reshape(-1), -self.sigma)
        return base

    def _values(self, u: Floats) -> Floats:
        return self._of_powers(2 * (1 - u), self.gamma / 2)

    def _diagonal(self, points: Rows) -> Floats:
        return np.ones(len(points))

    def _entries(self, left: Rows, right: Rows, by_log: str | None) -> Entries:
        def of(tile: Tile) -> Floats:
            distances = tile.distances()
            if by_log is None:
                return self._of_powers(distances, self.gamma)
            with np.errstate(divide="ignore", under="ignore"):
                log_power = np.clip(self.gamma * np.log(distances), -_VANISHED, _VANISHED)
                exponent = np.exp(np.minimum(log_power - math.log(self.sigma), math.log(_VANISHED)))
                by_sigma: Floats = exponent * np.exp(-exponent)
                return by_sigma if by_log == "sigma" else -by_sigma * log_power

        return Entries(of, cost=16)

    @classmethod
    def draw(cls, draws: Draws) -> Self:
        """Draw from the whole allowed range, with most weight where people work."""
        gamma = draws.weighted(
            (14, 2 - draws.uniform(0, 2)),
            (10, 2 - draws.spread(3e-16, 0.1)),
            (10, draws.spread(1e-8, 0.2)),
            (5, 2),
            (1, draws.spread(limits.GAMMA_MIN, 1e-8)),
        )
        return cls(gamma, _draw_sigma(draws))


@frozen
class Laplace(ExpPower):
    """The Laplace kernel exp(−‖x − y‖/σ), which is `ExpPower` with γ = 1.

    Examples
    --------
    >>> fastntk.Laplace(sigma=2) == fastntk.ExpPower(gamma=1, sigma=2)
    True
    """

    gamma: float = field(default=1.0, init=False, repr=False)

    word, popularity = "laplace", 2

    @classmethod
    def draw(cls, draws: Draws) -> Self:
        return cls(_draw_sigma(draws))
