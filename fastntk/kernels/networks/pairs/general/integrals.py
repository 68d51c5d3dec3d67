"""A tile's outcomes for an activation that has no closed forms, each by the quickest method."""

import math

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.jit import jit, unsigned
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.pairs.general import (
    lookup,
    mehler,
    price,
    quadrature,
    tables,
    tiny_angles,
)
from fastntk.kernels.networks.pairs.general.activated import Activated
from fastntk.kernels.networks.pairs.general.brackets import Bracket
from fastntk.kernels.networks.pairs.general.columns import ABOVE, BELOW, ROOT, SLOPE, Near

_KEPT_TERMS = 1 << 24  # for one side in all layers; more are computed anew for each tile
_PAIRS_A_PIECE = 250  # from so many, a table pays for each of its pieces within a call or two
_BATCH = 32  # pairs by quadrature in one compiled call


@jit
def _list_near(
    x: Floats,
    y: Floats,
    width: int,
    chords: Floats,
    near: float,
    is_symmetric: bool,
    outcomes: Floats,
) -> tuple[Integers, Floats, int, int]:
    """List the near pairs among so many columns, and write the outcomes of those with equal inputs.

    Return their [row or column, pair] and their chords. Of these the acute ones run from the start
    to the third result, and the obtuse ones from the fourth to the end.
    """
    size = len(x) * width
    places = np.empty((2, size + 1), np.int64)
    shorter = np.empty(size + 1)
    acute = 0
    obtuse = size + 1
    for i in range(len(x)):
        for j in range(unsigned(min(i + 1, width) if is_symmetric else width)):
            below = chords[BELOW, i, j]
            above = chords[ABOVE, i, j]
            if above < near:
                obtuse -= 1
                places[0, obtuse] = i
                places[1, obtuse] = j
                shorter[obtuse] = above
            elif below == 0 and x[i, ROOT] == y[j, ROOT]:
                outcomes[BELOW, i, j] = 0.0
                outcomes[ABOVE, i, j] = 2.0
                outcomes[SLOPE, i, j] = 1.0
            else:  # with no branch, as it could not be predicted
                places[0, unsigned(acute)] = i
                places[1, unsigned(acute)] = j
                shorter[unsigned(acute)] = below
                acute += below < near
    return places, shorter, acute, obtuse


def _pieces(bracket: Bracket) -> float:
    """Return about how many pieces a bracket's tables have."""
    return max(math.log(bracket.high, 3), 1)


