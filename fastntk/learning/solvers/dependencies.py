"""The rows at which every function of a kernel is a fixed combination of its values at others.

Only the kernel's form decides that, and never the size of an eigenvalue. Equal rows are dependent
for every kernel. For the rest, the terms of the kernel's `Space` give features of the rows, which
have the rank of the Gram matrix and keep twice as many digits of it. Unless a term has finitely
many features, only rows on one line through the origin can depend on each other, so each line is
taken by itself. What is found is then tried on the kernel's own entries.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from fastntk._arguments import checks
from fastntk._runtime import threads
from fastntk._runtime.types import Floats, Integers
from fastntk.gram import space
from fastntk.gram.operator import GramOperator
from fastntk.learning.solvers import rank
from fastntk.learning.solvers.coincidences import Coincidences
from fastntk.learning.solvers.features import Features
from fastntk.learning.solvers.rank import Block

_AGREEMENT = 10  # of the kernel's entries with a dependency, in units of the features' rounding
_RESOLVED = 100  # of a column's spread, likewise
_BAND = 1 << 20  # Gram entries in hand at a time
_TRIFLING = 1e8  # multiplications, which take a few hundredths of a second
_QR_SLOWNESS = 50  # of pivoted QR against Cholesky's method, on a square matrix
_NO_PAIRS = np.empty((0, 2), np.int64)


class Dependencies(NamedTuple):
    """f(x_i) = Σ_j combinations[i, j]·f(x_kept[j]), for every function f of the kernel."""

    kept: Integers
    combinations: Any  # a CSR array, or None if every row is kept
    merged: Integers  # pairs of rows, one to a line, that count as equal though they are not
    is_approximate: bool = False  # as in `Search`


class Search(NamedTuple):
    """How hard to look."""

    at_any_cost: bool = True  # whether to compare polynomials where that costs more than solving
    by_largest: bool = False  # as in `Coincidences`, for columns that are mostly next to nothing
    gap: rank.Gap = rank.Gap(null=1e-12, apart=1e-5)
    is_approximate: bool = False  # whether what it finds holds only for labels that it fits


SEARCHES = (  # in the order of need
    Search(at_any_cost=False),
    Search(),
    Search(by_largest=True),
    Search(gap=rank.Gap(null=1e-10, apart=1e-4)),  # for data that centring has cost some digits
    Search(gap=rank.Gap(null=1e-6, apart=1e-5), is_approximate=True),  # for data from float32
)


def _block(features: Features, chosen: Integers, gap: rank.Gap) -> Block | None:
    block = rank.dependent_rows(features.of(chosen), gap)
    return block and Block(chosen[block.dependent], chosen[block.independent], block.multiples)


def _blocks(features: Features, distinct: Integers, search: Search) -> Iterator[Block | None]:
    infinite = [term for term in features.terms if term not in features.finite]
    lines = features.lines[distinct]
    counts = np.bincount(lines)
    # A row alone on its line is set apart by an infinite term, unless the row is zero.
    is_apart = (counts[lines] == 1) & ~features.is_zero[distinct] & bool(infinite)
    chosen, lines = distinct[~is_apart], lines[~is_apart]
    if len(chosen) < 2:
        return
    width = min(2 * features.polynomial_count(), 2 * len(features.finite) * len(chosen))
    width += len(infinite) * len(chosen)
    work = len(chosen) * width * min(len(chosen), width)
    is_cheap = features.polynomial_count() < len(chosen) and (
        work < max(_TRIFLING, len(distinct) ** 3 / _QR_SLOWNESS)
    )
    # A column that hardly varies beside its offset would pass for a multiple of the constant.
    is_resolved = search.is_approximate or features.least_spread > _RESOLVED * search.gap.null
    if features.finite and is_resolved and (search.at_any_cost or is_cheap):
        remedy = "use fewer rows, or a ridge"
        checks.memory(8 * rank.COPIES * len(chosen) * width, "finding the rank", remedy)
        yield _block(features, chosen, search.gap)
        return
    order = np.argsort(lines, kind="stable")
    for line in np.split(chosen[order], np.flatnonzero(np.diff(lines[order])) + 1):
        if len(line) > 1:
            yield _block(features, line, SEARCHES[0].gap)


def _assembled(operator: GramOperator, first: Integers, blocks: list[Block]) -> Dependencies:
    """Put together the dependencies of alike rows, of rows with K(x, x) = 0, and of some blocks."""
    count = len(operator)
    is_kept = (first == np.arange(count)) & (operator.diagonal > 0)
    for block in blocks:
        is_kept[block.dependent] = False
    kept = np.flatnonzero(is_kept)
    if len(kept) == count:
        return none(count)
    from scipy import sparse

    rows, columns, values = [kept], [kept], [np.ones(len(kept))]
    for block in blocks:
        i, j = np.nonzero(block.multiples)
        rows.append(block.dependent[i])
        columns.append(block.independent[j])
        values.append(block.multiples[i, j])
    places = np.concatenate(rows), kept.searchsorted(np.concatenate(columns))
    combinations = sparse.csr_array((np.concatenate(values), places), (count, len(kept)))
    return Dependencies(kept, combinations[first], _NO_PAIRS)


def _holds(
    operator: GramOperator, dependencies: Dependencies, doubtful: Integers, null: float
) -> bool:
    """Try the dependencies of some rows on a random function of the kernel."""
    combinations = dependencies.combinations[doubtful]
    used = np.unique(combinations.indices)
    if not len(used):
        return not operator.diagonal[doubtful].any()
    centres, roots = dependencies.kept[used], np.sqrt(operator.diagonal)
    weights = np.random.default_rng(0).standard_normal(len(used)) / roots[centres]

    def function(at: Integers) -> Floats:
        bands = threads.spans(0, len(at), _BAND // len(used) + 1)
        return np.concatenate([operator.block(at[band], centres) @ weights for band in bands])

    misses = function(doubtful) - combinations[:, used] @ function(centres)
    sizes = roots[doubtful] + abs(combinations[:, used]) @ roots[centres]
    return bool((abs(misses) <= _AGREEMENT * null * math.sqrt(len(used)) * sizes).all())


def none(count: int) -> Dependencies:
    return Dependencies(np.arange(count), None, _NO_PAIRS)


def _merged(
    coincidences: Coincidences, features: Features | None, kept: Integers, equal: Integers
) -> Integers:
    """Return the pairs of close rows that count as one, though exact arithmetic may part them."""
    if features and len(kept) == features.dimension():  # no direction is left for them to add
        return _NO_PAIRS
    pairs = np.column_stack([coincidences.close(), np.arange(len(equal))])
    first, second = equal[pairs].T
    are_merged = (first != second) & ~(np.isin(first, kept) & np.isin(second, kept))
    if features and features.is_homogeneous:
        are_merged &= features.lines[first] != features.lines[second]
    return np.asarray(pairs[are_merged])


def find(operator: GramOperator, search: Search) -> Dependencies:
    """Return those among an operator's rows."""
    coincidences = Coincidences(operator.rows, search.by_largest)
    each = np.arange(len(operator))
    first = coincidences.equal_but_for_rounding()
    features, blocks = None, []
    if (functions := operator.space()) != space.EVERYTHING:
        features = Features(operator.rows, coincidences, functions)
        distinct = np.flatnonzero((first == each) & (operator.diagonal > 0))
        blocks = [block for block in _blocks(features, distinct, search) if block]
    dependencies = _assembled(operator, first, blocks)
    if dependencies.combinations is None:
        return dependencies
    equal = coincidences.equal()
    doubtful = np.setdiff1d(np.flatnonzero(equal == each), dependencies.kept)
    if not _holds(operator, dependencies, doubtful, search.gap.null):
        return _assembled(operator, equal, [])
    merged = _merged(coincidences, features, dependencies.kept, equal)
    return dependencies._replace(merged=merged, is_approximate=search.is_approximate)
