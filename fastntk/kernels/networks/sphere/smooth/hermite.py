"""The Hermite coefficients g_j of φ′ for a `Tabled` activation, and a layer's jets from them.

By Mehler's formula (DLMF §18.18), inputs of the variance q and the correlation c have

    E[φ′φ′] = Σ_j g_j² c^j        |g_j| = q^(j/2)/(π √j!) ∫₀^∞ k^(j+1−r) F(k) e^(−qk²/2) dk.

Here F is the Fourier transform of φ's derivative of order r, and j = r − 1, r + 1, r + 3, …. If φ′
is even, r is 1. Otherwise φ is a line plus an even function, r is 2, and g₀ is the line's slope.
The integrand is positive, so each g_j has its own relative accuracy, which no quadrature on the
real line could give. The integral is smooth in j, so long sums over j are sampled at real orders.
"""

import math

import numpy as np

from fastntk._numerics import elementary
from fastntk._numerics.scaled import Scaled
from fastntk._numerics.stirling import stirling_errors
from fastntk._runtime.jit import jit_sums
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.series import jets, shift

NEGLIGIBLE = 42.0  # the logarithm by which a term that adds nothing lies below the largest
_LONGEST_STEP = 0.1  # in log k, which resolves the transform's own poles
_STEP_IN_WIDTHS = 0.55  # of the integrand's peak, for which the trapezoid rule reaches eps
_MARGIN = 1.01  # covers the error of the trapezoid rule for the moments


def first_order(activation: Tabled) -> int:
    """Return r − 1, the least j that the integral gives."""
    return 1 if activation.linear else 0


def _nodes(nu: Floats, steps: Floats) -> tuple[Floats, Integers]:
    """Return the nodes y of all the integrals end to end, and how many each integral has.

    They reach to where an integrand that falls like exp(−ν·(e^y − 1 − y)) is negligible.
    """
    depth = (NEGLIGIBLE + 4) / nu
    left_reach = (depth + np.sqrt(depth * (depth + 8))) / 2
    right_reach = np.log1p(np.sqrt(2 * depth) + depth)
    left_counts = np.ceil(left_reach / steps).astype(np.int64)
    counts = left_counts + np.ceil(right_reach / steps).astype(np.int64)
    peaks = np.cumsum(counts) - counts + left_counts  # the index of each y = 0
    steps_from_peak = np.arange(counts.sum()) - np.repeat(peaks, counts)
    return steps_from_peak * np.repeat(steps, counts), counts


def log_squares(activation: Tabled, q: float, orders: Floats) -> Floats:
    """Return log g_j² at real orders j.

    Let ν = j + 2 − r, and F(k) = e^(−pole·k)·transform(k). The integrand peaks near the k₀ at which
    a + b = ν + 1, for a = q·k₀² and b = pole·k₀. With y = log(k/k₀) and E(y) = e^y − 1 − y,

        ∫ … dk = k₀^ν e^(−a/2 − b) ∫ exp(−y − a·E(2y)/2 − b·E(y))·transform(k) dy,

    and the trapezoid rule takes that. The factor in front meets j! by Stirling's formula, so that
    their terms of size ν·log ν cancel by hand.
    """
    nu = orders + (1 - first_order(activation))
    pole = activation.pole
    peak = 2 * (nu + 1) / (pole + np.sqrt(pole * pole + 4 * q * (nu + 1)))
    a = q * peak * peak
    b = pole * peak

    steps = np.minimum(_STEP_IN_WIDTHS / np.sqrt(2 * a + b), _LONGEST_STEP)
    y, counts = _nodes(nu, steps)
    with np.errstate(under="ignore"):
        by_gaussian = np.repeat(a, counts) * elementary.expm1mx_of_array(2 * y) / 2
        by_pole = np.repeat(b, counts) * elementary.expm1mx_of_array(y)
        terms = np.exp(-y - by_gaussian - by_pole)
        terms *= activation.transform(np.repeat(peak, counts) * np.exp(y))
    integrals = np.add.reduceat(terms, np.cumsum(counts) - counts) * steps / math.pi

    log_peak = np.log(a / nu) / 2  # of k₀ over √(ν/q), where Stirling's formula has its own peak
    log_height = nu * (log_peak - np.expm1(2 * log_peak) / 2) - b
    front = (1.0 if activation.linear else nu / q) / np.sqrt(2 * math.pi * nu)
    return np.asarray(2 * (log_height + np.log(integrals)) + np.log(front) - stirling_errors(nu))


