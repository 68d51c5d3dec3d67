"""The ratios of two kernels' coefficients and of their eigenvalues, at every order or degree.

C·b − a is positive definite on every sphere if and only if none of its coefficients is negative,
and on one sphere if and only if none of its eigenvalues is (Schoenberg, Duke Math. J. 9, 1942).
"""

import math

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.coefficients import Expansion, laws
from fastntk.kernels.base import Kernel
from fastntk.rkhs.search import Bound, Ratio, unknown
from fastntk.spectrum.eigenvalues import Eigenvalues
from fastntk.spectrum.scaling_limit import log_distant

_STEP = 0.35  # in log n; but for their breakpoints, the coefficients have no narrower feature
_FINE_UNTIL = 100.0  # log n; later features come from a slow law, and are as wide as it is slow
_LARGEST_LOG = 690  # of a term that is added to a logarithm, so that the sum stays a float
_LISTED_DEGREES = 64
_EXACT_DEGREES = 2.0**40  # beyond, eigenvalues are their scaling limit to about dim/degree
_EIGENVALUES_ERROR = 2e-11  # of a ratio of two
_EIGENVALUES_ERROR_PER_DIM = 5e-15  # where that is more, as their logarithms grow with dim
_TRACES_ERROR = 2e-13  # of a ratio of two kernels' K(1)
_ROUNDING = 2.0**-50  # of an eigenvalue's logarithm, over its size


