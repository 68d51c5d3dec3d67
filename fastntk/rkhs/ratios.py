"""The ratios whose suprema are inclusion constants, and which of them decides a comparison."""

import functools
import math
from collections.abc import Callable

import numpy as np

from fastntk import stable
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats
from fastntk.coefficients import Expansion, bounds, laws
from fastntk.coefficients.interface import FAR
from fastntk.kernels.base import Kernel
from fastntk.kernels.operations import are_proportional
from fastntk.rkhs.search import UNBOUNDED, Bound, Ratio
from fastntk.spectrum import interpolation
from fastntk.spectrum.eigenvalues import Eigenvalues
from fastntk.spectrum.scaling_limit import log_distant

_STEP = 0.35  # in log n; but for their breakpoints, the coefficients have no narrower feature
_FINE_UNTIL = 100.0  # log n; later features come from a slow law, and are as wide as it is slow
_LISTED_DEGREES = 64
_EXACT_DEGREES = 2.0**40  # beyond, eigenvalues are their scaling limit to about dim/degree
_OVERFLOW = 700.0  # log M; from here on the logarithm of a density leaves float64
_ROUNDING = 2.0**-50  # of an eigenvalue's logarithm, over its size
_BETWEEN_RUNGS = 1.0  # by which the logarithm of a ratio may rise between two samples


def _log_ratio(a: Scaled, b: Scaled) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        return (a / b).log()


def _log_limits(a: Expansion, b: Expansion) -> Floats:
    """Return log lim a_n/b_n for each parity. Eigenvalues have the same limits."""
    pairs = zip(a.laws, b.laws, strict=True)
    return np.array([first.log_limit(second) for first, second in pairs])


def _grid(a: Expansion, b: Expansion, start: float, coarse: int) -> Floats:
    """Return values of log n from `start` on."""
    pairs = [pair for pair in zip(a.laws, b.laws, strict=True) if not any(x.vanishes for x in pair)]
    ends = {law.horizon(other) for pair in pairs for law, other in (pair, pair[::-1])}
    if not ends:
        return np.empty(0)
    fine = np.arange(start, min(max(*ends, start + 1), _FINE_UNTIL), _STEP)
    wide = [np.linspace(_FINE_UNTIL, end, coarse) for end in ends if end > _FINE_UNTIL]
    grid = np.concatenate([fine, *wide, a.source.breakpoints(), b.source.breakpoints()])
    return grid[grid >= start]


class CoefficientRatio(Ratio):
    """a_n/b_n, which bounds the inclusion on every sphere at once."""

    def __init__(self, a: Expansion, b: Expansion) -> None:
        self._pair, seam = (a, b), max(a.source.seam, b.source.seam)
        self.head, self.limits = _log_ratio(a.first(seam), b.first(seam)), _log_limits(a, b)
        self.grid = _grid(a, b, math.log(seam), 200)

    def curve(self, x: Floats, parity: int) -> Floats:
        a, b = self._pair
        first, second = a.mass(x, parity), b.mass(x, parity)
        logs, limit = _log_ratio(first, second), self.limits[parity]
        if (noise := a.source.noise + b.source.noise) and math.isfinite(limit):
            logs[abs(logs - limit) <= noise * abs(first.exponent)] = limit  # that is no peak
        if gap := laws.log_radius_ratio(a.laws[parity], b.laws[parity]):
            logs -= math.copysign(1, gap) * np.exp(np.minimum(x + math.log(abs(gap)), 690))
        return logs


