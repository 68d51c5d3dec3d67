"""Gram entries of networks of any activation.

A row is carried as its standard deviation σ in each layer, and a pair as its gaps 1 ∓ c. A layer's
output is a unit vector of three parts, from the skip connection, the activation and the bias, so
the next gaps are sums of positive terms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics import multiprecision
from fastntk._runtime.jit import jit
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.examination import precise
from fastntk.kernels.networks.layers.network import Layer, Network, advance
from fastntk.kernels.networks.layers.variances import check_rows, exact_variances
from fastntk.kernels.networks.pairs.general import closed_pairs, pairs, tiny_angles
from fastntk.kernels.networks.pairs.general.pairs import ABOVE, BELOW, SLOPE
from fastntk.kernels.networks.pairs.general.patches import Group, Patches, Wanted

_HOMOGENEOUS = 2.0**-64  # σ, below which an activation is a power of x on either side
_RANGE = 1.5  # of log σ, that one set of cells serves
_NUDGE = 2.0**-20
_MAGNIFIED = 1000.0  # the factor by which float64 will do for rounding errors in the variances
_ROUNDED_TURN = 1e-30  # a smaller gap between two rows' directions is only their rounding
_LARGE_TILE = 1 << 14  # pairs; a smaller tile stands for no larger a share of the matrix


class _Rows(NamedTuple):
    """The rows of X or of Y in one layer, as compiled code takes them."""

    inputs: Floats  # as `pairs` takes them
    logs: Floats  # of σ, or −inf where the activation is a constant
    groups: Integers
    norms: Floats  # √E[φ²] and √E[φ′²] in rows
    means: Floats  # E φ and E φ′ likewise, over those
    directions: Floats  # of the layer's output, in rows for its three parts


def _inputs(activation: Nonlinearity, roots: Floats) -> tuple[Floats, Integers, list[Group]]:
    """Return what `pairs` takes of each σ and of a slightly larger one, and their groups."""
    places = np.zeros(len(roots), np.int64)
    groups: list[Group] = []
    if closed := closed_pairs.of(activation):
        return np.array([closed.with_norms(roots * x) for x in (1, 1 + _NUDGE)]), places, groups
    logs, found = np.log(roots), np.empty((2, len(roots), 5))
    places = np.unique((logs - logs.min()) // _RANGE, return_inverse=True)[1]
    for place in range(places.max() + 1):
        own, copies = np.unique(roots[chosen := places == place], return_inverse=True)
        scale = pairs.range_of(activation.shape, own[0], own[-1])
        groups.append(Group(scale, (logs[chosen].min(), logs[chosen].max())))
        found[:, chosen] = [pairs.with_norms(scale, own * x)[copies] for x in (1, 1 + _NUDGE)]
    return found, places, groups


def _norms(
    activation: Nonlinearity, roots: Floats, inputs: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return the norms, the means over them, and the powers of σ by which the norms grow.

    At σ = 0 the activation is the constant φ(0), and its slope the mean of those on either side.
    """
    held, moved = inputs[0].T, inputs[1].T
    norms, means = held[pairs.NORM : pairs.MEAN], held[pairs.MEAN :]
    powers = (moved[pairs.NORM : pairs.MEAN] / norms - 1) / _NUDGE
    shrinking = (roots / held[pairs.ROOT]) ** np.rint(powers)
    at_zero = (
        0.0
        if roots.all()
        else float(activation.function(big := multiprecision.precise(), big.zero))
    )
    constants = np.array([np.full(len(roots), at_zero), means[1] * shrinking[1]])
    means = np.where(roots > 0, means / norms, np.sign(constants))
    norms = np.where(roots > 0, norms * shrinking, abs(constants))
    return np.ascontiguousarray(norms), np.ascontiguousarray(means), powers


def _parts(layer: Layer, roots: Floats, norms: Floats) -> Floats:
    """Return what the skip connection, the activation and the bias give of the next σ."""
    bias = np.full(len(roots), math.sqrt(layer.bias_var))
    return np.array([layer.skip * roots, math.sqrt(layer.weight_var) * norms, bias])