def poisson_reach(m: float) -> float:
    """Return the x from which x^m·e^−x is negligible beside its peak."""
    return m + 12 * math.sqrt(m) + 2 * NEGLIGIBLE


def last_order(activation: Tabled, q: float, m: float) -> float:
    """Return an order from which g_j²·j^m is negligible, as g_j falls like e^(−pole·√(j/q))."""
    return q * (math.pi * poisson_reach(m) / activation.pole) ** 2


def moments(activation: Tabled, q: float, count: int) -> Scaled:
    """Return 0, and upper bounds on Σ_j g_j² C(j, m) for m = 1 … count − 1.

    Those sums are the series of E[φ′φ′] about c = 1. Past j = 2·count their terms are smooth in
    log j, so the trapezoid rule takes them.
    """
    log_reach = math.log(2 + last_order(activation, q, count) / count)
    sparse = count * np.exp(np.arange(0, log_reach, 0.25 / math.sqrt(count)))
    indices = np.union1d(np.arange(count), np.rint(sparse))
    orders = first_order(activation) + 2 * indices
    log_terms = shift.log_binomials(orders, count) + log_squares(activation, q, orders)
    log_terms += np.log(_MARGIN * np.gradient(indices))
    tops = log_terms.max(axis=1)
    log_sums = tops + np.log(np.exp(log_terms - tops[:, None]).sum(axis=1))
    return Scaled.exp(np.append(-np.inf, log_sums))


@jit_sums
def _falls(orders: Floats, squares: Floats, t: Floats) -> Floats:
    """Return Σ squares·(1 − e^(−t·orders)) at each t, for orders that ascend."""
    remainders = np.append(np.cumsum(squares[::-1])[::-1], 0.0)
    falls = np.empty(len(t))
    for k in range(len(t)):
        count = np.searchsorted(orders, NEGLIGIBLE / t[k])  # later terms fall all the way
        total = 0.0
        for i in range(count):
            total -= squares[i] * elementary.expm1(-orders[i] * t[k])
        falls[k] = total + remainders[count]
    return falls


def local(
    activation: Tabled, q: float, mean_square: float, below: Floats, above: Floats, count: int
) -> Local:
    """Return what a layer of the variance q makes of q ∓ Σ, with `count` terms of E[φ′φ′].

    φ has the Hermite coefficients h_{j+1} = g_j·√(q/(j + 1)). Between the correlations 1 and |c|,
    their part of E[φφ] *falls* by Σ h_j² (1 − |c|^j). Its parity gives it at a negative c.
    """
    reach = 2 * count + 12 * math.sqrt(count) + NEGLIGIBLE
    nodes, weights = jets.stretched_rule(q * (reach / activation.pole) ** 2 / 2)
    orders = first_order(activation) + 2 * nodes
    slope_squares = np.exp(log_squares(activation, q, orders)) * weights  # the g_j²
    squares = q * slope_squares / (orders + 1)  # the h_{j+1}²

    is_acute = below <= above
    t = -np.log1p(-2 * np.minimum(below, above) / (below + above))  # −log |c|
    slope = shift.about_many(orders, slope_squares, t, count)
    falls = _falls(orders + 1, squares, t)

    if activation.linear:  # φ is a line plus an even function, whose part of E[φ′φ′] is odd
        line_square = activation.linear**2
        slope *= np.where(is_acute, 1, -1)
        slope[0] += line_square
        line_fall = line_square * below
        return Local(falls + line_fall, 2 * mean_square - falls - line_fall, slope)

    # φ is a constant plus an odd function.
    rises = 2 * squares.sum() - falls  # from the correlation −1 to |c|
    return Local(
        below=np.where(is_acute, falls, rises),
        above=2 * activation.mixture.constant**2 + np.where(is_acute, rises, falls),
        slope=slope,
    )
