"""The outcomes of near pairs, from one of the `tables`.

By Price's theorem, E[φφ] moves away from its value for *aligned* inputs, at θ = 0 or π, by the
table's integral I(x) times σ₁σ₂ and the norms of φ′. With the upper signs for an acute θ, hats for
division by the norms, and each row's `gain`,

    1 − c = E(φ̂(σ₁z) − φ̂(±σ₂z))²/2 ± gain₁·gain₂·I(x),

and likewise 1 + c. Each of the two terms keeps its digits, however small it is.
"""

import numpy as np

from fastntk._runtime.jit import inline, jit
from fastntk._runtime.simd import fma, lane_sum, load, repeat, store
from fastntk._runtime.types import Floats
from fastntk.gram import dense
from fastntk.gram.tile import LANES, padded
from fastntk.kernels.networks.pairs.general.brackets import Bracket
from fastntk.kernels.networks.pairs.general.columns import ABOVE, BELOW, ROOT, SLOPE, Near, gain
from fastntk.kernels.networks.pairs.general.tables import POWERS, Table

_padded = inline(padded)


@inline
def _sum_over_rows(powers: Floats, piece: int, x: Floats, i: int, out: Floats) -> None:
    """Write Σ_a x[i, a]·powers[piece, a], which serves all of that row's pairs, as out[piece]."""
    _, rank, other_rank, _ = powers.shape
    size = other_rank * POWERS
    for at in range(0, size, POWERS):
        total = repeat(0.0, POWERS)
        for a in range(rank - 1, -1, -1):
            total = fma(load(powers, (piece * rank + a) * size + at, POWERS), x[i, a], total)
        store(out, piece * size + at, total)


@inline
def _sum_over_columns(powers: Floats, piece: int, y: Floats, j: int, out: Floats) -> None:
    """Write Σ_b y[j, b]·powers[piece, b], which is one pair's polynomial."""
    rank = powers.shape[1]
    total = repeat(0.0, POWERS)
    for b in range(rank - 1, -1, -1):
        coordinate = load(y, j * y.shape[1] + b, 1)
        total = fma(load(powers, (piece * rank + b) * POWERS, POWERS), coordinate, total)
    store(out, 0, total)


@inline
def _integral_and_slope(
    polynomial: Floats, low: float, high: float, chord: float
) -> tuple[float, float]:
    """Return I and D = I′/2x, from the polynomial of the piece between `low` and `high`."""
    stretch = 2 / (high - low)
    t = (chord - (low + high) / 2) * stretch
    value = 0.0
    derivative = 0.0
    for m in range(POWERS - 1, -1, -1):
        derivative = fma(derivative, t, value)
        value = fma(value, t, polynomial[m])
    if low:
        return value, derivative * stretch / (2 * chord)
    return chord * chord * value, value + derivative * stretch * chord / 2


@inline
def _aligned_gaps(x: Floats, i: int, y: Floats, j: int, axes: int) -> tuple[float, float]:
    """Return ‖x ∓ y‖²/2 over the last so many entries of two rows."""
    below = repeat(0.0, LANES)
    above = repeat(0.0, LANES)
    for back in range(axes, 0, -LANES):
        of_x = load(x, (i + 1) * x.shape[1] - back, LANES)
        of_y = load(y, (j + 1) * y.shape[1] - back, LANES)
        below = fma(of_x - of_y, of_x - of_y, below)
        above = fma(of_x + of_y, of_x + of_y, above)
    return lane_sum(below) / 2, lane_sum(above) / 2


@jit
def _write(
    ends: Floats,
    powers: Floats,
    x: Floats,
    x_vectors: Floats,
    y: Floats,
    y_vectors: Floats,
    near: Near,
    outcomes: Floats,
) -> None:
    pieces, rank, other_rank, _ = powers.shape
    axes = x_vectors.shape[1] - _padded(rank)
    of_row = np.empty((pieces, other_rank, POWERS))
    summed_rows = np.full(pieces, -1)  # whose sums those are
    polynomial = np.empty(POWERS)
    for k, chord in enumerate(near.chords):
        i = near.i[k]
        j = near.j[k]
        piece = 0
        for end in range(1, pieces):
            piece += chord < ends[end]
        if summed_rows[piece] != i:
            _sum_over_rows(powers, piece, x_vectors, i, of_row)
            summed_rows[piece] = i
        _sum_over_columns(of_row, piece, y_vectors, j, polynomial)
        integral, slope = _integral_and_slope(polynomial, ends[piece + 1], ends[piece], chord)

        below, above = _aligned_gaps(x_vectors, i, y_vectors, j, axes)
        fall = near.sign * gain(x, i) * gain(y, j) * integral
        outcomes[BELOW, i, j] = max(below + fall, 0.0)
        outcomes[ABOVE, i, j] = max(above - fall, 0.0)
        outcomes[SLOPE, i, j] = slope


def _vectors(bracket: Bracket, matrix: Floats, summaries: Floats) -> Floats:
    """Return the vector of each summary. Those of other brackets are finite, and mean nothing."""
    vectors = np.empty((len(summaries), len(matrix)))
    dense.products(bracket.polynomials(summaries[:, ROOT], matrix.shape[1]), matrix, vectors)
    return vectors


def write(
    table: Table,
    first: Bracket,
    x: Floats,
    second: Bracket,
    y: Floats,
    near: Near,
    outcomes: Floats,
) -> None:
    """Write some outcomes of a tile, whose rows and columns have the summaries x and y."""
    x_vectors = _vectors(first, table.of_rows, x)
    y_vectors = _vectors(second, table.of_columns, y)
    _write(table.ends, table.powers, x, x_vectors, y, y_vectors, near, outcomes)
