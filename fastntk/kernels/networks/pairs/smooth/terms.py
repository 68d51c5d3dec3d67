"""What the smooth steps read of each row in each layer, which are its `step.Terms`.

A layer of moderate variances has a mean and a Hermite series. Any other has nothing, or else the
one excess that `near_step` needs. Rows differ in how many terms they need, so the table is ragged.
"""

from typing import Any, NamedTuple, cast

import numpy as np

from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.simd import like, load, store
from fastntk._runtime.types import Floats, Integers
from fastntk.gram.tile import LANES, filled
from fastntk.kernels.networks.activations import mixture
from fastntk.kernels.networks.activations.mixture import Mixture
from fastntk.kernels.networks.activations.smooth import Tabled
from fastntk.kernels.networks.pairs.smooth import hermite
from fastntk.kernels.networks.pairs.smooth.plan import SmoothPlan

_BATCH = 1 << 15  # terms that are computed together, and stay in the cache


class TermTable(NamedTuple):
    terms: Any  # real or complex
    starts: Integers  # [layer, row]: where its terms begin among them
    counts: Integers  # [layer, row]: how many it has


@jit
def _excesses(mix: Mixture, variances: Floats) -> Floats:
    """Return E[φ²] less ReLU's, for ramps or gates at a multiple of LANES of variances."""
    excesses = np.empty(len(variances))
    for j in range(0, len(variances), LANES):
        q = load(variances, j, LANES)
        excess, _ = mixture.excesses(mix, q, q, q, like(q, 0.0))
        store(excesses, j, excess)
    return excesses


def term_counts(
    plan: SmoothPlan, variances: Floats, most: tuple[int, ...], is_delicate: bool
) -> Integers:
    """Return the numbers of terms. A distance between two rows needs all that the wider one has."""
    counts = np.zeros(variances.shape, np.int64)
    for k, count in enumerate(most):
        if not count:
            counts[k] = is_delicate and plan.activation.linear != 0
        elif is_delicate:
            counts[k] = 1 + count
        else:
            of_rows = hermite.counts(cast(Tabled, plan.activation), variances[k], count)
            counts[k] = of_rows + (of_rows > 0)
    return counts


def term_table(
    plan: SmoothPlan, variances: Any, most: tuple[int, ...], is_delicate: bool
) -> TermTable:
    """Return the terms at some variances [layer, row], given each layer's `hermite.count`."""
    entering = variances[:-1]
    counts = term_counts(plan, entering.real, most, is_delicate)
    starts = np.zeros_like(counts)
    terms = np.empty(counts.sum(), variances.dtype)

    batches = []
    stop = 0
    for count in np.unique(counts[counts > 0]).tolist():
        has_count = counts == count
        chosen = entering[has_count]
        starts[has_count] = stop + count * np.arange(len(chosen))
        block = terms[stop : stop + count * len(chosen)].reshape(-1, count)
        stop += block.size
        spans = threads.spans(0, len(chosen), _BATCH // count)
        batches += [(chosen[span], block[span]) for span in spans]

    def write(batch: tuple[Any, Any]) -> None:
        q, block = batch
        count = block.shape[1]
        if count == 1:
            block[:, 0] = _excesses(plan.mixture, filled(q))[: len(q)]
        else:
            block[:] = hermite.coefficients(cast(Tabled, plan.activation), q, count - 1)

    threads.for_each(write, batches, threaded=len(terms) > _BATCH)
    return TermTable(terms, starts, counts)
