"""Gaussian means of an activation beyond float64, in mpmath and in whole numbers.

With ψ(z) = φ(√q·z) and e_j = He_j/√j!, the Hermite coefficients are h_j = E[ψ(z) e_j(z)]. Those of
a smooth ψ fall so fast that the sum for each cancels nearly all its digits, so it gets as many as
it needs.
"""

import contextlib
import functools
import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big, Floats, Integers
from fastntk.kernels.networks.activations.examination.faults import RangeError
from fastntk.kernels.networks.activations.examination.shape import Shape

BITS = 128  # of the variances, as one may be within a float's rounding of an unstable point
_BITS_A_NODE = 5  # of Gauss's rule, on a fine cell or on a quarter as many radians as it has nodes
_SHORT = 16  # bits after the point of a trapezoid rule's nodes, and of its step
_RESCALED = 16  # steps of the recurrence between two shifts of its unit
_QUICK = 1.0  # seconds, within which no other rule is looked for
PATIENCE = 100.0  # seconds for the coefficients of one layer


class Rule(NamedTuple):
    """Nodes z, as whole numbers over 2^point, and their weights for the normal distribution."""

    nodes: list[int]
    point: int
    weights: list[Big]


class Squares(NamedTuple):
    terms: Scaled  # h_j²
    rest: Big  # a bound on the sum of the later ones


@functools.lru_cache(maxsize=16)
def legendre(count: int, bits: int) -> tuple[Any, Any]:
    """Return Gauss's nodes and weights on [−1, 1], times 2^bits, by Newton's iteration."""
    guess, one = np.polynomial.legendre.leggauss(count)[0], 1 << bits
    x = np.array([int(t * 2.0**60) << (bits - 60) for t in guess], object)
    for _ in range(math.ceil(math.log2(bits / 40)) + 1):
        earlier, value = 0 * x + one, x
        for k in range(1, count):
            earlier, value = value, ((2 * k + 1) * (x * value >> bits) - k * earlier) // (k + 1)
        sine_square = one - (x * x >> bits)
        slope = count * (earlier - (x * value >> bits)) * one // sine_square
        x = x - value * one // slope
    return x, (2 * one**4) // (sine_square * slope * slope)


def split(edges: Floats, pieces: Integers) -> Floats:
    """Return the edges after each interval is cut into so many equal pieces."""
    places = np.append(0, pieces.cumsum())
    return np.asarray(np.interp(np.arange(places[-1] + 1), places, edges))


def _panel_edges(shape: Shape, root: float, reach: float, band: float, count: int) -> list[float]:
    """Return values of x. No panel leaves a cell, or holds over count/2 radians of the band."""
    end = root * reach
    edges = np.unique(shape.cells(2 * root, end).edges.clip(-end, end))
    pieces = np.ceil(np.diff(edges) / root * band / (count / 2)).astype(np.int64)
    return list(split(edges, pieces).tolist())


def _by_panels(big: Any, edges: list[float], root: Big, count: int, bits: int) -> Rule:
    (x, weights), nodes, normal = legendre(count, bits), [], []
    ends = [int(big.ldexp(edge / root, bits)) for edge in edges]
    front = big.ldexp(1 / big.sqrt(2 * big.pi), -2 * bits - 1)
    for low, high in itertools.pairwise(ends):
        own = ((low + high) + ((high - low) * x >> bits)) >> 1
        densities = [big.exp(big.ldexp(-z * z, -2 * bits - 1)) for z in own]
        nodes += list(own)
        normal += list((high - low) * weights * densities * front)
    return Rule(nodes, bits, normal)


def _trapezoid(big: Any, reach: float, band: float) -> Rule:
    """Its nodes have few bits, so that a product with one is no dearer than a sum."""
    point = _SHORT + max(math.frexp(band)[1], 0)
    half = int(math.ldexp(2 * math.pi / band, point - 1))
    last, step = math.ceil(math.ldexp(reach, point - 1) / half), big.ldexp(2 * half, -point)
    weights, ratio = [step * big.npdf(step / 2)], big.one
    with big.extraprec(2 * last.bit_length()):
        bend = big.exp(-step * step)
        while len(weights) < last:
            ratio *= bend
            weights.append(weights[-1] * ratio)
    return Rule([(2 * k + 1) * half for k in range(-last, last)], point, weights[::-1] + weights)


def _weighted(
    big: Any, shape: Shape, root: Big, rule: Rule, spare: int = 0
) -> tuple[list[Big], list[Big]]:
    """Return ψ at the nodes, to `spare` bits fewer, and ψ times their weights."""
    shape.activation.check_unchanged()
    rough = multiprecision.context(big.prec - spare, owner="samples of ψ")
    unit = rough.ldexp(rough.mpf(root), -rule.point)
    values = [big.convert(shape.activation(rough, unit * node)) for node in rule.nodes]
    return values, [value * weight for value, weight in zip(values, rule.weights, strict=True)]


def _context(bits: float, q: Big) -> Any:
    """A formula such as e^x − 1 cancels at a small variance."""
    return multiprecision.context(int(bits - min(math.log2(q), 0)), owner="hermite")


def _rule_for_means(shape: Shape, q: Big) -> tuple[Any, Big, Rule]:
    """Return a context, √q in it, and the rule."""
    width, count = math.sqrt(q), BITS // _BITS_A_NODE + 1
    reach = shape.reach(width, depth=BITS * math.log(2))
    edges, big = _panel_edges(shape, width, reach, reach / 2, count), _context(BITS + 16, q)
    return big, big.sqrt(q), _by_panels(big, edges, big.sqrt(q), count, BITS + 16)


