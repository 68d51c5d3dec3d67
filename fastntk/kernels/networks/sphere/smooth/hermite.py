"""The Hermite coefficients of φ′ for a `Tabled` activation, and D's series from them.

    E[φ′(f) φ′(g)] = Σ_j g_j² c^j        |g_j| = q^(j/2)/(π √j!) ∫₀^∞ k^(j+1−t) F(k) e^(−qk²/2) dk

Here j = t − 1, t + 1, …, and F is the Fourier transform of φ's derivative of order t. That is 1 if
φ′ is even, and else 2, with g₀ = `linear`. The integrand is positive, so each g_j has its own
relative accuracy, which no quadrature on the real line could give.

About c₀, with c = c₀ + (1 − c₀)·x, the series in x has the positive coefficients

    d_m = (1 − c₀)^m Σ_j g_j² C(j, m) c₀^(j−m).
"""

import math

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.compensated import Compensated, add
from fastntk._numerics.scaled import Scaled
from fastntk._numerics.stirling import stirling_errors
from fastntk._runtime.jit import helper, jit, jit_sums
from fastntk._runtime.types import Floats
from fastntk.coefficients import fitting, panels
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.series import jets
from fastntk.spectrum.weights import log_multiset

_LISTED = 128  # g_j up to here are integrated one by one, and later ones come from panels
_NEGLIGIBLE = 42.0  # a logarithm, below that of the largest term
_SPARSE_FROM = 40, 200  # m and j − m, from which the terms are a bump that may be sampled
_STEPPED = 1 << 14  # up to so many g_j, each term comes from its neighbour
_NOISE = 2e-15
_MARGIN = 1.01  # covers the error of the trapezoid rule for the moments
_MOST_TERMS = 1e15  # in one sum, so that float64 counts them


def _log_squares(activation: Tabled, q: float, orders: Floats) -> Floats:
    """Return log g_j², by the trapezoid rule in y = log(k/k₀), where q·k₀² = ν = j + 2 − t.

    Stirling's formula takes the terms of size ν·log ν out by hand.
    """
    nu, pole = orders + (not activation.linear), activation.pole
    peak = 2 * (nu + 1) / (pole + np.sqrt(pole * pole + 4 * q * (nu + 1)))
    square, fall, depth = q * peak * peak, pole * peak, (_NEGLIGIBLE + 4) / nu
    step, centre = np.minimum(0.55 / np.sqrt(2 * square + fall), 0.1), np.log(square / nu) / 2
    below = np.ceil((depth + np.sqrt(depth * (depth + 8))) / 2 / step).astype(np.int64)
    counts = below + np.ceil(np.log1p(np.sqrt(2 * depth) + depth) / step).astype(np.int64)
    starts, of = np.cumsum(counts) - counts, np.repeat(np.arange(len(nu)), counts)
    y = np.asarray((np.arange(len(of)) - (starts + below)[of]) * step[of], float)  # from the peak
    with np.errstate(under="ignore"):
        gaussian = square[of] * elementary.expm1mx_of_array(2 * y) / 2
        terms = np.exp(-y - gaussian - fall[of] * elementary.expm1mx_of_array(y))
        terms *= activation.transform(peak[of] * np.exp(y))
    area = np.add.reduceat(terms, starts) * step / math.pi
    height = nu * (centre - np.expm1(2 * centre) / 2) - fall
    front = (1.0 if activation.linear else nu / q) / np.sqrt(2 * math.pi * nu)
    return np.asarray(2 * (height + np.log(area)) + np.log(front) - stirling_errors(nu))


@helper
def _log_listed(listed: Floats, rows: Floats, log_radii: Floats, j: int) -> float:
    return float(listed[j] if j < len(listed) else panels.log_value(rows, log_radii, float(j), 0))


@helper
def _log_term(
    listed: Floats, rows: Floats, log_radii: Floats, log_cosine: float, m: int, j: int
) -> float:
    square = _log_listed(listed, rows, log_radii, j)
    return square + log_multiset(float(j - m), m + 1.0) + ((j - m) * log_cosine if j > m else 0.0)


@helper
def _stepped_sum(ratios: Floats, m: int, least: int, centre: int) -> tuple[float, int]:
    """Return the sum over its term at `centre`, and its peak, given the g_{j+2}² c₀²/g_j²."""
    total, top, peak, small = 1.0, 1.0, centre, math.exp(-_NEGLIGIBLE)
    for step in (2, -2):
        j, term = centre + step, 1.0
        while j >= least and term > small * top:
            if j >= len(ratios):
                return total, -1
            k = float(max(j, j - step))
            above, below = ratios[int(k) - 2] * (k * (k - 1)), (k - m) * (k - m - 1)
            term *= above / below if step > 0 else below / above
            if term > top:
                top, peak = term, j
            total, j = total + term, j + step
    return total, peak


