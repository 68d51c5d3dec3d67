"""The orders and the degrees at which a kernel is checked: where it is most likely to go wrong.

Where a draw is held back, it is for the sake of the reference's time. That grows with a kernel's
`passes`, which is how many times its series is gone over, as once for each layer.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._arguments import limits
from fastntk.campaign.chance import Random
from fastntk.coefficients import fitting
from fastntk.kernels.base import Kernel
from fastntk.reference.functions import model_of

_DENSE = 191  # every order up to here is checked, which is past the usual seam
_DEAR_PASSES = 1000  # with more, and no tail, fewer orders than that are checked
_FIRST_FAR_OCTAVE = 9  # far orders start at 2^9
_LAST_FAR_OCTAVE = 48  # its panels end below the largest order
_TABLE_WORK = 1e5  # orders times passes that a table without a tail may take, past the dense ones
_SERIES_WORK = 2e6  # orders times passes that composition does in about a second
_LONGEST_SERIES = 5e4  # orders
_LAST_DEGREE = 100  # in a shallow kernel
_CANCELLED_DIGITS = 120  # what the reference's quadrature can afford to lose in a shallow kernel
_LEAST_CUBE_DIM = 30  # the cube's dim may be drawn this high, however deep the kernel is


class Degrees(NamedTuple):
    """The eigenvalues to check: those of the degrees up to `last`, in one dimension."""

    dim: int
    last: int | None  # None if there are none to check


def last_dense_order(draws: Random, kernel: Kernel) -> int:
    """Draw the order up to which every coefficient is checked."""
    expansion = kernel._expansion
    if expansion.has_tail or expansion.source.passes <= _DEAR_PASSES:
        return _DENSE
    return int(draws.weighted((6, 63), (1, 127)))


def pair_of_orders(draws: Random, kernel: Kernel) -> list[int]:
    """Draw two neighbouring orders: across the seam or a panel's edge, in a bump, or anywhere.

    A kernel without a tail has only its table to offer, and gets none if that is too short or dear.
    """
    source = kernel._expansion.source
    panel = draws.randrange(fitting.PER_OCTAVE)  # within its octave
    if not kernel._expansion.has_tail:
        last = min(source.last, _TABLE_WORK / source.passes + _DENSE)
        order = int(draws.log_uniform(_DENSE, last))
        return [order - 1, order] if order > 1.1 * _DENSE else []
    first_far = 2**_FIRST_FAR_OCTAVE
    octave = draws.randrange(_FIRST_FAR_OCTAVE, _LAST_FAR_OCTAVE + 1)
    panel_edge = int(2**octave * (1 + panel / fitting.PER_OCTAVE))
    log_bumps = [
        x for x in source.breakpoints() if math.log(first_far) < x < math.log(limits.ORDER)
    ]
    in_a_bump = int(math.exp(draws.choice(log_bumps or [0])))
    anywhere = int(draws.log_uniform(first_far, limits.ORDER))
    order = draws.weighted(
        (2 if source.seam > _DENSE else 0, source.seam),
        (1, panel_edge),
        (4 if log_bumps else 0, in_a_bump),
        (1, anywhere),
    )
    affordable = model_of(kernel).affordable()
    if order > affordable:
        order = int(min(source.seam, affordable))
    return [order - 1, order]


def orders_by_series(draws: Random, kernel: Kernel) -> list[int]:
    """Draw, for half of the kernels, one order at which composition alone is checked."""
    source = kernel._expansion.source
    last = min(
        _LONGEST_SERIES,
        _SERIES_WORK / source.passes,
        source.last_by_series,
        model_of(kernel).affordable(),
    )
    if draws.happens(0.5) and last > _DENSE and kernel._expansion.has_tail:
        return [int(draws.log_uniform(_DENSE, last))]
    return []


def on_a_sphere(draws: Random, kernel: Kernel) -> Degrees:
    dim = draws.weighted((1, 2), (1, 3), (4, int(draws.log_uniform(4, limits.DIM))))
    return Degrees(dim, _last_degree(draws, kernel, dim, "sphere"))


def on_a_cube(draws: Random, kernel: Kernel) -> Degrees:
    affordable = max(limits.CUBE_DIM / kernel._expansion.source.passes, _LEAST_CUBE_DIM)
    dim = int(draws.log_uniform(2, min(affordable, limits.CUBE_DIM)))
    return Degrees(dim, _last_degree(draws, kernel, dim, "cube"))


def _last_degree(draws: Random, kernel: Kernel, dim: int, domain: str) -> int | None:
    """Draw a degree, and stop short of the first eigenvalue that is too small for the reference.

    The reference gets an eigenvalue from terms the size of the largest, so it loses their ratio.
    """
    effort = math.sqrt(kernel._expansion.source.passes) / 3
    effort = min(max(effort, 1), 6)  # by which a deep kernel's degrees and digits are cut
    degree = int(draws.log_uniform(3, _LAST_DEGREE / effort))
    if domain == "cube":
        degree = min(degree, dim)
    try:
        logs = kernel.eigenvalues(dim, degree, log=True, domain=domain)
    except ValueError:  # the kernel has no spectrum there
        return None
    affordable_loss = _CANCELLED_DIGITS / effort * math.log(10)
    is_too_small = (logs.max() - logs > affordable_loss) & np.isfinite(logs)
    if not is_too_small.any():
        return degree
    first_too_small = int(is_too_small.argmax())
    return first_too_small - 1 if first_too_small else None
