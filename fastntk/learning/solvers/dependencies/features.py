"""Features of rows that span the same functions as a kernel, and so have its Gram matrix's rank.

Each term ρ(‖x‖)·a(x/‖x‖) of the kernel's `Space` gives some columns of features.

- A *finite* term, whose a are the polynomials of one degree, gets random products of linear forms.
- An *infinite* term, whose a are all functions of one parity, gets a feature for each line through
  the origin. It is ±1 on that line, and 0 elsewhere.

The factors ρ may differ by more than float64's range, so they are carried as logarithms.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.types import Floats, Integers
from fastntk.gram import rows as gram_rows
from fastntk.gram import space
from fastntk.gram.space import Space, Term
from fastntk.learning.solvers.dependencies import balance
from fastntk.learning.solvers.dependencies.coincidences import ROUNDING, Coincidences

# Exactly as many random polynomials as are needed would be ill conditioned. So there are more:
_NEEDED_PER_SPARE = 4  # one for every so many
_FIXED_SPARES = 8  # and these, but never twice as many in all


class FeatureMatrix(NamedTuple):
    """The features of row i are values[i]·e^log_lengths[i]."""

    values: Floats  # in rows of length 1
    log_lengths: Floats
    widths: Integers  # how many of the columns belong to each term

    def term_sizes(self, values: Floats) -> Floats:
        """Return the largest entry of each term, for rows that have this matrix's columns."""
        first_columns = np.cumsum(self.widths) - self.widths
        return np.maximum.reduceat(abs(values), first_columns, axis=1)


def _polynomial_count(term: Term, width: int) -> int:
    """Return the number of monomials of a finite term's degree, in `width` variables."""
    return math.comb(width + int(term.degree) - 1, int(term.degree))


def _sort_key(term: Term) -> tuple[int, float, list[float]]:
    """Return a key that sorts the terms alike in every process, as their hashes do not."""
    exponents = sorted(exponent for _, exponent in term.radial or ())
    return term.parity, term.degree, exponents


def _terms_on(functions: Space, lengths: Floats) -> list[Term]:
    """Return the terms that describe the functions on rows of these lengths."""
    if lengths.max() - lengths.min() <= ROUNDING * lengths.max():
        functions = space.with_radial(functions, space.norm_to(0))  # every ρ is a constant
    # Polynomials times any function of the length count as every function of their parity.
    widened = (
        term._replace(degree=math.inf) if term.radial is None else term for term in functions
    )
    return sorted(space.union(widened), key=_sort_key)


class Features:
    """The features of one set of rows under one kernel. `matrix` computes those of any subset."""

    def __init__(self, rows: Any, coincidences: Coincidences, functions: Space) -> None:
        self._coincidences = coincidences
        self._points, _ = gram_rows.read(rows)
        self.least_spread = balance.least_spread(rows)
        self.is_homogeneous = space.homogeneity(functions) is not None
        self.is_zero = self._points.norm == 0  # for the rows that have no direction
        self.lines = coincidences.on_one_line()  # each row's line, named by its first row
        self._terms = _terms_on(functions, self._points.norm)
        self.finite_terms = [term for term in self._terms if term.degree < math.inf]
        self.infinite_terms = [term for term in self._terms if term.degree == math.inf]
        self._log_radials = {term: self._log_radial(term) for term in self._terms}

    def polynomial_count(self) -> int:
        """Return the number of functions in the finite terms."""
        return sum(_polynomial_count(term, self._coincidences.width) for term in self.finite_terms)

    def dimension(self) -> float:
        """Return the number of independent functions that the kernel can fit, at most."""
        return math.inf if self.infinite_terms else self.polynomial_count()

    def matrix(self, chosen: Integers) -> FeatureMatrix:
        """Return the features of the chosen rows."""
        log_radials = np.column_stack([self._log_radials[term][chosen] for term in self._terms])
        for column in log_radials.T:  # a term's scale is free, and none may be faint in all rows
            column -= self._log_unit(column)
        log_largest = np.nan_to_num(log_radials.max(axis=1), neginf=0)  # in each row
        with np.errstate(under="ignore"):
            radials = np.exp(log_radials - log_largest[:, None])
            parts = [
                radial[:, None] * self._angular(term, chosen)
                for radial, term in zip(radials.T, self._terms, strict=True)
            ]
            values = np.hstack(parts)
            lengths = np.linalg.norm(values, axis=1)
        lengths[lengths == 0] = 1
        values /= lengths[:, None]
        widths = np.array([part.shape[1] for part in parts])
        return FeatureMatrix(values, log_largest + np.log(lengths), widths)

    def _log_unit(self, log_radials: Floats) -> float:
        """Return the largest or the median of one term's log ρ, over the rows where ρ is not 0."""
        finite = log_radials[log_radials > -np.inf]
        if not len(finite):
            return 0.0
        return float(finite.max() if self._coincidences.by_largest else np.median(finite))

    def _log_radial(self, term: Term) -> Floats:
        """Return for each row the logarithm of the factor that goes with `_angular`."""
        logs = space.log_radial(term.radial or space.norm_to(0), self._points)
        is_polynomial = 0 < term.degree < math.inf
        if is_polynomial:  # `_angular` divides by the balanced row's norm, and not by ‖x‖
            stretch = (self._coincidences.norms + self.is_zero) / (self._points.norm + self.is_zero)
            logs += term.degree * np.log(stretch)
        if is_polynomial or term.parity == space.ODD:
            logs[self.is_zero] = -np.inf
        return logs

    def _angular(self, term: Term, chosen: Integers) -> Floats:
        """Return a term's features of the chosen rows' directions."""
        if term.degree < math.inf:
            return self._random_polynomials(term, chosen)
        return self._line_indicators(term, chosen)

    def _random_polynomials(self, term: Term, chosen: Integers) -> Floats:
        """Return enough products of random linear forms to span the polynomials of the degree."""
        width = self._coincidences.width
        needed = min(_polynomial_count(term, width), len(chosen))
        count = needed + min(needed - 1, needed // _NEEDED_PER_SPARE + _FIXED_SPARES)
        random = np.random.default_rng(int(term.degree))
        values = np.ones((len(chosen), count))
        for _ in range(int(term.degree)):
            axes = random.standard_normal((width, count))
            values *= self._coincidences.projections(axes, chosen)
        return values / math.sqrt(count)

    def _line_indicators(self, term: Term, chosen: Integers) -> Floats:
        """Return a feature for each line, or if ρ is any function, for each length on each line."""
        lines = self.lines[chosen]
        classes = lines
        if term.radial is None:
            classes = lines * len(chosen) + self._coincidences.equally_long(chosen)
        indicators = classes[:, None] == np.unique(classes)
        signs = self._coincidences.signs(chosen, lines)
        return np.asarray(indicators * signs[:, None] ** term.parity)