@jit
def _thin(
    listed: Floats,
    rows: Floats,
    log_radii: Floats,
    log_cosine: float,
    first: int,
    start: int,
    peak: int,
    out: Floats,
) -> int:
    """Write log Σ_j g_j² C(j, m) c₀^(j−m) from m = start on; return where the last sum peaks."""
    last = int(panels.end_of(rows, len(rows) - 1)) - 1
    ratios = np.zeros(last - 1 if last < _STEPPED and log_cosine > -100 else 0)
    for j in range(max(start + (start - first) % 2, first), len(ratios), 2):
        change = _log_listed(listed, rows, log_radii, j + 2)
        change -= _log_listed(listed, rows, log_radii, j)
        ratios[j] = math.exp(change + 2 * log_cosine)
    for m in range(start, start + len(out)):
        least = max(m, first)
        least += (least - first) % 2
        centre, stride = max(peak, least), 2
        if m >= _SPARSE_FROM[0] and centre - m >= _SPARSE_FROM[1]:
            stride = 2 * max(int(math.sqrt(centre / m * (centre - m)) / 6), 1)
        if log_cosine == -np.inf:  # then only j = m counts
            out[m - start] = _log_term(listed, rows, log_radii, log_cosine, m, least)
            continue
        top, total = (
            _log_term(listed, rows, log_radii, log_cosine, m, centre),
            Compensated(1.0, 0.0),
        )
        if len(ratios):
            relative, peak = _stepped_sum(ratios, m, least, centre)
            if peak < 0:
                return -1
            out[m - start] = top + math.log(relative)
            continue
        peak = centre
        for step in (stride, -stride):
            j, term = centre + step, top
            while least <= j <= last and term > top - _NEGLIGIBLE:
                term = _log_term(listed, rows, log_radii, log_cosine, m, j)
                if term > top:
                    shrink = math.exp(top - term)
                    total, top, peak = (
                        Compensated(total.total * shrink, total.error * shrink),
                        term,
                        j,
                    )
                total, j = add(total, elementary.exp(term - top)), j + step
            if j > last and term > top - _NEGLIGIBLE:
                return -1
        out[m - start] = top + math.log(total.total * (stride / 2))
    return peak


def _first_sums(activation: Tabled, q: float, log_cosine: float, last: float) -> tuple[Floats, int]:
    """Return what `_thin` does for the m at which it would add every term, for a long sum."""
    count, first = _SPARSE_FROM[0], bool(activation.linear)
    nodes, weights = jets.stretched_rule(last / 2, jets.STEP * math.sqrt(jets.MOST / count))
    j = first + 2 * nodes
    terms = weights * np.exp(_log_squares(activation, q, j) + j * log_cosine)
    sums, exponents = np.empty(count), np.zeros(count + 1)
    for m in range(count):
        sums[m], shift = math.frexp(terms.sum())
        exponents[m:] += shift
        terms = np.ldexp(terms, -shift) * (j - m) / (m + 1)
    logs = Scaled(sums, exponents[:-1]).log() - np.arange(count) * log_cosine
    return logs, first + 2 * int(nodes[(terms / weights).argmax()])


