"""Tables of E[φ′φ′] at near angles, for the σ of two brackets. `lookup` reads them.

Let x be a pair's shorter chord, so that |cos θ| = 1 − x², and let D(x) be its outcome's slope. That
is bilinear in the coordinates of `brackets`. So its `samples` at each two σ of the
skeletons are fitted by a polynomial on each of a few *pieces* of x, which shrink toward 0.

What a table holds is the integral I(x) = ∫ 2x·D dx from 0, as one polynomial then gives both. On
the last piece it holds I/x², which keeps the digits of I however small x is.
"""

import functools
from typing import NamedTuple

import numpy as np

from fastntk._numerics import chebyshev
from fastntk._runtime.types import Floats
from fastntk.gram.tile import padded
from fastntk.kernels.networks.pairs.general import mehler
from fastntk.kernels.networks.pairs.general.brackets import Bracket, Skeleton
from fastntk.kernels.networks.pairs.general.means import VALUE
from fastntk.kernels.networks.pairs.general.samples import Samples

POWERS = 32  # of a piece's polynomial, which are one vector
_POINTS = POWERS - 2  # at which D is sampled, as the integral has two more powers
_POINT_BITS = 52  # to which they are rounded
_RATIO = 3.0  # of the ends of a piece that does not reach 0; its terms then fall 3.7-fold each
_MOST_PIECES = 24  # which serve σ up to about 1e11

_LAST_TERMS = 2  # of a series, which show whether it has converged
_CONVERGED = 1.5e-15  # their size, if it has
_MISSED = 1e-14  # by which the last piece may miss the value at 0

_FIT = chebyshev.Fit(chebyshev.points(_POINTS, _POINT_BITS), _POINTS)
_AT_LEFT_END = (-1.0) ** np.arange(_POINTS)  # Chebyshev's polynomials there


class Table(NamedTuple):
    """The two matrices take `Bracket.polynomials` to a row's or a column's vector.

    Such a vector has the coordinates, filled up to whole LANES. After them it has φ̂(σz), or for the
    columns φ̂(±σz), in orthonormal axes that the two brackets share.
    """

    ends: Floats  # of the pieces, descending to 0
    powers: Floats  # [piece, a, b, power], in a variable that runs from −1 to 1 over the piece
    of_rows: Floats
    of_columns: Floats

    def transposed(self) -> "Table":
        powers = np.ascontiguousarray(self.powers.swapaxes(1, 2))
        return Table(self.ends, powers, self.of_columns, self.of_rows)


def _integrated(slopes: Floats, ends: Floats) -> Floats:
    """Turn the powers [piece, power, …] of D into those that a table holds.

    With x = middle + half·t, the last piece has (1 + m/2)·P_m + (m + 1)/2·P_{m+1} = D_m for
    P = I/x². The others have m·I_m = 2·half·(middle·D_{m−1} + half·D_{m−2}).
    """
    powers = np.zeros((len(slopes), POWERS, *slopes.shape[2:]))
    for m in reversed(range(_POINTS)):
        powers[-1, m] = (2 * slopes[-1, m] - (m + 1) * powers[-1, m + 1]) / (m + 2)
    so_far = powers[-1].sum(axis=0) * ends[-2] ** 2

    orders = np.arange(1, POWERS)[:, None, None]
    for piece in reversed(range(len(slopes) - 1)):
        middle = (ends[piece] + ends[piece + 1]) / 2
        half = (ends[piece] - ends[piece + 1]) / 2
        integral = powers[piece]
        integral[1:-1] = middle * slopes[piece]
        integral[2:] += half * slopes[piece]
        integral[1:] *= 2 * half / orders
        odd_part = integral[1::2].sum(axis=0)
        integral[0] = so_far + odd_part - integral[2::2].sum(axis=0)
        so_far = so_far + 2 * odd_part
    return powers


def _to_vectors(skeleton: Skeleton, in_shared_axes: Floats) -> Floats:
    """Return a matrix of `Table`, given the skeleton's functions as columns."""
    rank, terms = skeleton.series.shape
    matrix = np.zeros((padded(rank) + padded(len(in_shared_axes)), terms))
    matrix[:rank] = skeleton.series
    matrix[padded(rank) :][: len(in_shared_axes)] = in_shared_axes @ skeleton.series
    return matrix


def _in_shared_axes(samples: Samples) -> list[Floats]:
    """Return φ̂(σz) of the first skeleton and φ̂(±σz) of the second, as short columns."""
    ends = np.union1d(samples.first.ends(), samples.second.ends())
    rows = samples.first.sampled(samples.rows.summaries, ends)[:, VALUE]
    columns = samples.second.sampled(samples.columns.summaries, ends)[:, VALUE]
    turned = columns if samples.sign > 0 else columns[:, ::-1]
    triangle = np.linalg.qr(np.vstack([rows, turned]).T, mode="r")
    return np.hsplit(triangle, [len(rows)])


def _series(samples: Samples, low: float, high: float) -> Floats | None:
    """Return the series [a, b, term] of D on a piece, or None if it has not converged."""
    chords = (low + high + (high - low) * _FIT.points) / 2
    series = _FIT.series(samples.at(chords))
    return series if abs(series[..., -_LAST_TERMS:]).max() < _CONVERGED else None


def _pieces(samples: Samples) -> tuple[Floats, Floats] | None:
    """Return the pieces' ends and their series, or None if D is too rough for a table."""
    at_zero = samples.at(np.zeros(1))[..., 0]
    ends = [mehler.near_chord(mehler.SHORT)]
    pieces: list[Floats] = []
    while len(ends) <= _MOST_PIECES:
        last = _series(samples, 0.0, ends[-1])
        # A feature may be so narrow that only the value at 0 shows it.
        if last is not None and abs(last @ _AT_LEFT_END - at_zero).max() < _MISSED:
            return np.array([*ends, 0.0]), np.array([*pieces, last])
        piece = _series(samples, ends[-1] / _RATIO, ends[-1])
        if piece is None:
            break
        pieces.append(piece)
        ends.append(ends[-1] / _RATIO)
    return None


@functools.lru_cache(maxsize=128)
def table_for(first: Bracket, second: Bracket, sign: float) -> Table | None:
    """Return the table of two brackets that have skeletons, or None if D is too rough for one."""
    if (
        first.high < second.high
    ):  # the inner integrals are the dear ones, and fewer in a lower bracket
        table = table_for(second, first, sign)
        return table and table.transposed()
    samples = Samples(first, second, sign)
    fitted = _pieces(samples) if samples.are_resolved else None
    if fitted is None:
        return None
    ends, series = fitted
    slopes = np.einsum("pabk,km->pmab", series, _FIT.to_powers)
    powers = np.ascontiguousarray(np.moveaxis(_integrated(slopes, ends), 1, -1))
    rows, columns = _in_shared_axes(samples)
    return Table(
        ends, powers, _to_vectors(samples.rows, rows), _to_vectors(samples.columns, columns)
    )