class EigenvalueRatio(Ratio):
    """λ_ℓ(a)/λ_ℓ(b) on one sphere. Degree ℓ draws on the orders from ℓ to about ℓ + ℓ²/dim."""

    def __init__(self, a: Expansion, b: Expansion, dim: int) -> None:
        self.limits, start = _log_limits(a, b), math.log(_LISTED_DEGREES)
        log_n, self._slow = _grid(a, b, start, 50), []
        for pair in zip(a.laws, b.laws, strict=True):
            self._slow.append(all(law.reach(1) > _EXACT_DEGREES**1.5 for law in pair))
        grid = np.minimum(log_n, (log_n + math.log(dim)) / 2)
        if len(grid):
            also = (
                start + _STEP * np.arange(1 + math.log(dim) / _STEP) if all(self._slow) else log_n
            )
            grid = np.append(grid, also)
        self.grid = np.maximum(grid, start)
        last = min(_EXACT_DEGREES, math.exp(min(self.grid.max(initial=start), 50)) + 2)
        self._pair, self._last = (Eigenvalues(a, dim, last), Eigenvalues(b, dim, last)), last
        first, second = (s.logs(np.arange(float(_LISTED_DEGREES))) for s in self._pair)
        with np.errstate(invalid="ignore"):
            self.head = first - second
        # The logarithms that are subtracted grow with dim, and with the kernels' sizes.
        size = min(abs(first).min(), abs(second).min())
        self.noise = 1e-12 + 1e-14 * dim + _ROUNDING * size
        self._blurred = {1: -math.inf, -1: -math.inf}  # the least that suprema out of focus are

    def curve(self, x: Floats, parity: int) -> Floats:
        logs, near = np.full(len(x), self.limits[parity]), x < math.log(self._last)
        first, second = (s.logs(np.rint(np.exp(x[near]))) for s in self._pair)
        with np.errstate(invalid="ignore"):
            logs[near] = ratio = first - second
        if self._slow[parity]:
            distant = (log_distant(s.expansion, s.dim, x[~near], parity) for s in self._pair)
            logs[~near] = np.subtract(*distant)
        else:  # two logarithms that fall like −ℓ may leave no digits of their difference
            noise = _ROUNDING * np.minimum(abs(first), abs(second))
            blurred = (noise > 30 * self.noise) & (noise > 8 * _ROUNDING * abs(ratio))
            for sign, least in self._blurred.items():
                self._blurred[sign] = (sign * ratio - 2 * noise)[blurred].max(initial=least)
            logs[np.flatnonzero(near)[blurred]] = np.nan
        return logs

    def supremum(self, sign: int) -> Bound:
        bound = super().supremum(sign)
        if self._blurred[sign] > bound.log:
            return Bound(math.nan, math.nan, refusal="it lies at degrees too high for float64")
        return bound


class TableRatio(Ratio):
    """Either ratio, for kernels of which one has a table and no tail.

    The laws say which inclusions hold. A constant is known once the bounds on the coefficients keep
    their ratio below it at all later orders. That settles the later degrees too, as λ_ℓ is a sum
    over the orders from ℓ on, with the same weights for both kernels.
    """

    def __init__(self, a: Expansion, b: Expansion, logs: Callable[[int], Floats]) -> None:
        """`logs` gives the ratio at as many places as a table of some length is good for."""
        self.limits = _log_limits(a, b)
        self.grid = np.empty(0)
        self._pair = (a, b)
        self._logs = functools.cache(logs)
        self._short = min(a, b, key=lambda expansion: expansion.source.last)
        self.head = self._logs(next(bounds.lengths(self._short)))

    def curve(self, x: Floats, parity: int) -> Floats:
        return np.full(len(x), np.nan)

    def _most_from(self, place: int, stop: int, sign: int) -> float:
        """Return a bound on the ratio of the coefficients from an order on."""
        above, below = self._pair[::sign]
        marks = np.append(above.source.breakpoints(), below.source.breakpoints())
        n = np.union1d(bounds.ladder(stop), np.exp(marks[marks < math.log(FAR)]).round())
        n = n[n >= stop]
        with np.errstate(invalid="ignore"):
            later = bounds.log_range(above, stop, n)[1] - bounds.log_range(below, stop, n)[0]
        listed = _log_ratio(above.first(stop), below.first(stop))[place:]
        return float(np.fmax.reduce(np.append(listed, later + _BETWEEN_RUNGS), initial=-np.inf))

    def supremum(self, sign: int) -> Bound:
        limit = np.fmax(sign * self.limits, -np.inf).max()
        if limit == np.inf:
            return super().supremum(sign)
        above, below = (expansion.source for expansion in self._pair[::sign])
        for stop in bounds.lengths(self._short):
            self.head = max(self.head, self._logs(stop), key=len)
            bound = super().supremum(sign)
            if not bound.finite:
                return bound
            if limit > -np.inf:
                break
            if self._most_from(len(self.head), stop, sign) <= bound.log:
                return bound
            if below.swings and not (above.ends(0) and above.ends(1)):  # no table gives it a floor
                break
        reason = self._short.source.why_no_further
        if below.swings:
            reason = f"{below.why_no_further}, and coefficients that swing with no known floor"
        return Bound(math.nan, math.nan, refusal=reason)


