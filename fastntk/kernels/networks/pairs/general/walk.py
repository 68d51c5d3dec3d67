"""The loop that takes a tile of pairs through the layers of a network of any activation.

All the pairs go through one layer before the next, so that `patches` can fit the activation to them
together. Pair k is that of the left row i[k] with the right row j[k].
"""

import math

import numpy as np

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.pairs import sines
from fastntk.gram.tile import Tile
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.layers.network import advance
from fastntk.kernels.networks.pairs.driver import Pairs
from fastntk.kernels.networks.pairs.general import closed_forms, step, tiny_angles
from fastntk.kernels.networks.pairs.general.closed_forms import ClosedForms
from fastntk.kernels.networks.pairs.general.columns import ABOVE, BELOW, OUTCOME, ROOT, SLOPE
from fastntk.kernels.networks.pairs.general.patches import ANGLE, FIRST, SECOND, Patches, Wanted
from fastntk.kernels.networks.pairs.general.side import Activated, GeneralSide
from fastntk.kernels.networks.pairs.general.step import Chords, Gaps, InputRows, Parts

_COST_OF_LAYER = 30.0  # nanoseconds for a pair, set low to keep the tiles large
_LARGE_TILE = 1 << 14  # pairs; a smaller tile stands for no larger a share of the matrix
_BLURRED = 1e-12  # the chord below which a tile's gap has lost digits
_PARALLEL = 1e-20  # and that below which it is only rounding

# A pair's *route* is 2·(left group·number of right groups + right group), plus 1 if its angle is
# obtuse. The pairs of one route share their `Patches`.
_SETTLED = -1  # the route of a pair whose outcome needs no integral


@inline
def _settle(outcome: Floats, cosine: float, slope: float) -> None:
    outcome[BELOW] = max(1 - cosine, 0)
    outcome[ABOVE] = max(1 + cosine, 0)
    outcome[SLOPE] = slope


@jit
def _locate(
    left: Activated,
    i: Integers,
    right: Activated,
    j: Integers,
    right_groups: int,
    chords: Chords,
    points: Floats,
    outcomes: Floats,
) -> Integers:
    """Write each pair's point, but with sin(θ/2) for θ, and return its route.

    Where φ is a constant on either side, or the two inputs are equal, write the outcome too.
    """
    routes = np.full(len(i), _SETTLED)
    for k in range(len(i)):
        x = i[k]
        y = j[k]
        below = chords.below[k]
        above = chords.above[k]
        points[FIRST, k] = left.log_roots[x]
        points[SECOND, k] = right.log_roots[y]
        points[ANGLE, k] = min(below, above) / math.sqrt(below * below + above * above)
        if min(left.log_roots[x], right.log_roots[y]) == -np.inf:
            cosine = left.means[x] * right.means[y]
            _settle(outcomes[k], cosine, left.mean_slopes[x] * right.mean_slopes[y])
        elif below == 0 and left.summaries[x, ROOT] == right.summaries[y, ROOT]:
            _settle(outcomes[k], 1.0, 1.0)
        else:
            groups = left.group_indices[x] * right_groups + right.group_indices[y]
            routes[k] = 2 * groups + (below > above)
    return routes


@inline
def _parts(rows: Activated, row: int) -> Parts:
    return Parts(rows.parts.skipped[row], rows.parts.activated[row], rows.parts.bias[row])


@jit
def _through_dense(
    left: Activated, i: Integers, right: Activated, j: Integers, outcomes: Floats, gaps: Gaps
) -> Floats:
    """Overwrite the gaps with the next ones, and return a row of E[φφ] and one of E[φ′φ′]."""
    moments = np.empty((2, len(i)))
    for k in range(len(i)):
        x = i[k]
        y = j[k]
        activated = Gaps(outcomes[k, BELOW], outcomes[k, ABOVE])
        moments[0, k] = left.norms[x] * right.norms[y] * (activated.above - activated.below) / 2
        moments[1, k] = left.slope_norms[x] * right.slope_norms[y] * outcomes[k, SLOPE]
        earlier = Gaps(gaps.below[k], gaps.above[k])
        later = step.advance(_parts(left, x), _parts(right, y), earlier, activated)
        gaps.below[k], gaps.above[k] = later
    return moments


def _routes_taken(routes: Integers) -> list[int]:
    """Return the distinct routes but _SETTLED. To count them is quicker than to sort them."""
    counts = np.bincount(routes - _SETTLED)
    return [int(route) for route in np.flatnonzero(counts[1:])]


def _input_rows(side: GeneralSide, rows: Integers) -> InputRows:
    return InputRows(side.lengths.high[rows], side.lengths.low[rows], side.first_roots[rows])