@functools.lru_cache(maxsize=256)
def mean_and_mean_square(shape: Shape, q: Big) -> tuple[Big, Big]:
    """Return E[ψ] and E[ψ²], to about `BITS` bits of the latter's size."""
    big, root, rule = _rule_for_means(shape, q)
    values, terms = _weighted(big, shape, root, rule)
    kept = multiprecision.precise()
    return kept.mpf(big.fsum(terms)), kept.mpf(big.fdot(terms, values))


@functools.lru_cache(maxsize=256)
def mean_square_slope(shape: Shape, q: Big) -> Big:
    """Return E[φ′²] likewise, by differences over a step far below the nodes' distances."""
    if shape.jump is not None:
        return multiprecision.precise().inf
    big, root, rule = _rule_for_means(shape, q)
    fine = multiprecision.context(2 * big.prec, owner="samples of ψ")
    step, unit = fine.ldexp(min(root, 1), -big.prec), fine.ldexp(root, -rule.point)
    squares = [
        (shape.activation(fine, unit * node + step) - shape.activation(fine, unit * node)) ** 2
        for node in rule.nodes
    ]
    return multiprecision.precise().mpf(fine.fdot(squares, rule.weights) / step**2)


def _part_of(values: list[Big], part: int) -> list[Big]:
    return [(a + (-1) ** part * b) / 2 for a, b in zip(values, reversed(values), strict=True)]


def _seconds(nodes: float, count: float, bits: int, is_short: bool) -> float:
    product = 1e-9 * bits * (1 if is_short else bits / 300)
    return nodes * (count * (2e-7 + product) + 5e-5 * (1 + math.pow(bits / 700, 1.6)))


def _recurrence(
    big: Any, rule: Rule, terms: list[Big], total: Big, count: int, rest: Big
) -> Squares:
    """Return h_j² until the `total` of all of them lacks no more than `rest`.

    The terms of the sum for √j!·h_j follow He_{j+1} = z·He_j − j·He_{j−1}.
    """
    unit = big.mag(total) // 2 - big.prec
    current = np.array([int(big.ldexp(term, -unit)) for term in terms], object)
    z, earlier, squares = np.array(rule.nodes, object), 0 * current, []
    scale = big.ldexp(1, 2 * unit)  # of a sum's square
    for j in track(range(count), "Hermite coefficients"):
        square = big.mpf(current.sum()) ** 2 * scale
        squares.append(big.frexp(square))
        if (total := total - square) < rest:
            break
        earlier, current = current, (z * current >> rule.point) - j * earlier
        scale /= j + 1
        if j % _RESCALED == _RESCALED - 1:
            shift = max((2 * unit - big.mag(scale)) // 2, 0)
            earlier, current, scale = (
                earlier >> shift,
                current >> shift,
                big.ldexp(scale, 2 * shift),
            )
    return Squares(Scaled.of(*np.array(squares, float).T), max(total, rest))


def squares(
    shape: Shape, q: Big, count: int, bits: int, part: int | None = None, patience: float = PATIENCE
) -> Squares | None:
    """Return h_j², with each h_j right to 2^−bits·√E[ψ²], or None if that would take too long.

    They end before `count` if Parseval's identity shows that the later ones are as small. The
    working precision is twice as high, since far from 0 the recurrence magnifies its roundings as
    much as the density has shrunk its terms. A `part` is φ's even or odd one alone.
    """
    width, log = math.sqrt(q), bits * math.log(2)
    usual = shape.reach(width)
    reach = 2 * math.sqrt(log) + usual - math.sqrt(80) + 1
    by_trapezoid = by_panels = math.inf  # seconds
    kink = min(shape.nearest_kinks) if part is None else shape.nearest_kinks[part]
    if kink > width * reach:
        # Further off the axis than √log, the density would grow by more than the aliases fall.
        height = min(shape.strip(width * usual, width * reach) / width, math.sqrt(log))
        band = log / height  # of ψ
        count = min(count, math.ceil((band + reach / 2) ** 2))
        band += math.sqrt(count) + reach / 2
        by_trapezoid = _seconds(reach * band / math.pi, count, 2 * bits, is_short=True)
    if by_trapezoid > _QUICK:  # as it has a kink, or a narrow feature
        per_panel = bits // _BITS_A_NODE + 1
        with contextlib.suppress(RangeError):
            edges = _panel_edges(shape, width, reach, math.sqrt(count) + reach / 2, per_panel)
            by_panels = _seconds(len(edges) * per_panel, count, 2 * bits, is_short=False)
    if min(by_trapezoid, by_panels) > patience:
        return None
    big = _context(2 * bits + 32, q)
    root = big.sqrt(q)
    if by_panels < by_trapezoid:
        rule = _by_panels(big, edges, root, per_panel, 2 * bits + 32)
    else:
        rule = _trapezoid(big, reach, band)
    values, terms = _weighted(big, shape, root, rule, spare=bits)
    total = big.fdot(terms, values)
    rest = big.ldexp(total, 16 - 2 * bits)
    if part is not None and by_trapezoid <= by_panels:  # whose nodes are symmetric
        values, terms = (_part_of(x, part) for x in (values, terms))
        total = big.fdot(terms, values)
    return _recurrence(big, rule, terms, total, count, rest)