def _eigenvalues_on_offer(expansion: Expansion, dim: int, count: int) -> Floats:
    if expansion.has_tail:
        return interpolation.all_logs(expansion, dim, count - 1)
    logs = Eigenvalues(expansion, dim, count).logs(np.arange(float(count)), refusing=False)
    return logs[: np.append(np.isnan(logs), True).argmax()]


def _table_ratio(a: Expansion, b: Expansion, dim: int | None) -> TableRatio:
    def logs(count: int) -> Floats:
        if dim is None:
            return _log_ratio(a.first(count), b.first(count))
        first, second = (_eigenvalues_on_offer(x, dim, min(count // 2, 10**4)) for x in (a, b))
        with np.errstate(invalid="ignore"):
            return first[: len(second)] - second[: len(first)]

    return TableRatio(a, b, logs)


class ConstantRatio(Ratio):
    """Either ratio, for a kernel and a multiple of it, whatever their law."""

    def __init__(self, a: Kernel, b: Kernel, dim: int | None) -> None:
        log, table = float((a._trace() / b._trace()).log()), a._expansion.first(_LISTED_DEGREES)
        live = table.mantissa != 0
        if dim:  # an order counts in the lower degrees of its parity
            live = np.array([live[n::2].any() for n in range(len(live))])
        self.head, self.limits, self.grid = (
            np.where(live, log, np.nan),
            np.full(2, log),
            np.empty(0),
        )

    def curve(self, x: Floats, parity: int) -> Floats:
        return np.full(len(x), self.limits[parity])


class DensityRatio(Ratio):
    """The ratio of the densities whose Laplace transforms in ‖x − y‖² are two kernels, γ < 2.

    The smoother kernel's density is the smaller at both ends of the line. Near t = 0 each is about
    exp(−M), with M = (1 − a)(a/τ)^p, p = a/(1 − a) and τ = σ^(1/a)·t.
    """

    whole = False

    def __init__(self, a: tuple[float, float], b: tuple[float, float]) -> None:
        """Each kernel is given as its index a and its σ."""
        self._indices = index = np.array([a[0], b[0]])
        self.head, self.limits = np.empty(0), np.copysign(math.inf, np.diff(index))
        self.width = 2 / index.min()  # in log t, of the wider density
        self._scales = [stable.scale(*mixture) for mixture in (a, b)]
        power, shift = index / (1 - index), np.array([scale.log() for scale in self._scales])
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
            *(
                stable.mass_density(a, t * self._scales[i])
                for i, a in enumerate(self._indices.tolist())
            )
        )

    def supremum(self, sign: int) -> Bound:
        if sign * self.limits[0] > 0:
            return UNBOUNDED
        return Bound(math.inf, -math.inf) if self._height >= _OVERFLOW else super().supremum(sign)


def deciding(a: Kernel, b: Kernel, dim: int | None, domain: str) -> Ratio:
    """Return the ratio that decides a comparison."""
    if domain == "euclidean":
        if dim is not None:
            raise ValueError(
                "dim must be None for domain='euclidean', where one C serves every dim"
            )
        first, second = a._stable_mixture(), b._stable_mixture()
        if first is None or second is None or first[0] == second[0]:
            raise ValueError(
                "domain='euclidean' takes two exponential power kernels with different gamma < 2, "
                f"not {a} and {b}"
            )
        return DensityRatio(first, second)
    for kernel in (a, b):
        kernel._require("comparison" if dim is None else "eigenvalues")
    if are_proportional(a, b):
        return ConstantRatio(a, b, dim)
    pair = a._expansion, b._expansion
    if not all(expansion.has_tail for expansion in pair):
        return _table_ratio(*pair, dim)
    for expansion in pair:
        expansion.source.require("comparison" if dim is None else "eigenvalues")
    return CoefficientRatio(*pair) if dim is None else EigenvalueRatio(*pair, dim)
