"""The picture of a comparison: the ratio that decides it, between the bounds that it reaches.

A ratio of coefficients or of eigenvalues has a curve for each parity. Its axis is logarithmic from
n = 1 on, and has a place for 0. A ratio of densities is one curve, against their variable t. A
*place* is an n or a t, and everything is kept as a logarithm until it is drawn.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk import rkhs
from fastntk._numerics import multiprecision
from fastntk._runtime.types import Floats
from fastntk.plots import common
from fastntk.rkhs import ratios
from fastntk.rkhs.search import Ratio, log_of

_LOG_LEAST_END = math.log(1e8)  # a sequence is drawn at least this far
_PAST_A_PEAK = 1.5  # and on to this multiple of the logarithm of each peak's place
_LEAST_WINDOW = 25  # in the logarithm, that is shown on each side of a lone bound


class _Curve(NamedTuple):
    log_x: Floats
    log_y: Floats


class _Level(NamedTuple):
    """A bound of the ratio a/b, which is drawn as a dotted line with a dot where it is reached."""

    name: str
    colour: str
    log: float
    log_place: float  # inf if only the limit reaches it


def ratio(comparison: rkhs.Comparison, ax: Any = None) -> Any:
    """Draw the ratio a/b that decides a comparison, with its bounds, and return the Axes.

    Examples
    --------
    >>> fastntk.plots.ratio(fastntk.compare(fastntk.NTK(2), fastntk.Laplace())).get_ylabel()
    'a / b'
    """
    if not isinstance(comparison, rkhs.Comparison):
        raise TypeError(f"comparison must be a result of fastntk.compare, not {comparison!r}")
    ax = common.checked_axes(ax)
    deciding = ratios.deciding(comparison.a, comparison.b, comparison.dim, comparison.domain)
    a_in_b, b_in_a = comparison.bounds
    log_peaks = [bound.log_place for bound in (a_in_b, b_in_a) if math.isfinite(bound.log_place)]
    upper = _Level("a_in_b", "C3", a_in_b.log, a_in_b.log_place)
    lower = _Level("1/b_in_a", "C2", -b_in_a.log, b_in_a.log_place)
    levels = [level for level in (upper, lower) if math.isfinite(level.log)]

    curves = [_sampled(deciding, parity, log_peaks) for parity in range(len(deciding.limits))]
    if len(levels) == 1:
        curves = [_near(levels[0], curve) for curve in curves]
    log_places = np.concatenate([curve.log_x for curve in curves])
    to_x = common.log_axis(ax, "x", log_places, has_zero=deciding.whole)
    log_heights = np.concatenate([curve.log_y for curve in curves])
    to_y = common.log_axis(ax, "y", np.append(log_heights, [level.log for level in levels]))

    for parity, curve in enumerate(curves):
        ax.plot(
            to_x(curve.log_x),
            to_y(curve.log_y),
            common.DASHES[parity],
            label=common.PARITIES[parity] if deciding.whole else "densities",
            color="C0",
            marker=common.marker_for(curve.log_y),
        )
    for level in levels:
        label = f"{level.name} = {multiprecision.text(level.log, 6)}"
        ax.axhline(to_y(level.log), linestyle=":", color=level.colour, label=label)
        if level.log_place < math.inf:
            ax.plot(to_x(level.log_place), to_y(level.log), "o", color=level.colour)
    ax.set(xlabel=comparison.variable if deciding.whole else "t", ylabel="a / b")
    ax.set_title(f"a = {comparison.a}\nb = {comparison.b}", fontsize="medium")
    ax.legend(fontsize="small")
    return ax


def _log_range(deciding: Ratio, log_peaks: list[float]) -> tuple[float, float]:
    """Return the first and the last place at which the smooth part of a ratio is sampled."""
    if deciding.whole:
        end_of_head = math.log(max(len(deciding.head), 1))
        return end_of_head, max([_LOG_LEAST_END, *(_PAST_A_PEAK * peak for peak in log_peaks)])
    centre = log_peaks[0] if log_peaks else 0.0
    return centre - deciding.width / 2, centre + 2 * deciding.width


def _sampled(deciding: Ratio, parity: int, log_peaks: list[float]) -> _Curve:
    """Return one curve: all its head, and then samples that miss no feature and no peak."""
    start, end = _log_range(deciding, log_peaks)
    evenly = np.linspace(start, end, common.SAMPLES // 2)
    at_features = deciding.grid[(deciding.grid > start) & (deciding.grid < end)]
    at_peaks = [peak for peak in log_peaks if peak > start]
    log_places = deciding.snap(np.concatenate([evenly, at_features, at_peaks]), parity)
    log_ratios = deciding.curve(log_places, parity)
    in_head = np.arange(parity, len(deciding.head), 2)  # densities have no head
    log_places = np.append(log_of(in_head.astype(np.float64)), log_places)
    log_ratios = np.append(deciding.head[in_head], log_ratios)
    return _Curve(log_places, log_ratios)


def _near(level: _Level, curve: _Curve) -> _Curve:
    """Hide what lies far from a lone bound. On its open side a ratio may run off very fast."""
    window = max(_LEAST_WINDOW, 2 * abs(level.log))
    is_near = abs(curve.log_y - level.log) < window
    return _Curve(curve.log_x, np.where(is_near, curve.log_y, np.nan))