class Integrals:
    """One layer's activation between two sides.

    Which method a pair gets depends on the size of the job, and never on what has been cached.
    `has_jumps` says whether any layer of the network has one, so that every angle counts.
    """

    def __init__(
        self, left: Activated, right: Activated, job_size: float, depth: int, has_jumps: bool
    ) -> None:
        self._left = left
        self._right = right
        self._shape = left.activation.shape
        self._has_jumps = has_jumps
        self._tables: dict[tuple[Bracket, Bracket, float], tables.Table | None] = {}

        all_brackets = {*left.brackets, *right.brackets}
        self._lines = None
        self._tabled: set[Bracket] = set()
        if all(bracket.is_straight for bracket in all_brackets):
            self._lines = price.lines_of(self._shape)
            largest = max(side.summaries[:, ROOT].max() for side in (left, right))
            needs_quadrature = not price.is_complete(self._lines, largest)
        else:
            paying = [
                bracket for bracket in all_brackets if job_size >= _PAIRS_A_PIECE * _pieces(bracket)
            ]
            self._tabled = {bracket for bracket in paying if bracket.skeleton}
            needs_quadrature = not self._tabled
        self._count = mehler.LONG if needs_quadrature else mehler.SHORT
        self._kept_terms = {
            side: side.all_terms(self._count)
            for side in (left, right)
            if side.distinct_count * self._count * depth <= _KEPT_TERMS
        }

    def _terms(self, side: Activated, chosen: Integers) -> tuple[Floats, Integers]:
        """Return rows of Mehler's terms, and the one that each of some rows of a side has."""
        if side in self._kept_terms:
            return self._kept_terms[side], side.copies[chosen]
        distinct, copies = np.unique(side.copies[chosen], return_inverse=True)
        return side.terms_of(distinct, self._count), copies

    def write(
        self,
        rows: Integers,
        columns: Integers,
        width: int,
        is_symmetric: bool,
        chords: Floats,
        outcomes: Floats,
    ) -> None:
        """Write a tile's outcomes in its first `width` columns, or else in its lower triangle."""
        x = self._left.summaries.take(rows, axis=0)
        y = self._right.summaries.take(columns, axis=0)
        near_chord = mehler.near_chord(self._count)
        of_rows = x, *self._terms(self._left, rows)
        of_columns = y, *self._terms(self._right, columns)
        mehler.write(*of_rows, *of_columns, chords, near_chord, is_symmetric, outcomes)

        listed = _list_near(x, y, width, chords, near_chord, is_symmetric, outcomes)
        (i, j), shorter, acute_stop, obtuse_start = listed
        for sign, span in ((1.0, slice(acute_stop)), (-1.0, slice(obtuse_start, None))):
            near = Near(i[span], j[span], shorter[span], sign)
            if self._has_jumps:
                is_tiny = near.chords < tiny_angles.LARGEST
                for first, second, tiny in self._by_brackets(rows, columns, near.only(is_tiny)):
                    self._turn(first, x, second, y, tiny, outcomes)
                near = near.only(~is_tiny)
            if self._lines is not None and len(near.i):
                near = price.write(self._lines, x, y, near, outcomes)
            for first, second, share in self._by_brackets(rows, columns, near):
                table = self._table(first, second, sign)
                if table is None:
                    _integrate(first, x, second, y, share, outcomes)
                else:
                    lookup.write(table, first, x, second, y, share, outcomes)

    def _by_brackets(
        self, rows: Integers, columns: Integers, near: Near
    ) -> list[tuple[Bracket, Bracket, Near]]:
        """Sort some pairs by the bracket of their row and that of their column."""
        left = self._left
        right = self._right
        if not len(near.i):
            return []
        if len(left.brackets) == len(right.brackets) == 1:
            return [(left.brackets[0], right.brackets[0], near)]
        of_rows = left.bracket_indices[rows] * len(right.brackets)
        keys = of_rows[near.i] + right.bracket_indices[columns][near.j]
        groups = []
        for key in np.flatnonzero(np.bincount(keys)).tolist():
            first, second = divmod(key, len(right.brackets))
            groups.append((left.brackets[first], right.brackets[second], near.only(keys == key)))
        return groups

    def _table(self, first: Bracket, second: Bracket, sign: float) -> tables.Table | None:
        if not (first in self._tabled and second in self._tabled):
            return None
        key = first, second, sign
        if key not in self._tables:  # which keeps it, however many others a deep network needs
            self._tables[key] = tables.table_for(*key)
        return self._tables[key]

    def _turn(
        self, first: Bracket, x: Floats, second: Bracket, y: Floats, near: Near, outcomes: Floats
    ) -> None:
        """Integrate the pairs of the smallest angles at no angle, and then turn them."""
        _integrate(first, x, second, y, near._replace(chords=np.zeros(len(near.i))), outcomes)
        unturned = outcomes[:, near.i, near.j].T
        angles = math.sqrt(2) * near.chords
        turned = tiny_angles.turned(
            self._shape, x[near.i], y[near.j], unturned, angles, near.sign < 0
        )
        outcomes[:, near.i, near.j] = turned.T


def _integrate(
    first: Bracket, x: Floats, second: Bracket, y: Floats, near: Near, outcomes: Floats
) -> None:
    """Write some outcomes by quadrature, pair by pair."""

    def integrate(span: slice) -> None:
        i, j, chords, sign = near.only(span)
        batch = quadrature.outcomes(
            first.integrand, x[i, None], second.integrand, y[j], chords, sign
        )
        outcomes[:, i, j] = batch[:, 0].T

    threads.for_each(integrate, threads.spans(0, len(near.i), _BATCH))
