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
from fastntk.gram import rows as gram_rows
from fastntk.gram import space
from fastntk.gram.operator import GramOperator
from fastntk.gram.space import Space, Term
from fastntk.learning.solvers.coincidences import ROUNDING, Coincidences

_NULL = 10 * ROUNDING  # of a row's features; a smaller distance from the others' span is rounding
_APART = 1e-5  # the least distance of an independent row, beside which a `_NULL` one counts as 0
_LARGEST_MULTIPLE = 10.0  # of a kept row in a dependent one, so that least squares stay benign
_SPARE_AXES = 8  # random polynomials beyond the number needed, so that they are well conditioned
_AGREEMENT = 1e-11  # of the kernel's entries with a dependency, over their size
_BAND = 1 << 20  # Gram entries in hand at a time
_QR_COPIES = 6  # of the features, that the factorisation holds at once
_NO_PAIRS = np.empty((0, 2), np.int64)


class Dependencies(NamedTuple):
    """f(x_i) = Σ_j combinations[i, j]·f(x_kept[j]), for every function f of the kernel."""

    kept: Integers
    combinations: Any  # a CSR array, or None if every row is kept
    merged: Integers  # pairs of rows, one to a line, that count as equal and differ by rounding


class _Block(NamedTuple):
    """Dependent rows, as dense multiples of some independent ones."""

    dependent: Integers
    independent: Integers
    multiples: Floats


def _polynomial_count(term: Term, width: int) -> int:
    return math.comb(width + int(term.degree) - 1, int(term.degree))


