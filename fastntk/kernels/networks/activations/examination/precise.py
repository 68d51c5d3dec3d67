"""Gaussian means of an activation beyond float64, in mpmath and in whole numbers.

With ψ(z) = φ(√q·z) and e_j = He_j/√j!, the Hermite coefficients are h_j = E[ψ(z)·e_j(z)] for a
standard normal z. Those of a smooth ψ fall so fast that the sum for each cancels nearly all its
digits, so it gets as many as it needs. Parseval's identity Σ h_j² = E[ψ²] says when they end. See
"Any activation" in docs/methods.md.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.kernels.networks.activations.examination import limbs, reach, rules
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.examination.rules import Rule
from fastntk.kernels.networks.activations.examination.shape import Shape

BITS = 128  # of the means, as a variance may be within a float's rounding of an unstable point
_GUARD = 16  # bits, for the roundings in a long sum
_BITS_A_NODE = 5  # that Gauss's rule gains, on a panel that holds half a radian for each node

PATIENCE = 100.0  # seconds, for the coefficients of one layer
_QUICK = 1.0  # seconds; if the trapezoid rule takes no more, panels are not considered

# The model of the time, for each node
_PRODUCT_SECONDS = 1.5e-10  # for a product of two limbs, in a step of the recurrence
_SHORT_PRODUCTS = 4  # for each limb, with a short node; a long one adds half of its own limbs
_VALUE_SECONDS = 5e-5  # for a value of φ at a low precision
_DEAR_BITS = 700  # the precision at which that has doubled
_PRODUCT_POWER = 1.6  # of the number of bits, in the time of Karatsuba's multiplication


class Means(NamedTuple):
    value: Big  # E[ψ]
    square: Big  # E[ψ²]


class Squares(NamedTuple):
    terms: Scaled  # h_j²
    remainder: Big  # a bound on the sum of all later ones


def _context(bits: float, q: Big) -> Any:
    """Return a context that leaves so many bits, although cos x − 1 cancels at a small variance."""
    return multiprecision.context(int(bits - min(math.log2(q), 0)), owner="hermite")


def _panel_edges(shape: Shape, root: float, end: float, band: float, count: int) -> list[float]:
    """Return edges in x out to `end` standard deviations, for panels of `count` nodes.

    No panel leaves a cell, or holds over count/2 radians of the frequency `band` in z.
    """
    furthest = root * end
    edges = np.unique(shape.cells(2 * root, furthest).edges.clip(-furthest, furthest))
    pieces = np.ceil(np.diff(edges) / root * band / (count / 2)).astype(np.int64)
    return list(rules.split(edges, pieces).tolist())


def _values(big: Any, shape: Shape, q: Big, rule: Rule, spare_bits: int = 0) -> list[Big]:
    """Return ψ at the nodes of a rule, computed with `spare_bits` fewer than the context has."""
    shape.function.check_unchanged()
    rough = multiprecision.context(big.prec - spare_bits, owner="samples of ψ")
    unit = rough.ldexp(rough.mpf(big.sqrt(q)), -rule.point)
    return [big.convert(shape.function(rough, unit * node)) for node in rule.nodes]


def _weighted(values: list[Big], rule: Rule) -> list[Big]:
    return [value * weight for value, weight in zip(values, rule.weights, strict=True)]


# Means


def _rule_for_means(big: Any, shape: Shape, q: Big) -> Rule:
    root = math.sqrt(q)
    count = BITS // _BITS_A_NODE + 1
    end = shape.reach(root, nats=BITS * math.log(2))
    edges = _panel_edges(shape, root, end, band=end / 2, count=count)
    return rules.by_panels(big, edges, big.sqrt(q), count, BITS + _GUARD)


@functools.lru_cache(maxsize=256)
def means(shape: Shape, q: Big) -> Means:
    """Return E[ψ] and E[ψ²], to about `BITS` bits of the latter's size."""
    big = _context(BITS + _GUARD, q)
    rule = _rule_for_means(big, shape, q)
    values = _values(big, shape, q, rule)
    weighted = _weighted(values, rule)
    rounded = multiprecision.precise().mpf
    return Means(rounded(big.fsum(weighted)), rounded(big.fdot(weighted, values)))


@functools.lru_cache(maxsize=256)
def mean_square_slope(shape: Shape, q: Big) -> Big:
    """Return E[φ′²] to about `BITS` bits, by differences over a step of as many bits below 1."""
    if shape.jump is not None:
        return multiprecision.precise().inf
    big = _context(BITS + _GUARD, q)
    rule = _rule_for_means(big, shape, q)
    root = big.sqrt(q)
    fine = multiprecision.context(2 * big.prec, owner="samples of ψ")
    step = fine.ldexp(min(root, 1), -big.prec)
    unit = fine.ldexp(root, -rule.point)
    places = [unit * node for node in rule.nodes]
    rises = [shape.function(fine, x + step) - shape.function(fine, x) for x in places]
    total = fine.fdot([rise**2 for rise in rises], rule.weights)
    return multiprecision.precise().mpf(total / step**2)


# Hermite coefficients


class _Option(NamedTuple):
    """A rule that could give the Hermite coefficients, before it is made."""

    seconds: float
    resolved: int  # how many h_j it gives
    is_symmetric: bool
    make: Callable[[Any], Rule]  # in a context


