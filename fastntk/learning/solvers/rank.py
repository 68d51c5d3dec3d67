"""Which rows of a table of features are combinations of others, by QR with pivoting."""

import math
from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Floats, Integers
from fastntk.learning.solvers.features import Table

COPIES = 8  # of the table, that are in hand at once
_OUTSIDE = 1e-3  # the share of a faint residual that may lie outside the span
_ROUNDS = 4  # of refinement, each for terms that are far fainter than the last one's
_LARGEST_MULTIPLE = 10.0  # of a kept row in a dependent one, so that least squares stay benign


class Gap(NamedTuple):
    """Between the distances of rows' features from the span of the rows before them."""

    null: float  # up to here a distance is rounding
    apart: float  # if some are, all the others must be at least this


class Block(NamedTuple):
    """Dependent rows, as multiples of some independent ones."""

    dependent: Integers
    independent: Integers
    multiples: Floats


def _expressed(
    table: Table, null: float, independent: Integers, dependent: Integers
) -> Block | None:
    """Return the multiples, if they hold for each term of the kernel to that term's own rounding.

    Two tiny rows have almost the same features where a constant term dominates. Whether one of them
    adds a direction shows only in the residual of the faint terms, which is expressed in its turn.
    """
    from scipy.linalg import qr, solve_triangular

    known, wanted = table.values[independent], table.values[dependent]
    basis, triangle = qr(known.T, mode="economic", check_finite=False)
    inverse = solve_triangular(triangle, np.eye(len(triangle)))
    distances = 1 / np.linalg.norm(inverse, axis=1)  # of each known row from the others' span
    multiples = np.zeros((len(wanted), len(known)))
    residuals, noise = wanted, np.full((len(wanted), 1), null)
    for _ in range(_ROUNDS):
        along = residuals @ basis
        outside = abs(residuals - along @ basis.T).max(axis=1)
        if (outside > _OUTSIDE * abs(residuals).max(axis=1) + noise[:, 0]).any():
            return None
        steps = solve_triangular(triangle, along.T).T
        multiples += np.where(abs(steps) * distances > noise, steps, 0)
        residuals = wanted - multiples @ known
        rounding = null * (table.term_sizes(wanted) + abs(multiples) @ table.term_sizes(known))
        counts = table.term_sizes(residuals) > 10 * rounding
        if not counts.any():
            break
        residuals *= np.repeat(counts, table.widths, axis=1)
        noise = np.max(rounding * counts, axis=1, keepdims=True)
    ratios = np.subtract.outer(table.log_lengths[dependent], table.log_lengths[independent])
    return Block(dependent, independent, multiples * np.exp(np.where(multiples, ratios, 0)))


def _exchanged(block: Block) -> tuple[Integers, Integers]:
    """Return the independent and the dependent rows, once far larger ones have been swapped in."""
    dependent, independent = block.dependent.copy(), block.independent.copy()
    multiples = block.multiples.copy()
    while True:
        i, j = np.unravel_index(abs(multiples).argmax(), multiples.shape)
        pivot = multiples[i, j]
        if not _LARGEST_MULTIPLE < abs(pivot) < math.inf:
            return independent, dependent
        independent[j], dependent[i] = dependent[i], independent[j]
        row, column = multiples[i].copy(), multiples[:, j] / pivot  # for Jordan's exchange step
        multiples -= np.outer(column, row)
        multiples[i] = -row / pivot
        multiples[:, j] = column
        multiples[i, j] = 1 / pivot


def dependent_rows(table: Table, gap: Gap) -> Block | None:
    """Find those of a table, if there are any and they stand clear of the independent ones."""
    from scipy.linalg import qr

    triangle, order = qr(table.values.T, mode="r", pivoting=True, check_finite=False)
    distances = abs(triangle.diagonal())
    rank = int(np.count_nonzero(distances > gap.null))
    if rank in (0, len(order)) or distances[rank - 1] < gap.apart:
        return None
    with np.errstate(under="ignore", over="ignore"):
        block = _expressed(table, gap.null, order[:rank], order[rank:])
        if block and abs(block.multiples).max() > _LARGEST_MULTIPLE:
            return _expressed(table, gap.null, *_exchanged(block))
    return block