def log_ratio(a: Scaled, b: Scaled) -> Floats:
    """Return log(a/b), which is NaN for 0/0."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return (a / b).log()


def log_limits(a: Expansion, b: Expansion) -> Floats:
    """Return log lim a_n/b_n for each parity. Eigenvalues have the same limits."""
    pairs = zip(a.laws, b.laws, strict=True)
    return np.array([first.log_limit(second) for first, second in pairs])


def error_of_ratio(a: Expansion, b: Expansion, dim: int | None, place: float) -> float:
    """Return the relative error that is promised of a ratio of coefficients, or of eigenvalues."""
    if dim is not None:
        return max(_EIGENVALUES_ERROR, _EIGENVALUES_ERROR_PER_DIM * dim)
    return sum(x.source.bound(int(min(place, x.source.last)), "auto") for x in (a, b))


def _grid_of_orders(a: Expansion, b: Expansion, start: float, coarse_points: int) -> Floats:
    """Return values of log n, from `start` to where the laws leave the ratio no more peaks.

    Past `_FINE_UNTIL`, each law that goes so far gets only so many points.
    """
    horizons = set()
    for first, second in zip(a.laws, b.laws, strict=True):
        if not (first.vanishes or second.vanishes):
            horizons |= {first.horizon(second), second.horizon(first)}
    if not horizons:
        return np.empty(0)
    fine = np.arange(start, min(max(*horizons, start + 1), _FINE_UNTIL), _STEP)
    coarse = [np.linspace(_FINE_UNTIL, end, coarse_points) for end in horizons if end > _FINE_UNTIL]
    grid = np.concatenate([fine, *coarse, a.source.breakpoints(), b.source.breakpoints()])
    return grid[grid >= start]


class CoefficientRatio(Ratio):
    """a_n/b_n, which bounds the inclusion on every sphere at once."""

    def __init__(self, a: Expansion, b: Expansion) -> None:
        self._a = a
        self._b = b
        seam = max(a.source.seam, b.source.seam)
        self.head = log_ratio(a.first(seam), b.first(seam))
        self.limits = log_limits(a, b)
        self.grid = _grid_of_orders(a, b, math.log(seam), coarse_points=200)

    def error(self, place: float) -> float:
        return error_of_ratio(self._a, self._b, None, place)

    def curve(self, x: Floats, parity: int) -> Floats:
        of_a = self._a.mass(x, parity)
        logs = log_ratio(of_a, self._b.mass(x, parity))

        # Where the tails' own noise covers the distance from the limit, there is no peak.
        limit = self.limits[parity]
        noise = self._a.source.noise + self._b.source.noise
        if noise and math.isfinite(limit):
            logs[abs(logs - limit) <= noise * abs(of_a.exponent)] = limit

        # Each mass lacks its factor R^−n, so take off n·log(R_a/R_b).
        rate = laws.log_radius_ratio(self._a.laws[parity], self._b.laws[parity])
        if rate:
            size = np.exp(np.minimum(x + math.log(abs(rate)), _LARGEST_LOG))
            logs -= math.copysign(1, rate) * size
        return logs


class EigenvalueRatio(Ratio):
    """λ_ℓ(a)/λ_ℓ(b) on one sphere.

    Degree ℓ draws on the orders from ℓ to about ℓ + ℓ²/dim. So a feature of the coefficients at the
    order n shows between the degrees √(n·dim) and n: near the first if they fall like a power, and
    near the second if they fall geometrically.
    """

    def __init__(self, a: Expansion, b: Expansion, dim: int) -> None:
        self.limits = log_limits(a, b)
        # By parity, whether both laws are so slow that the eigenvalues have a scaling limit.
        self._is_slow = [
            all(law.reach(1) > _EXACT_DEGREES**1.5 for law in pair)
            for pair in zip(a.laws, b.laws, strict=True)
        ]
        self.grid = self._grid_of_degrees(a, b, dim)
        last_x = min(self.grid.max(initial=math.log(_LISTED_DEGREES)), 50)  # e^50 is past them all
        self._last_exact = min(_EXACT_DEGREES, math.exp(last_x) + 2)
        self._spectra = [Eigenvalues(expansion, dim, self._last_exact) for expansion in (a, b)]

        of_a, of_b = self._logs(np.arange(float(_LISTED_DEGREES)))
        with np.errstate(invalid="ignore"):
            self.head = of_a - of_b
        # The logarithms that are subtracted grow with dim, and with the kernels' sizes.
        size = min(abs(of_a).min(), abs(of_b).min())
        self._rounding = _ROUNDING * float(size)
        self.noise = 1e-12 + 1e-14 * dim + self._rounding
        # By sign, the least that the supremum can be over the degrees that were too blurred to use.
        self._least_if_blurred = {1: -math.inf, -1: -math.inf}

    def error(self, place: float) -> float:
        a, b = self._spectra
        return error_of_ratio(a.expansion, b.expansion, a.dim, place) + self._rounding

    def _grid_of_degrees(self, a: Expansion, b: Expansion, dim: int) -> Floats:
        """Return values of log ℓ."""
        start = math.log(_LISTED_DEGREES)
        log_n = _grid_of_orders(a, b, start, coarse_points=50)
        if not len(log_n):
            return log_n
        roots = np.minimum(log_n, (log_n + math.log(dim)) / 2)
        if all(self._is_slow):  # the weights themselves change shape until ℓ is well past dim
            others = start + _STEP * np.arange(1 + math.log(dim) / _STEP)
        else:
            others = log_n
        return np.maximum(np.append(roots, others), start)

    def _logs(self, degrees: Floats) -> list[Floats]:
        """Return log λ_ℓ for each of the two kernels."""
        return [spectrum.logs(degrees) for spectrum in self._spectra]

    def _drop_blurred(self, ratios: Floats, of_a: Floats, of_b: Floats) -> None:
        """Put NaN where two logarithms that fall like −ℓ leave too few digits of a difference."""
        error = _ROUNDING * np.minimum(abs(of_a), abs(of_b))
        is_blurred = (error > 30 * self.noise) & (error > 8 * _ROUNDING * abs(ratios))
        for sign, so_far in self._least_if_blurred.items():
            least = sign * ratios - 2 * error
            self._least_if_blurred[sign] = least[is_blurred].max(initial=so_far)
        ratios[is_blurred] = np.nan

    def curve(self, x: Floats, parity: int) -> Floats:
        is_exact = x < math.log(self._last_exact)
        of_a, of_b = self._logs(np.rint(np.exp(x[is_exact])))
        with np.errstate(invalid="ignore"):
            ratios = of_a - of_b
        logs = np.full(len(x), self.limits[parity])
        if self._is_slow[parity]:
            distant_a, distant_b = (
                log_distant(spectrum.expansion, spectrum.dim, x[~is_exact], parity)
                for spectrum in self._spectra
            )
            logs[~is_exact] = distant_a - distant_b
        else:
            self._drop_blurred(ratios, of_a, of_b)
        logs[is_exact] = ratios
        return logs

    def supremum(self, sign: int) -> Bound:
        bound = super().supremum(sign)
        if self._least_if_blurred[sign] > bound.log:
            return unknown("it lies at degrees too high for float64")
        return bound


class ConstantRatio(Ratio):
    """Either ratio, for a kernel and a multiple of it, whatever their law."""

    def __init__(self, a: Kernel, b: Kernel, dim: int | None) -> None:
        log_factor = float((a._trace() / b._trace()).log())
        is_nonzero = a._expansion.first(_LISTED_DEGREES).mantissa != 0
        if dim:  # an order counts in the lower degrees of its parity
            is_nonzero = np.array([is_nonzero[n::2].any() for n in range(len(is_nonzero))])
        self.head = np.where(is_nonzero, log_factor, np.nan)
        self.limits = np.full(2, log_factor)
        self.grid = np.empty(0)
        self._is_one = a == b

    def error(self, place: float) -> float:
        return 0.0 if self._is_one else _TRACES_ERROR

    def curve(self, x: Floats, parity: int) -> Floats:
        return np.full(len(x), self.limits[parity])