class Side:
    """The rows of X or of Y, by their lengths: their σ in every layer, and K(x, x)."""

    def __init__(self, network: Network, name: str, lengths: Floats, errors: Floats) -> None:
        """`errors` are what rounding has left out of the lengths."""
        self.network, self._name, self.lengths, self.errors = network, name, lengths, errors
        with np.errstate(all="ignore"):
            unstable = (self._follow({}) > _MAGNIFIED) & (self.roots[-1] > 0)
            if unstable.any():
                rows = np.flatnonzero(unstable).tolist()
                self._follow({i: self._exact_roots(i) for i in track(rows, "variances")})

    def _exact_roots(self, row: int) -> Floats:
        big = multiprecision.context(precise.BITS)
        square = (big.mpf(self.lengths[row]) + self.errors[row]) ** 2
        return np.array([big.sqrt(q) for q in exact_variances(big, self.network, square)], float)

    def _follow(self, exact: dict[int, Floats]) -> Floats:
        """Take the rows through the layers, and return how far those magnify their roundings."""
        network, source = self.network, self.network.beta**2
        weight, bias = math.sqrt(network.input_var), math.sqrt(network.input_bias_var)
        self.roots = np.empty((network.depth + 1, len(self.lengths)))
        self.roots[0] = np.hypot(weight * self.lengths, bias)
        self.layers: list[_Rows] = []
        self.groups: list[list[Group]] = []
        self.factors = np.ones((network.depth, len(self.lengths)))  # of layer normalisation
        tangent = network.first_tangent(self.lengths**2, source)
        most = magnified = np.ones(len(self.lengths))
        layers: Any = network.layers
        for k, layer in enumerate(layers):
            roots = self.roots[k]
            if network.norm_eps is not None:
                sizes = np.hypot(roots, math.sqrt(network.norm_eps))
                self.factors[k] = np.where(sizes > 0, 1 / sizes, 0.0)
                roots, magnified = roots * self.factors[k], np.zeros(len(roots))
                tangent = tangent * self.factors[k] * self.factors[k]
            check_rows(self._name, roots**2 <= limits.SMOOTH_VARIANCE)
            inputs, places, groups = _inputs(layer.activation, np.maximum(roots, _HOMOGENEOUS))
            norms, means, (power, _) = _norms(layer.activation, roots, inputs)
            parts = _parts(layer, roots, norms[0])
            self.roots[k + 1] = following = np.hypot.reduce(parts)
            direction = np.where(following > 0, parts / following, np.c_[[0, 1, 0]])
            for i, own in exact.items():
                self.roots[k + 1, i] = own[k + 1]
            logs = np.where(roots > 0, np.log(inputs[0, :, pairs.ROOT]), -np.inf)
            self.layers.append(_Rows(inputs[0], logs, places, norms, means, direction))
            self.groups.append(groups)
            tangent = advance(layer, norms**2, 0, tangent, source)[1]
            magnified = np.hypot(1, magnified * (direction[0] ** 2 + direction[1] ** 2 * power))
            most = np.maximum(most, magnified)
        self.diagonal = tangent if network.tangent else self.roots[-1] ** 2
        return most


@jit
def _locate(
    down: _Rows,
    i: Integers,
    across: _Rows,
    j: Integers,
    count: int,
    chords: Floats,
    points: Floats,
    found: Floats,
) -> Integers:
    """Write each pair's place in a box, and return its kind: its two groups, and its side.

    A pair of equal inputs, or with a constant, has the kind −1, and its results are written here.
    """
    kinds = np.empty(len(i), np.int64)
    for k in range(len(i)):
        below, above = chords[0, k], chords[1, k]
        x, y = down.logs[i[k]], across.logs[j[k]]
        points[0, k], points[1, k] = x, y
        points[2, k] = min(below, above) / math.sqrt(
            below * below + above * above
        )  # the sine of half of it
        kinds[k] = 2 * (down.groups[i[k]] * count + across.groups[j[k]]) + (below > above)
        cosine = slope = 1.0
        if min(x, y) == -np.inf:
            cosine = down.means[0, i[k]] * across.means[0, j[k]]
            slope = down.means[1, i[k]] * across.means[1, j[k]]
        elif below or down.inputs[i[k], pairs.ROOT] != across.inputs[j[k], pairs.ROOT]:
            continue
        kinds[k], found[k, SLOPE] = -1, slope
        found[k, BELOW], found[k, ABOVE] = max(1 - cosine, 0), max(1 + cosine, 0)
    return kinds


@jit
def _combine(
    down: _Rows, i: Integers, across: _Rows, j: Integers, found: Floats, gaps: Floats
) -> Floats:
    """Write the next gaps, and return E[φφ] and E[φ′φ′]."""
    moments, x, y = np.empty((2, len(i))), down.directions, across.directions
    for k in range(len(i)):
        a, b, under, over = i[k], j[k], found[k, BELOW], found[k, ABOVE]
        moments[0, k] = down.norms[0, a] * across.norms[0, b] * (over - under) / 2
        moments[1, k] = down.norms[1, a] * across.norms[1, b] * found[k, SLOPE]
        turn = ((x[0, a] - y[0, b]) ** 2 + (x[1, a] - y[1, b]) ** 2 + (x[2, a] - y[2, b]) ** 2) / 2
        skipped, own, bias = x[0, a] * y[0, b], x[1, a] * y[1, b], x[2, a] * y[2, b]
        turn *= turn > _ROUNDED_TURN
        below = turn + skipped * gaps[0, k] + own * under
        above = turn + skipped * gaps[1, k] + own * over + 2 * bias
        gaps[0, k], gaps[1, k] = below, above
    return moments


