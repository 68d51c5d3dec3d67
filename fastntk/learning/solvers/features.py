"""Features of rows that span the same functions as a kernel, and so have its Gram matrix's rank.

A term of the kernel's `Space` with finitely many polynomials gets random products of linear forms.
One with every function of the direction gets a feature for each line through the origin.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Floats, Integers
from fastntk.gram import rows as gram_rows
from fastntk.gram import space
from fastntk.gram.space import Space, Term
from fastntk.learning.solvers.coincidences import ROUNDING, Coincidences

_SPARE_AXES = 8  # random polynomials beyond the number needed, so that they are well conditioned


class Table(NamedTuple):
    """The features of row i are values[i]·e^log_lengths[i]."""

    values: Floats  # in rows of length 1
    log_lengths: Floats
    widths: Integers  # how many of the columns belong to each term

    def term_sizes(self, values: Floats) -> Floats:
        """Return the largest entry of each term, for rows that are laid out like the table's."""
        return np.maximum.reduceat(abs(values), np.cumsum(self.widths) - self.widths, axis=1)


def _polynomial_count(term: Term, width: int) -> int:
    return math.comb(width + int(term.degree) - 1, int(term.degree))


def _place(term: Term) -> tuple[int, float, list[float]]:
    """Order the terms alike in every process, as their hashes do not."""
    return term.parity, term.degree, sorted(exponent for _, exponent in term.radial or ())


class Features:
    """Those of one set of rows, of which `of` gives any part."""

    def __init__(self, rows: Any, coincidences: Coincidences, functions: Space) -> None:
        self._coincidences = coincidences
        self.least_spread = coincidences.least_spread()
        self.is_homogeneous = space.homogeneity(functions) is not None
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
        self.terms = sorted(terms, key=_place)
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

    def dimension(self) -> float:
        """Return that of the kernel's space."""
        return self.polynomial_count() if self.finite == self.terms else math.inf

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

    def of(self, chosen: Integers) -> Table:
        logs = np.column_stack([self._logs[term][chosen] for term in self.terms])
        for column in logs.T:  # so that no term is faint in all rows
            if len(finite := column[column > -np.inf]):
                column -= finite.max() if self._coincidences.by_largest else np.median(finite)
        tops = np.nan_to_num(logs.max(axis=1), neginf=0)
        with np.errstate(under="ignore"):
            sizes = np.exp(logs - tops[:, None]).T
            parts = [
                size[:, None] * self._angular(term, chosen)
                for size, term in zip(sizes, self.terms, strict=True)
            ]
            values = np.hstack(parts)
            lengths = np.linalg.norm(values, axis=1)
        lengths[lengths == 0] = 1
        values /= lengths[:, None]
        return Table(values, tops + np.log(lengths), np.array([part.shape[1] for part in parts]))
