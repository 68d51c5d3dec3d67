"""Rows with each column brought near 1 in size, lest a column in large units hide the others.

Each column is divided by a power of two, which rounds nothing. Rows that are equal, parallel or
linearly dependent stay so.
"""

import sys
from typing import Any

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.gram.data import is_sparse

ULPS = 2.0**-50  # of a row's length, or of a typical entry; what a few operations leave in data
_SAMPLED_ROWS = 255  # from which each column's typical size is taken
_MOST_OCTAVES = 332  # by which a column is rescaled, which is a factor of about 1e100
_LARGEST = 1e299  # entry that `gram.rows` takes


def without_empty_columns(matrix: Any) -> Any:
    """Return a CSR array without its empty columns, of which there may be billions."""
    used_columns, new_indices = np.unique(matrix.indices, return_inverse=True)
    shape = matrix.shape[0], max(len(used_columns), 1)
    return type(matrix)((matrix.data, new_indices, matrix.indptr), shape)


def _dense_sizes(matrix: Floats, by_largest: bool) -> Floats:
    """Return the largest size in each column, or else the median of the sizes that are not 0."""
    if by_largest:
        return np.asarray(np.maximum(matrix.max(axis=0), -matrix.min(axis=0)))
    sample = matrix[:: len(matrix) // _SAMPLED_ROWS + 1]
    sizes = np.sort(abs(sample), axis=0)
    zeros = np.count_nonzero(sizes == 0, axis=0)
    middles = (zeros + len(sizes) - 1) // 2
    return np.asarray(sizes[middles, np.arange(matrix.shape[1])])


def _sparse_sizes(matrix: Any, by_largest: bool) -> Floats:
    """Return the largest size in each column, or else the geometric mean of those not 0."""
    sizes = abs(matrix.data)
    width = matrix.shape[1]
    if by_largest:
        largest = np.zeros(width)
        np.maximum.at(largest, matrix.indices, sizes)
        return largest
    log_sums = np.bincount(matrix.indices, np.log(np.where(sizes > 0, sizes, 1)), width)
    counts = np.bincount(matrix.indices, sizes > 0, width)
    return np.exp(log_sums / np.maximum(counts, 1))


def _in_units(values: Floats, sizes: Floats) -> Floats:
    """Divide the values by a power of two near each size."""
    _, exponents = np.frexp(sizes)
    with np.errstate(over="ignore", under="ignore"):
        scaled: Floats = np.ldexp(values, -np.clip(exponents, -_MOST_OCTAVES, _MOST_OCTAVES))
    return np.clip(scaled, -_LARGEST, _LARGEST, out=scaled)


def balanced(matrix: Any, by_largest: bool) -> Any:
    """Return dense or CSR rows with each column in units of its typical or its largest entry."""
    if not is_sparse(matrix):
        return _in_units(matrix, _dense_sizes(matrix, by_largest))
    compact = without_empty_columns(matrix)
    column_sizes = _sparse_sizes(compact, by_largest)
    compact.data = _in_units(compact.data, column_sizes[compact.indices])
    return compact


def least_spread(matrix: Any) -> float:
    """Return the least range of a column over its size, among those that vary beyond rounding."""
    if is_sparse(matrix):
        compact = without_empty_columns(matrix)
        least = np.ravel(compact.min(axis=0).toarray())
        greatest = np.ravel(compact.max(axis=0).toarray())
    else:
        least = matrix.min(axis=0)
        greatest = matrix.max(axis=0)
    sizes = np.maximum(np.maximum(greatest, -least), sys.float_info.min)
    spreads = (greatest - least) / sizes
    return float(spreads.min(initial=1, where=spreads > ULPS))
