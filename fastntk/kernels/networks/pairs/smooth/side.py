"""Rows in a smooth network, each by itself: their variances in every layer, and K(x, x).

Near an unstable fixed point, the layers magnify an error in a row's variance. A tiny imaginary
noise measures by how much, and where float64 is too short the variances come from mpmath.
"""

from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.tiny import COMPLEX_STEP, NOT_ZERO
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.simd import like, load, store
from fastntk._runtime.types import Floats
from fastntk.gram.tile import LANES, filled
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.layers.variances import check_rows, exact_orbit
from fastntk.kernels.networks.pairs.driver import Lengths
from fastntk.kernels.networks.pairs.smooth import step
from fastntk.kernels.networks.pairs.smooth.plan import SmoothPlan
from fastntk.kernels.networks.pairs.smooth.step import Doubts

TRUSTED = 3e-13  # the most that the estimate of an entry's relative error may be
_TRUSTED_VARIANCE = TRUSTED / 4  # and that of a variance's, as an entry has two
_LINEAR_CHANGE = 1e-8  # of a variance; up to this, the square of the change is below a rounding
_WORK = 1 << 22  # closed forms in one compiled call
_MOST_ROWS = 1024  # in one compiled call, so that all threads get some

_TANGENT, _COVARIANCE_DOUBT, _TANGENT_DOUBT = range(3)  # the rows of `_walk_diagonal`'s results


@jit
def _walk_variances(mix: Mixture, layers: Any, variances: Any) -> None:
    """From the first row of variances, write the row of each later layer."""
    width = variances.shape[1]
    for j in range(0, width, LANES):
        q = load(variances, j, LANES)
        for k in range(1, len(layers)):
            q = step.next_variance(mix, layers[k], q)
            store(variances, k * width + j, q)


@jit
def _walk_diagonal(mix: Mixture, layers: Any, variances: Floats, results: Floats) -> None:
    """Turn N₀(x, x), in the results, into the last N(x, x), and write its doubts."""
    width = variances.shape[1]
    for j in range(0, width, LANES):
        tangent = load(results, _TANGENT * width + j, LANES)
        doubts = Doubts(like(tangent, 0.0), like(tangent, 0.0))
        for k in range(1, len(layers)):
            q = load(variances, (k - 1) * width + j, LANES)
            tangent, doubts = step.advance_diagonal(mix, layers[k], q, tangent, doubts)
        store(results, _TANGENT * width + j, tangent)
        store(results, _COVARIANCE_DOUBT * width + j, doubts.covariance)
        store(results, _TANGENT_DOUBT * width + j, doubts.tangent)


class SmoothSide:
    """The rows of X or of Y. Each distinct length goes through the layers once."""

    variances: Floats  # [layer, row]
    diagonal: Floats
    doubts: Floats  # of the entry that `step` would give between a row and a nearly equal one

    def __init__(self, plan: SmoothPlan, lengths: Lengths) -> None:
        self.plan = plan
        self.lengths = lengths
        self.term_table: dict[Any, Any] = {}  # the last one that a walk made, under its key
        noisy = self.variances_in(plan.noisy_layers)
        check_rows(lengths.name, (noisy.real <= limits.SMOOTH_VARIANCE).all(axis=0))
        self.variances = noisy.real.copy()
        self._mend_variances((abs(noisy.imag) / (noisy.real + NOT_ZERO)).max(axis=0) / COMPLEX_STEP)

        results = self._diagonal_results()
        if plan.network.is_ntk:
            self.diagonal = results[_TANGENT]
            self.doubts = results[_TANGENT_DOUBT]
        else:
            self.diagonal = self.variances[-1]
            self.doubts = results[_COVARIANCE_DOUBT]

    def is_within(self, relative_error: float) -> bool:
        """Say whether no row's doubt is a larger part of its K(x, x) than this."""
        return bool((self.doubts <= relative_error * self.diagonal).all())

    def _spans(self, count: int) -> list[slice]:
        work_of_row = len(self.plan.layers) * self.plan.closed_forms
        return threads.spans(0, count, min(_WORK // work_of_row + LANES, _MOST_ROWS))

    def variances_in(self, layers: Any) -> Any:
        """Return the variances [layer, row] in complex layers, which are noisy or varied."""
        distinct, copies = np.unique(self.lengths.high, return_inverse=True)
        variances = np.zeros((len(layers), len(distinct)), complex)
        first = layers[0]
        with np.errstate(all="ignore"):
            variances[0] = distinct**2 * first["weight_var"] + first["bias_var"]
            variances[0] *= 1 + first["noise"]

        def walk(span: slice) -> None:
            part = filled(variances[:, span])
            _walk_variances(self.plan.mixture, layers, part)
            variances[:, span] = part[:, : span.stop - span.start]

        threads.for_each(walk, self._spans(len(distinct)))
        return variances[:, copies]

    def _mend_variances(self, relative_errors: Floats) -> None:
        """Recompute the variances that float64 has lost.

        One row's exact orbit also serves, by its derivative, all rows of nearly the same length.
        """
        _, high, low = self.lengths
        todo = np.flatnonzero(relative_errors > _TRUSTED_VARIANCE)
        while len(todo):
            centre = todo[0]
            orbit = exact_orbit(self.plan.network, high[centre], low[centre])
            offsets = ((high[todo] - high[centre]) + (low[todo] - low[centre])) / high[centre]
            magnification = (abs(orbit.slopes) / (orbit.variances + NOT_ZERO)).max()
            is_near = abs(offsets) * magnification < _LINEAR_CHANGE
            changes = np.outer(orbit.slopes, offsets[is_near])
            self.variances[:, todo[is_near]] = orbit.variances[:, None] + changes
            todo = todo[~is_near]

    def _diagonal_results(self) -> Floats:
        """Return what `_walk_diagonal` writes, with a column for each row."""
        network = self.plan.network
        both_parts = self.lengths.high + 1j * self.lengths.low
        _, distinct_rows, copies = np.unique(both_parts, return_index=True, return_inverse=True)
        variances = self.variances[:, distinct_rows]
        results = np.zeros((3, len(distinct_rows)))
        with np.errstate(all="ignore"):
            squares = self.lengths.high[distinct_rows] ** 2
            results[_TANGENT] = network.input_tangent(squares, network.beta**2)

        def walk(span: slice) -> None:
            part = filled(results[:, span])
            _walk_diagonal(self.plan.mixture, self.plan.layers, filled(variances[:, span]), part)
            results[:, span] = part[:, : span.stop - span.start]

        threads.for_each(walk, self._spans(len(distinct_rows)))
        return results[:, copies]
