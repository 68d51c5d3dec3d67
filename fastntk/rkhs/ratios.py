"""The three ratios whose suprema are inclusion constants."""

import math

import numpy as np

from fastntk._numerics.scaled import Scaled, precise
from fastntk._runtime.types import Floats
from fastntk.kernels import ExpPower
from fastntk.rkhs.search import UNBOUNDED, Bound, Ratio
from fastntk.spectrum import Spectrum, log_distant
from fastntk.stable import mass_density
from fastntk.tail import POWER, SEAM, VANISHING, Coefficients

_STEP = 0.35  # in log n; but for their landmarks, the coefficients have no narrower feature
_FINE_UNTIL = 100.0  # log n; later features come from a small γ, and are 1/γ wide
_EXACT_DEGREES = 2.0**40  # beyond, eigenvalues are their scaling limit to about dim/degree
_OVERFLOW = 700.0  # log M; from here on the logarithm of a density leaves float64


def _log_ratio(a: Scaled, b: Scaled) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return (a / b).log()


def _log_limits(a: Coefficients, b: Coefficients) -> Floats:
    """Return log lim a_n/b_n for each parity. Eigenvalues have the same limits."""
    limits = np.empty(2)
    for parity, (first, second) in enumerate(zip(a.decay(), b.decay(), strict=True)):
        if first != second:
            limits[parity] = math.inf if first > second else -math.inf
        elif first.family == POWER:
            limits[parity] = _log_ratio(a.constants(), b.constants())[parity]
        else:
            limits[parity] = math.nan if first.family == VANISHING else 0.0
    return limits


def _grid(a: Coefficients, b: Coefficients, coarse: int) -> Floats:
    """Return values of log n from the seam on.

    There are none for two kernels without a power law: their ratio is 0, or geometric.
    """
    if POWER not in (a.decay()[0].family, b.decay()[0].family):
        return np.empty(0)
    start, ends = math.log(SEAM), (a.settled(), b.settled())
    fine = np.arange(start, min(max(ends), _FINE_UNTIL), _STEP)
    wide = [np.linspace(_FINE_UNTIL, end, coarse) for end in ends if end > _FINE_UNTIL]
    grid = np.concatenate([fine, *wide, a.landmarks(), b.landmarks()])
    return grid[grid >= start]


class CoefficientRatio(Ratio):
    """a_n/b_n, which bounds the inclusion on every sphere at once."""

    def __init__(self, a: Coefficients, b: Coefficients) -> None:
        self._pair = a, b
        self.head, self.limits = _log_ratio(a.head(), b.head()), _log_limits(a, b)
        self.grid = _grid(a, b, 200)

    def curve(self, x: Floats, parity: int) -> Floats:
        return _log_ratio(*(kernel.mass(x)[parity] for kernel in self._pair))


class EigenvalueRatio(Ratio):
    """λ_ℓ(a)/λ_ℓ(b) on one sphere. Degree ℓ draws on the orders near ℓ + ℓ²/dim."""

    def __init__(self, a: Coefficients, b: Coefficients, dim: int) -> None:
        self.noise = 1e-12 + 1e-14 * dim  # the logarithms that are subtracted grow with dim
        self.limits, log_n = _log_limits(a, b), _grid(a, b, 50)
        degrees = np.minimum(log_n, (log_n + math.log(dim)) / 2)
        if len(degrees):
            degrees = np.append(degrees, np.arange(math.log(SEAM), math.log(dim), _STEP))
        self.grid = np.maximum(degrees, math.log(SEAM))
        last = _EXACT_DEGREES if len(degrees) else SEAM
        self._pair = Spectrum(a, dim, last), Spectrum(b, dim, last)
        self.head = self._exact(np.arange(float(SEAM)))

    def _exact(self, degrees: Floats) -> Floats:
        with np.errstate(invalid="ignore"):
            return np.subtract(*(spectrum.logs(degrees) for spectrum in self._pair))

    def curve(self, x: Floats, parity: int) -> Floats:
        logs, near = np.full(len(x), self.limits[parity]), x < math.log(_EXACT_DEGREES)
        logs[near] = self._exact(np.rint(np.exp(x[near], dtype=np.float64)))
        if all(spectrum.coefficients.decay()[parity].family == POWER for spectrum in self._pair):
            distant = (log_distant(s.coefficients, s.dim, x[~near], parity) for s in self._pair)
            logs[~near] = np.subtract(*distant)
        return logs


class DensityRatio(Ratio):
    """The ratio of the densities whose Laplace transforms in ‖x − y‖² are two kernels, γ < 2.

    The smoother kernel's density is the smaller at both ends of the line. Near t = 0 each is about
    exp(−M), with M = (1 − a)(a/τ)^p, p = a/(1 − a) and τ = σ^(1/a)·t.
    """

    whole = False

    def __init__(self, a: ExpPower, b: ExpPower) -> None:
        self.head, self.limits = np.empty(0), np.array([math.copysign(math.inf, b.gamma - a.gamma)])
        self._indices = index = np.array([a.gamma, b.gamma]) / 2
        self._scales = Scaled.exp_precisely(2 * precise().ln(k.sigma) / k.gamma for k in (a, b))
        power, shift = index / (1 - index), self._scales.log()
        intercept = np.log1p(-index) + power * (np.log(index) - shift)  # log M = intercept − p·x
        # The peak cannot lie much left of where the two exponents have equal slopes.
        balance = np.diff(intercept + np.log(power))[0] / np.diff(power)[0]
        self._height = float((intercept - power * balance).max())
        # Each density changes shape from log M = 8 to −50, and then until τ^−a = e^−50.
        bulk = (intercept[:, None] - np.arange(-50, 8, 0.5)) / power[:, None]
        tails = np.geomspace(1 - index, 50, 80).T / index[:, None] - shift[:, None]
        left = balance + np.linspace(-3, 3, 7) / power.max()
        left = left if 0 < self._height < _OVERFLOW else left[:0]
        self.grid = np.concatenate([bulk.ravel(), tails.ravel(), left])

    def curve(self, x: Floats, parity: int) -> Floats:
        t = Scaled.exp(x)
        return _log_ratio(
            *(mass_density(a, t * self._scales[i]) for i, a in enumerate(self._indices.tolist()))
        )

    def supremum(self, sign: int) -> Bound:
        if sign * self.limits[0] > 0:
            return UNBOUNDED
        return Bound(math.inf, -math.inf) if self._height >= _OVERFLOW else super().supremum(sign)