class _Features:
    """Functions that span a kernel's space on some rows, each as log |ρ| and the rest."""

    def __init__(self, rows: Any, coincidences: Coincidences, functions: Space) -> None:
        self._coincidences = coincidences
        self._points, _ = gram_rows.read(rows)
        lengths = self._points.norm
        self.is_zero = lengths == 0  # for the rows that have no direction
        if lengths.max() - lengths.min() <= ROUNDING * lengths.max():
            functions = space.with_radial(functions, space.norm_to(0))
        # Polynomials times any function of the length count as every function of their parity.
        terms = space.union(
            term if term.radial is not None else term._replace(degree=math.inf)
            for term in functions
        )
        self.terms = sorted(terms, key=lambda term: (term.parity, term.degree))
        self.finite = [term for term in self.terms if term.degree < math.inf]
        self.lines = coincidences.on_one_line()
        self._logs = {term: self._log_size(term) for term in self.terms}

    def _log_size(self, term: Term) -> Floats:
        logs = space.log_radial(term.radial or space.norm_to(0), self._points)
        is_zero = self.is_zero
        if 0 < term.degree < math.inf:  # the directions are those of the balanced columns
            stretch = (self._coincidences.norms + is_zero) / (self._points.norm + is_zero)
            logs += term.degree * np.log(stretch)
        if term.parity == space.ODD or 0 < term.degree < math.inf:
            logs[is_zero] = -np.inf
        return logs

    def polynomial_count(self) -> int:
        return sum(_polynomial_count(term, self._coincidences.width) for term in self.finite)

    def _angular(self, term: Term, chosen: Integers) -> Floats:
        if term.degree < math.inf:
            width = self._coincidences.width
            needed = min(_polynomial_count(term, width), len(chosen))
            count = needed + min(needed - 1, needed // 4 + _SPARE_AXES)
            random = np.random.default_rng(int(term.degree))
            values = np.ones((len(chosen), count))
            for _ in range(int(term.degree)):
                axes = random.standard_normal((width, count))
                values *= self._coincidences.projections(axes, chosen)
            return values / math.sqrt(count)
        classes = self.lines[chosen]
        if term.radial is None:
            classes = classes * len(chosen) + self._coincidences.equally_long(chosen)
        indicators = classes[:, None] == np.unique(classes)
        signs = self._coincidences.signs(chosen, self.lines[chosen])
        return np.asarray(indicators * signs[:, None] ** term.parity)

    def of(self, chosen: Integers, terms: list[Term]) -> tuple[Floats, Floats]:
        """Return the features of some rows, scaled to length 1, and the logs of their lengths."""
        logs = np.column_stack([self._logs[term][chosen] for term in terms])
        for column in logs.T:  # so that no term is faint in all rows
            if len(finite := column[column > -np.inf]):
                column -= finite.max() if self._coincidences.by_largest else np.median(finite)
        tops = np.nan_to_num(logs.max(axis=1), neginf=0)
        with np.errstate(under="ignore"):
            sizes = np.exp(logs - tops[:, None])
            parts = [sizes[:, [k]] * self._angular(term, chosen) for k, term in enumerate(terms)]
        features = np.hstack(parts)
        lengths = np.linalg.norm(features, axis=1)
        lengths[lengths == 0] = 1
        return features / lengths[:, None], tops + np.log(lengths)


def _multiples(triangle: Floats, rank: int, log_lengths: Floats) -> Floats:
    """Return the later rows in terms of the first `rank`, from the R of their features' QR."""
    from scipy.linalg import solve_triangular

    inverse = solve_triangular(triangle[:rank, :rank], np.eye(rank))
    multiples = solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T
    distances = 1 / np.linalg.norm(inverse, axis=1)  # of each kept row from the others' span
    multiples[abs(multiples) * distances <= _NULL] = 0
    ratios = np.subtract.outer(log_lengths[rank:], log_lengths[:rank])
    return np.asarray(multiples * np.exp(np.where(multiples, ratios, 0)))


def _exchanged(order: Integers, multiples: Floats) -> Integers:
    """Return the order after swapping kept rows for far larger ones, by Jordan's exchange."""
    order, multiples, rank = order.copy(), multiples.copy(), multiples.shape[1]
    while True:
        i, j = divmod(int(abs(multiples).argmax()), rank)
        pivot = multiples[i, j]
        if not _LARGEST_MULTIPLE < abs(pivot) < math.inf:
            return order
        order[[j, rank + i]] = order[[rank + i, j]]
        row, column = multiples[i].copy(), multiples[:, j] / pivot
        multiples -= np.outer(column, row)
        multiples[i] = -row / pivot
        multiples[:, j] = column
        multiples[i, j] = 1 / pivot


def _block(chosen: Integers, features: Floats, log_lengths: Floats) -> _Block | None:
    """Find the dependencies among some rows, if there are any and they stand clear of the rest."""
    from scipy.linalg import qr

    triangle, order = qr(features.T, mode="r", pivoting=True, check_finite=False)
    distances = abs(triangle.diagonal())
    rank = int(np.count_nonzero(distances > _NULL))
    if rank in (0, len(chosen)) or distances[rank - 1] < _APART:
        return None
    multiples = _multiples(triangle, rank, log_lengths[order])
    if abs(multiples).max() > _LARGEST_MULTIPLE:
        order = _exchanged(order, multiples)
        (triangle,) = qr(features[order].T, mode="r", check_finite=False)
        multiples = _multiples(triangle, rank, log_lengths[order])
    return _Block(chosen[order[rank:]], chosen[order[:rank]], multiples)


def _blocks(features: _Features, distinct: Integers, thorough: bool) -> Iterator[_Block | None]:
    infinite = [term for term in features.terms if term not in features.finite]
    lines = features.lines[distinct]
    counts = np.bincount(lines)
    # A row alone on its line is set apart by an infinite term, unless the row is zero.
    is_apart = (counts[lines] == 1) & ~features.is_zero[distinct] & bool(infinite)
    chosen, lines = distinct[~is_apart], lines[~is_apart]
    if len(chosen) < 2:
        return
    polynomials = features.polynomial_count()
    if features.finite and (thorough or polynomials < len(chosen)):
        width = min(2 * polynomials, 2 * len(features.finite) * len(chosen))
        width += len(infinite) * len(chosen)
        remedy = "use fewer rows, or a ridge"
        checks.memory(8 * _QR_COPIES * len(chosen) * width, "finding the rank", remedy)
        yield _block(chosen, *features.of(chosen, features.terms))
        return
    order = np.argsort(lines, kind="stable")
    for line in np.split(chosen[order], np.flatnonzero(np.diff(lines[order])) + 1):
        if len(line) > 1:
            yield _block(line, *features.of(line, features.terms))


def _assembled(operator: GramOperator, first: Integers, blocks: list[_Block]) -> Dependencies:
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


def _holds(operator: GramOperator, dependencies: Dependencies, doubtful: Integers) -> bool:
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
    return bool((abs(misses) <= _AGREEMENT * math.sqrt(len(used)) * sizes).all())


def none(count: int) -> Dependencies:
    return Dependencies(np.arange(count), None, _NO_PAIRS)


def find(operator: GramOperator, thorough: bool = False) -> Dependencies:
    """Return those among an operator's rows.

    A `thorough` search is for where the usual one has left the matrix singular. It compares
    polynomial features even if they outnumber the rows, which is dear and seldom finds anything. It
    also measures each column by its largest entry, as the typical one may be next to nothing.
    """
    coincidences, each = Coincidences(operator.rows, by_largest=thorough), np.arange(len(operator))
    first, functions = coincidences.equal_but_for_rounding(), operator.space()
    blocks = []
    if functions != space.EVERYTHING:
        features = _Features(operator.rows, coincidences, functions)
        distinct = np.flatnonzero((first == each) & (operator.diagonal > 0))
        blocks = [block for block in _blocks(features, distinct, thorough) if block]
    dependencies = _assembled(operator, first, blocks)
    if dependencies.combinations is None:
        return dependencies
    equal = coincidences.equal()
    doubtful = np.setdiff1d(np.flatnonzero(equal == each), dependencies.kept)
    if not _holds(operator, dependencies, doubtful):
        return _assembled(operator, equal, [])
    return dependencies._replace(merged=np.column_stack([first, each])[equal != equal[first]])
