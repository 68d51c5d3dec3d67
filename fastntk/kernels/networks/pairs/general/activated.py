"""What one layer's activation makes of each row by itself."""

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.cached import memoised
from fastntk._runtime.types import Floats, Integers
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.pairs.general import brackets, closed_forms
from fastntk.kernels.networks.pairs.general.columns import SUMMARY

_BATCH = 128  # rows in one compiled call, which takes under a millisecond


class Activated:
    """The `summaries` of rows that have some σ. Without closed forms, also their brackets."""

    def __init__(self, activation: Nonlinearity, roots: Floats) -> None:
        self.activation = activation
        self.closed_forms = closed_forms.of(activation)
        if self.closed_forms is not None:
            self.summaries = self.closed_forms.summaries(roots)
            return

        distinct, self.copies = np.unique(roots, return_inverse=True)
        self.brackets, self._bracket_of_distinct = brackets.holding(activation.shape, distinct)
        self.bracket_indices = self._bracket_of_distinct[self.copies]
        self._of_distinct = np.empty((len(distinct), SUMMARY))

        def summarise(batch: tuple[brackets.Bracket, slice]) -> None:
            bracket, span = batch
            self._of_distinct[span] = bracket.summaries(distinct[span])

        threads.for_each(summarise, self._batches(self._bracket_of_distinct))
        self.summaries = self._of_distinct[self.copies]

    def _batches(self, bracket_indices: Integers) -> list[tuple[brackets.Bracket, slice]]:
        """Cut some ascending bracket indices into short spans that have one bracket each."""
        starts = bracket_indices.searchsorted(np.arange(len(self.brackets) + 1)).tolist()
        return [
            (bracket, span)
            for index, bracket in enumerate(self.brackets)
            for span in threads.spans(starts[index], starts[index + 1], _BATCH)
        ]

    @property
    def distinct_count(self) -> int:
        return len(self._of_distinct)

    def terms_of(self, distinct: Integers, count: int) -> Floats:
        """Return so many of Mehler's terms, for the distinct σ at these ascending indices."""
        summaries = self._of_distinct[distinct]
        terms = np.empty((len(distinct), count))

        def write(batch: tuple[brackets.Bracket, slice]) -> None:
            bracket, span = batch
            bracket.write_terms(summaries[span], terms[span])

        threads.for_each(write, self._batches(self._bracket_of_distinct[distinct]))
        return terms

    @memoised
    def all_terms(self, count: int) -> Floats:
        """Return and keep those of every distinct σ. Row i has the `copies[i]`th."""
        return self.terms_of(np.arange(self.distinct_count), count)