class Entries:
    def __init__(self, left: Side, right: Side, count: float) -> None:
        """The whole matrix has `count` pairs."""
        self._left, self._right, self._count = left, right, count
        self._has_jumps = any(run.layer.activation.jump() is not None for run in left.network.runs)
        self._patches: dict[tuple[int, int], Patches] = {}

    def _first_chords(self, signed: Floats, near: Floats, i: Integers, j: Integers) -> Floats:
        """The input layer's difference of directions keeps the digits of that of the lengths."""
        left, right, network = self._left, self._right, self._left.network
        far = np.sqrt(2 - abs(signed))
        chords = np.where(np.signbit(signed), [far, near], [near, far])
        if not network.input_bias_var:
            return chords
        weight, bias = math.sqrt(network.input_var), math.sqrt(network.input_bias_var)
        x, y, p, q = left.lengths[i], right.lengths[j], left.roots[0][i], right.roots[0][j]
        apart = (x - y) + (left.errors[i] - right.errors[j])
        signal, constant = (weight * x / p) * (weight * y / q), (bias / p) * (bias / q)
        turn = (weight * apart / p) * (bias / q) / np.sqrt(1 + signal + constant)
        chords = np.hypot(turn, np.sqrt(signal) * chords)
        chords[1] = np.hypot(chords[1], np.sqrt(2 * constant))
        return np.asarray(chords)

    def _activate(
        self, k: int, activation: Nonlinearity, i: Integers, j: Integers, chords: Floats
    ) -> Floats:
        """Return the three results of `pairs` in a layer, given the roots of the gaps."""
        down, across, groups = self._left.layers[k], self._right.layers[k], self._right.groups[k]
        found, points = np.empty((len(i), 3)), np.empty((3, len(i)))
        kinds = _locate(down, i, across, j, len(groups), chords, points, found)
        points[2] = 2 * np.arcsin(points[2])
        closed = closed_pairs.of(activation)
        tiny = np.flatnonzero((kinds >= 0) & (points[2] < tiny_angles.LARGEST) & self._has_jumps)
        angles = points[2, tiny]
        if not closed:
            points[2, tiny] = 0.0
        repeats = max(self._count / max(len(i), _LARGE_TILE), 1.0)
        wanted = Wanted(down.inputs, i, across.inputs, j, points, repeats)
        for kind in np.flatnonzero(np.bincount(kinds + 1)[1:]).tolist():
            chosen, is_far = np.flatnonzero(kinds == kind), bool(kind % 2)
            if closed:
                x, y = down.inputs[i[chosen]], across.inputs[j[chosen]]
                found[chosen] = closed.moments(x, y, points[2, chosen], is_far)
            else:
                a, b = divmod(kind // 2, len(groups))
                new = Patches(self._left.groups[k][a], groups[b], is_far)
                self._patches.setdefault((k, kind), new).write(wanted, chosen, found)
        if len(tiny) and not closed:
            x, y = down.inputs[i[tiny]], across.inputs[j[tiny]]
            ways = 1 - 2 * (kinds[tiny] % 2)
            found[tiny] = tiny_angles.turned(activation.shape, x, y, found[tiny], angles, ways)
        return found

    def of(self, signed: Floats, near: Floats, i: Integers, j: Integers) -> Floats:
        """Return the entries of the pairs (i, j), given their signed gaps and the gaps' roots."""
        left, right, network = self._left, self._right, self._left.network

        with np.errstate(under="ignore", over="ignore", invalid="ignore"):
            chords = self._first_chords(signed, near, i, j)
            gaps = chords * chords
            source = network.beta**2
            cosines = np.copysign(1, signed) - signed
            tangent = network.first_tangent(left.lengths[i] * right.lengths[j] * cosines, source)
            for k, layer in enumerate(network.layers):
                found = self._activate(k, layer.activation, i, j, chords)
                moments = _combine(left.layers[k], i, right.layers[k], j, found, gaps)
                chords = np.sqrt(gaps)
                if network.norm_eps is not None:
                    tangent = tangent * left.factors[k][i] * right.factors[k][j]
                tangent = advance(layer, moments, 0, tangent, source)[1]
            covariance = left.roots[-1][i] * right.roots[-1][j] * (gaps[1] - gaps[0]) / 2
        entries = np.asarray(tangent if network.tangent else covariance)
        if np.isnan(entries).any():
            raise ArithmeticError("a Gram entry has come out as NaN; please report this call")
        return entries