def about(
    activation: Tabled, q: float, cosine: float, gap: Scaled, count: int, floor: float
) -> Scaled:
    """Return 0, d₁, d₂, …, at most `count` of them, until they are e^floor of the first two."""
    first, log_gap = int(bool(activation.linear)), float(gap.log())
    listed = _log_squares(activation, q, np.maximum(np.arange(float(_LISTED)), first))
    log_cosine = math.log(cosine) if cosine else -math.inf
    if cosine > 0.5:
        log_cosine = math.log1p(-math.exp(log_gap))

    def tail(orders: Floats) -> Scaled:
        return Scaled.exp(np.tile(_log_squares(activation, q, orders), (2, 1)))

    def reach(m: float) -> float:
        """The terms are gone where either c₀^j or g_j² has fallen far enough."""
        spread = m + 12 * math.sqrt(m) + 2 * _NEGLIGIBLE
        by_cosine = spread / -log_cosine if log_cosine else math.inf
        return 2 * _LISTED + m + 1.5 * min(by_cosine, q * (math.pi * spread / activation.pole) ** 2)

    if reach(count) > _MOST_TERMS:
        raise ValueError(
            f"a variance of {q:.3g} with correlations this near 1 needs too many Hermite terms; "
            "use a smaller weight_var or bias_var"
        )
    logs, rows, peak, stop = np.full(count, -np.inf), panels.NONE.rows, 0, 1
    if reach(_SPARSE_FROM[0]) > _STEPPED:
        sums, peak = _first_sums(activation, q, log_cosine, reach(_SPARSE_FROM[0]))
        stop = min(len(sums), count)
        logs[1:stop] = sums[1:stop]
    while stop < count:
        start, stop = stop, min(count, 3 * stop + 125, stop + 1024)
        ends = np.array([[_LISTED], [reach(stop)]], np.float64)
        rows = fitting.fit(tail, ends[0], ends[1], rows, _NOISE)
        peak, out = max(peak, first), logs[start:stop]
        peak = _thin(listed, rows, panels.ZERO_LOG_RADII, log_cosine, first, start, peak, out)
        if peak < 0:
            raise ArithmeticError("a sum over Hermite terms did not end; please report this kernel")
        sizes = logs[:stop] + np.arange(stop) * log_gap
        if sizes[-2:].max() < floor + sizes[1:3][np.isfinite(sizes[1:3])].min():
            break
    powers = Scaled.powers(float(gap.mantissa), stop - 1)
    powers.exponent += np.arange(stop) * gap.exponent
    return Scaled.exp(logs[:stop]) * powers


def moments(activation: Tabled, q: float, count: int) -> Scaled:
    """Return 0 and upper bounds on Σ_j g_j² C(j, m) for m = 1, 2, …: the series about c₀ = 1.

    Past j = 2·count the terms are smooth in log j, so the trapezoid rule takes their sum.
    """
    spread = count + 12 * math.sqrt(count) + 2 * _NEGLIGIBLE
    sparse = np.exp(
        np.arange(
            0,
            math.log(2 + q * (math.pi * spread / activation.pole) ** 2 / count),
            0.25 / math.sqrt(count),
        )
    )
    steps = np.union1d(np.arange(count), np.rint(count * sparse))
    j = bool(activation.linear) + 2 * steps
    terms = log_binomials(j, count) + _log_squares(activation, q, j)
    terms += np.log(_MARGIN * np.gradient(steps))
    tops = terms.max(axis=1)
    logs = tops + np.log(np.exp(terms - tops[:, None]).sum(axis=1))
    return Scaled.exp(np.append(-np.inf, logs))


@jit_sums
def _falls(orders: Floats, squares: Floats, t: Floats) -> Floats:
    """Return Σ squares·(1 − e^(−t·orders)) at each t."""
    falls, rests = np.empty(len(t)), np.append(np.cumsum(squares[::-1])[::-1], 0.0)
    for k in range(len(t)):
        count, total = np.searchsorted(orders, _NEGLIGIBLE / t[k]), 0.0
        for i in range(count):
            total -= squares[i] * elementary.expm1(-orders[i] * t[k])
        falls[k] = total + rests[count]
    return falls


def local(
    activation: Tabled, q: float, square: float, below: Floats, above: Floats, count: int
) -> Local:
    """Return what a layer of variance q, and with E[φ²] = `square`, makes of correlations.

    φ has the Hermite coefficients h_{j+1} = g_j·√(q/(j + 1)), so E[φφ] falls by Σ h_j² (1 − c^j).
    """
    spread = 2 * count + 12 * math.sqrt(count) + _NEGLIGIBLE
    nodes, weights = jets.stretched_rule(q * (spread / activation.pole) ** 2 / 2)
    orders, linear = bool(activation.linear) + 2 * nodes, activation.linear**2
    slopes = np.exp(_log_squares(activation, q, orders)) * weights
    near, is_acute = np.minimum(below, above), below <= above
    t = -np.log1p(-2 * near / (below + above))
    squares, slope = q * slopes / (orders + 1), jets.of_terms(orders, slopes, t, count)
    falls = _falls(orders + 1, squares, t)
    if linear:
        slope *= np.where(is_acute, 1, -1)
        slope[0] += linear
        return Local(falls + linear * below, 2 * square - falls - linear * below, slope)
    rises, constant = 2 * squares.sum() - falls, 2 * activation.mixture.constant**2
    return Local(
        np.where(is_acute, falls, rises), constant + np.where(is_acute, rises, falls), slope
    )


def log_binomials(n: Floats, count: int) -> Floats:
    """Return log C(n, m), with a row for each m from 1 to count − 1."""
    m = np.arange(1.0, count)[:, None]
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(np.maximum(n - m + 1, 0) / m).cumsum(axis=0))
