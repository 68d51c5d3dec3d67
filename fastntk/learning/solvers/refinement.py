"""Solving C·x = b with a factor in float32, which takes half the time, to float64's accuracy.

The rough factor's solution is corrected by its own solution for the residual, which is computed in
float64 (Moler, J. ACM 14, 1967). Each such step gains the digits that the condition number leaves
to float32. A solution is accepted once its residual is as small as a float64 factor would leave it.
Wherever that fails or would not pay, C is factorised in float64 after all.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fastntk._runtime import machine, threads
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.learning.solvers import cholesky
from fastntk.learning.solvers.cholesky import Cholesky, rows_of

_FEWEST_ROWS = 3000  # with fewer, the steps take as long as the rough factor saves
_ROWS_A_COLUMN = 200  # and so they do with more right-hand sides than one for so many rows
_WORST = 3e6  # condition number, up to which each step gains two digits or so
_MOST_STEPS = 8
_RESIDUAL = 8 * np.finfo(float).eps  # over ‖b‖ + √‖C‖·‖x‖, where C has a unit diagonal
_FLOOR = 1e-9  # is added to each rough entry, as products of far smaller ones are slow to underflow
_COLUMNS = 1024  # of a band, that are rounded in one compiled call


@jit
def _round(columns: Floats, of_columns: Floats, of_rows: Floats, out: Any) -> None:
    """Write a transposed part of a band, times a factor for each of its columns and rows."""
    for j in range(len(of_columns)):
        for i in range(len(of_rows)):
            out[j, i] = columns[j, i] * of_columns[j] * of_rows[i] + _FLOOR


def rounded(band: Floats, factors: Floats) -> Any:
    """Return a band in float32, with its rows and columns multiplied by factors."""
    rough = np.empty(band.shape, np.float32, order="F")

    def write(span: slice) -> None:
        _round(band.T[span], factors[span], factors[rows_of(band)], rough.T[span])

    threads.for_each(write, threads.spans(0, band.shape[1], _COLUMNS))
    return rough


def _norms(columns: Floats) -> Floats:
    """Return the columns' lengths, of which none overflows or underflows on the way."""
    return np.asarray(np.hypot.reduce(columns, axis=0))


class _Rough:
    """The bands of C, and a factor in float32 of C with a unit diagonal."""

    def __init__(self, bands: list[Floats], roots: Floats) -> None:
        self._bands = bands
        self._roots = roots
        factors = 1 / roots[:, 0]
        self.factor = Cholesky([rounded(band, factors) for band in bands], _WORST)

    def solve(self, columns: Floats) -> Floats | None:
        """Return C⁻¹·columns, or None if the steps would not pay, or do not reach it."""
        count, width = columns.shape
        if width * _ROWS_A_COLUMN > count:
            return None
        b = columns / self._roots
        x = np.zeros_like(b)
        residual = b
        for _ in range(_MOST_STEPS):
            units = abs(residual).max(axis=0)  # so that float32 has the range
            units[units == 0] = 1
            x += self.factor.solve(residual / units) * units
            residual = b - cholesky.product(self._bands, x / self._roots) / self._roots
            sizes = _norms(b) + math.sqrt(self.factor.largest_eigenvalue) * _norms(x)
            if (_norms(residual) <= _RESIDUAL * sizes).all():
                return x / self._roots
        return None


def _rough(bands: list[Floats]) -> _Rough | None:
    """Return a rough factor, if one would pay, has room and exists."""
    roots = cholesky.diagonal_roots(bands)
    if len(roots) < _FEWEST_ROWS or not roots.all():
        return None
    if not machine.has_room(cholesky.memory(len(roots))):  # which is twice what it takes
        return None
    rough = _Rough(bands, roots)
    return rough if rough.factor.exists else None


class Refined:
    """What `Cholesky` offers, by a rough factor for as long as that serves.

    A later factor in float64 gets new bands, as another thread may still be reading the first.
    """

    def __init__(self, make_bands: Callable[[], list[Floats]]) -> None:
        self._make_bands = make_bands
        bands = make_bands()
        self._rough = _rough(bands)
        self._exact = None if self._rough else Cholesky(bands)
        self.exists = self._exact.exists if self._exact else True

    def _in_float64(self) -> Cholesky:
        if self._exact is None:
            self._rough = None  # before the next takes as much memory
            self._exact = Cholesky(self._make_bands())
        if not self._exact.exists:  # which only a ridge below the matrix's rounding can bring about
            raise ValueError(
                "the Gram matrix is too ill-conditioned for float64; use a larger ridge"
            )
        return self._exact

    def _by_rough(self, ask: Callable[[_Rough], Any]) -> Any:
        """Return what the rough factor says, or None. No name for it outlives this call."""
        rough = self._rough
        return ask(rough) if rough else None

    @property
    def condition(self) -> float:
        estimate: float | None = self._by_rough(lambda rough: rough.factor.condition)
        if estimate is not None and estimate <= _WORST:
            return estimate
        try:
            return self._in_float64().condition
        except ValueError:
            return math.inf

    def solve(self, columns: Floats) -> Floats:
        """Return C⁻¹·columns."""
        solution: Floats | None = self._by_rough(lambda rough: rough.solve(columns))
        return self._in_float64().solve(columns) if solution is None else solution

    def inverse_diagonal(self, outer: Any = None) -> Floats:
        return self._in_float64().inverse_diagonal(outer)

    def log_determinant(self) -> float:
        return self._in_float64().log_determinant()

    def quadratic_forms(self, columns: Floats) -> Floats:
        return self._in_float64().quadratic_forms(columns)