def _seconds(nodes: float, count: int, bits: int, has_short_nodes: bool) -> float:
    limb_count = bits / limbs.BITS
    products = limb_count * (_SHORT_PRODUCTS + (0 if has_short_nodes else limb_count / 2))
    for_value = _VALUE_SECONDS * (1 + math.pow(bits / _DEAR_BITS, _PRODUCT_POWER))
    return nodes * (count * products * _PRODUCT_SECONDS + for_value)


def _by_trapezoid(shape: Shape, q: Big, count: int, bits: int, usual: float, end: float) -> _Option:
    """Plan the rule out to `end` standard deviations, where floats would stop at `usual`."""
    root = math.sqrt(q)
    nats = bits * math.log(2)
    # Further off the axis than √nats, the density would grow by more than the aliases fall.
    height = min(shape.strip(root * usual, root * end) / root, math.sqrt(nats))
    function_band = nats / height
    count = min(count, math.ceil((function_band + end / 2) ** 2))  # later e_j swing too fast for ψ
    band = function_band + (math.sqrt(count) + end / 2)
    seconds = _seconds(end * band / math.pi, count, 2 * bits, has_short_nodes=True)
    return _Option(seconds, count, True, lambda big: rules.trapezoid(big, end, band))


def _by_panels(shape: Shape, q: Big, count: int, bits: int, end: float) -> _Option | None:
    """Plan panels out to `end` standard deviations, unless the cells cannot go so far."""
    nodes_a_panel = bits // _BITS_A_NODE + 1
    try:
        edges = _panel_edges(shape, math.sqrt(q), end, math.sqrt(count) + end / 2, nodes_a_panel)
    except RangeError:
        return None

    def make(big: Any) -> Rule:
        return rules.by_panels(big, edges, big.sqrt(q), nodes_a_panel, 2 * (bits + _GUARD))

    seconds = _seconds(len(edges) * nodes_a_panel, count, 2 * bits, has_short_nodes=False)
    return _Option(seconds, count, False, make)


def _quickest(shape: Shape, q: Big, count: int, bits: int, part: int | None) -> _Option | None:
    """Choose between the two rules. Both go on until γ·e_j, about √γ, has fallen by 2^−bits."""
    root = math.sqrt(q)
    usual = shape.reach(root)
    end = 2 * math.sqrt(bits * math.log(2)) + usual - reach.LEAST + 1
    kink = min(shape.nearest_kinks) if part is None else shape.nearest_kinks[part]
    if kink <= root * end:
        return _by_panels(shape, q, count, bits, end)
    trapezoid = _by_trapezoid(shape, q, count, bits, usual, end)
    if trapezoid.seconds <= _QUICK:
        return trapezoid
    panels = _by_panels(shape, q, trapezoid.resolved, bits, end)  # which suit a narrow feature
    return panels if panels is not None and panels.seconds < trapezoid.seconds else trapezoid


def _part_of(values: list[Big], part: int) -> list[Big]:
    """Return the even or the odd part of values at symmetric nodes."""
    return [(a + (-1) ** part * b) / 2 for a, b in zip(values, reversed(values), strict=True)]


def _recurrence(
    big: Any, rule: Rule, weighted: list[Big], total: Big, count: int, negligible: Big
) -> Squares:
    """Return h_j² until they lack only a `negligible` amount of their `total`.

    `weighted` is ψ times the weights. The sum of that times He_j is √j!·h_j.
    """
    unit = big.mag(total) // 2 - big.prec
    weights = [int(big.ldexp(term, -unit)) for term in weighted]
    sums = limbs.hermite_sums(rule, weights, big.prec + _GUARD)
    factorial = big.one
    remainder = total
    split_squares = []
    for j, (whole, shift) in zip(track(range(count), "Hermite coefficients"), sums, strict=False):
        square = big.ldexp(whole * whole, 2 * (unit + shift)) / factorial
        split_squares.append(big.frexp(square))
        remainder -= square
        if remainder < negligible:
            break
        factorial *= j + 1
    mantissa, exponent = np.array(split_squares, float).T
    return Squares(Scaled.of(mantissa, exponent), max(remainder, negligible))


def squares(
    shape: Shape, q: Big, count: int, bits: int, part: int | None = None, patience: float = PATIENCE
) -> Squares | None:
    """Return h_j², with each h_j right to 2^−bits·√E[ψ²], or None if that takes over `patience`.

    They end before `count` if the later ones are as small as that error. With a `part`, only the
    h_j of its parity are wanted. The working precision is twice `bits`, since far from 0 the
    recurrence magnifies its roundings as much as the density has shrunk its terms.
    """
    option = _quickest(shape, q, count, bits, part)
    if option is None or option.seconds > patience:
        return None
    big = _context(2 * (bits + _GUARD), q)
    rule = option.make(big)
    values = _values(big, shape, q, rule, spare_bits=bits)
    weighted = _weighted(values, rule)
    total = big.fdot(weighted, values)
    negligible = big.ldexp(total, _GUARD - 2 * bits)
    if part is not None and option.is_symmetric:  # the rule does not resolve the other part's kink
        values = _part_of(values, part)
        weighted = _part_of(weighted, part)
        total = big.fdot(weighted, values)
    return _recurrence(big, rule, weighted, total, option.resolved, negligible)