class GeneralWalk:
    """The entries between two sides, in a matrix of about `pair_count` distinct pairs."""

    def __init__(self, left: GeneralSide, right: GeneralSide, pair_count: float) -> None:
        self._left = left
        self._right = right
        self._network = left.network
        self._pair_count = pair_count
        self._has_jumps = any(run.layer.activation.jump() is not None for run in left.network.runs)
        self._patches: dict[tuple[int, int], Patches] = {}  # by layer and route
        self.cost = _COST_OF_LAYER * left.network.depth

    def entries(self, pairs: Pairs) -> Floats:
        rows = np.r_[pairs.rows]
        columns = np.r_[pairs.columns]
        is_symmetric = pairs.tile is not None and pairs.tile.is_diagonal()
        is_wanted = np.ones((len(rows), len(columns)), bool)
        i, j = np.nonzero(np.tril(is_wanted) if is_symmetric else is_wanted)

        values = pairs.gaps
        signed_gaps = values[i, j]
        chords = self._shorter_chords(signed_gaps, pairs.tile, i, j)
        with np.errstate(under="ignore", over="ignore", invalid="ignore"):
            entries = self._through_layers(signed_gaps, chords, rows[i], columns[j])
        if np.isnan(entries).any():
            raise ArithmeticError("a Gram entry has come out as NaN; please report this call")
        values[i, j] = entries
        if is_symmetric:
            values[j, i] = entries
        return values

    def _shorter_chords(
        self, signed_gaps: Floats, tile: Tile | None, i: Integers, j: Integers
    ) -> Floats:
        """Return the roots of the gaps at [i, j] of a tile.

        Each jump of φ takes another root of a small angle, so then no angle is too small to count.
        The smallest then come from exact products of the rows' entries.
        """
        chords = np.sqrt(abs(signed_gaps))
        blurred = np.flatnonzero(chords < _BLURRED)
        if self._has_jumps and tile is not None and len(blurred):
            exact = sines(tile.left, tile.rows, tile.right, tile.columns, i[blurred], j[blurred])
            chords[blurred] = exact / math.sqrt(2)
            return chords
        return np.where(chords < _PARALLEL, 0.0, chords)

    def _through_layers(
        self, signed_gaps: Floats, shorter_chords: Floats, i: Integers, j: Integers
    ) -> Floats:
        """Return the entry of each pair."""
        left = self._left
        right = self._right
        network = self._network
        square_beta = network.beta**2

        chords = step.chords_of(signed_gaps, shorter_chords)
        if network.input_bias_var:
            x = _input_rows(left, i)
            y = _input_rows(right, j)
            chords = step.with_input_bias(network.input, x, y, chords)
        gaps = Gaps(chords.below * chords.below, chords.above * chords.above)
        cosines = np.copysign(1, signed_gaps) - signed_gaps
        products = left.lengths.high[i] * right.lengths.high[j] * cosines
        tangent = network.input_tangent(products, square_beta)

        for k, layer in enumerate(network.layers):
            of_left = left.stages[k]
            of_right = right.stages[k]
            outcomes = self._outcomes(k, layer.activation, i, j, chords)
            moments = _through_dense(of_left.rows, i, of_right.rows, j, outcomes, gaps)
            chords = Chords(np.sqrt(gaps.below), np.sqrt(gaps.above))
            if of_left.factors is not None and of_right.factors is not None:
                tangent = tangent * of_left.factors[i] * of_right.factors[j]
            tangent = advance(layer, moments, 0, tangent, square_beta).tangent

        if network.is_ntk:
            return np.asarray(tangent)
        return np.asarray(left.last_roots[i] * right.last_roots[j] * (gaps.above - gaps.below) / 2)

    def _outcomes(
        self, k: int, activation: Nonlinearity, i: Integers, j: Integers, chords: Chords
    ) -> Floats:
        """Return what the activation of layer k makes of each pair, as in `columns`."""
        left = self._left.stages[k].rows
        right = self._right.stages[k].rows
        right_groups = len(self._right.stages[k].groups)
        points = np.empty((3, len(i)))
        outcomes = np.empty((len(i), OUTCOME))
        routes = _locate(left, i, right, j, right_groups, chords, points, outcomes)
        points[ANGLE] = 2 * np.arcsin(points[ANGLE])  # NumPy's is far quicker than compiled code's

        repeats = max(self._pair_count / max(len(i), _LARGE_TILE), 1.0)
        wanted = Wanted(left.summaries, i, right.summaries, j, points, repeats)
        forms = closed_forms.of(activation)
        if forms is not None:
            _write_closed_forms(forms, wanted, routes, outcomes)
        elif self._has_jumps:
            self._write_with_tiny_angles(k, activation, wanted, routes, outcomes)
        else:
            self._write_integrals(k, wanted, routes, outcomes)
        return outcomes

    def _write_integrals(self, k: int, wanted: Wanted, routes: Integers, outcomes: Floats) -> None:
        left_groups = self._left.stages[k].groups
        right_groups = self._right.stages[k].groups
        for route in _routes_taken(routes):
            groups, is_obtuse = divmod(route, 2)
            x, y = divmod(groups, len(right_groups))
            empty = Patches(left_groups[x], right_groups[y], bool(is_obtuse))
            patches = self._patches.setdefault((k, route), empty)  # which threads agree on
            patches.write(wanted, np.flatnonzero(routes == route), outcomes)

    def _write_with_tiny_angles(
        self, k: int, activation: Nonlinearity, wanted: Wanted, routes: Integers, outcomes: Floats
    ) -> None:
        """Integrate the pairs of the smallest angles at no angle, and then turn them."""
        angles = wanted.points[ANGLE]
        tiny = np.flatnonzero((routes != _SETTLED) & (angles < tiny_angles.LARGEST))
        true_angles = angles[tiny]
        angles[tiny] = 0.0
        self._write_integrals(k, wanted, routes, outcomes)
        if len(tiny):
            x, y = wanted.summaries(tiny)
            is_obtuse = routes[tiny] % 2 == 1
            outcomes[tiny] = tiny_angles.turned(
                activation.shape, x, y, outcomes[tiny], true_angles, is_obtuse
            )


def _write_closed_forms(
    forms: ClosedForms, wanted: Wanted, routes: Integers, outcomes: Floats
) -> None:
    """Write the outcomes of an activation that has one group, so that a route is 0 or 1."""
    for route in _routes_taken(routes):
        chosen = np.flatnonzero(routes == route)
        x, y = wanted.summaries(chosen)
        outcomes[chosen] = forms.outcomes(x, y, wanted.points[ANGLE, chosen], bool(route))
