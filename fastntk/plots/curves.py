"""Pictures, on your own Axes or on new ones. They need the `plot` extra.

Even orders are a solid line and odd orders a dashed one. Long ranges are sampled geometrically.
"""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastntk import paper, rkhs
from fastntk._arguments import checks, limits
from fastntk._numerics.multiprecision import text
from fastntk._runtime import extras
from fastntk._runtime.types import Floats
from fastntk.coefficients.laws import Power
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.kernels.exp_power import Laplace
from fastntk.kernels.networks import NTK
from fastntk.learning import curve, data, training
from fastntk.rkhs import ratios
from fastntk.rkhs.search import log_of

__all__ = [
    "coefficients",
    "data_curve",
    "figure1",
    "learning_curve",
    "ratio",
    "spectrum",
    "training_curve",
    "values",
]

_SAMPLES = 240
_RESOLVED = 1e-10  # of its start, down to which a training curve is drawn
_LABEL_WIDTH = 64  # characters
_DASHES = ("-", "--")
_OUTRUN = 40 * math.log(10)
_PLAIN = 250 * math.log(10)  # the largest logarithm that matplotlib's own log axes take safely


def _axes(ax: Any) -> Any:
    if ax is None:
        return extras.require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]
    if not isinstance(ax, extras.require("matplotlib.axes", "plot").Axes):
        raise TypeError(f"ax must be a matplotlib Axes, not {checks.shown(ax)}")
    return ax


def _kernels(kernels: Kernel | Iterable[Kernel]) -> list[Kernel]:
    several = isinstance(kernels, Iterable) and not isinstance(kernels, str)
    listed: list[object] = list(kernels) if several else []  # type: ignore[arg-type]
    return [check_kernel("kernels", kernel) for kernel in listed or [kernels]]


def _orders(start: int, order: int) -> Floats:
    """Return some orders of both parities; a log axis has no place for 0."""
    picks = np.round(np.geomspace(max(start, 1), max(order, 1), _SAMPLES))
    orders = np.unique([picks, picks + 1])
    return orders[orders <= order]


def _two_curves(ax: Any, places: Floats, x: Floats, y: Floats, label: str) -> Any:
    """Draw the even and the odd places apart, and return their colour."""
    colour = None
    for parity, dashes in enumerate(_DASHES):
        chosen = (places % 2 == parity) & np.isfinite(y)
        style = {"marker": "o" if chosen.sum() == 1 else None, "markersize": 3, "color": colour}
        (line,) = ax.plot(x[chosen], y[chosen], dashes, label=None if parity else label, **style)
        colour = line.get_color()
    return colour


def _wrapped(label: str) -> str:
    """Break a long name of a kernel after its commas and slashes."""
    return "\n".join(re.findall(rf".{{1,{_LABEL_WIDTH}}}(?:[,/ ]|$)|.+?(?:[,/ ]|$)", label))


def _legend(ax: Any, limit: str = "", **layout: Any) -> None:
    """Name the curves and the kinds of line; `limit` says what the dotted ones are."""
    line = extras.require("matplotlib.lines", "plot").Line2D
    kinds = zip((*_DASHES, ":"), ("even", "odd", limit), strict=True)
    keys = [
        line([], [], linestyle=dashes, color="0.4", label=name) for dashes, name in kinds if name
    ]
    handles = ax.get_legend_handles_labels()[0] + keys
    labels = [_wrapped(handle.get_label()) for handle in handles]
    ax.legend(handles, labels, fontsize="small", **layout)


def _log_axis(ax: Any, name: str, logs: Floats) -> Any:
    """Make the axis logarithmic, and return the map from natural logarithms to its coordinates."""
    if abs(logs[np.isfinite(logs)]).max(initial=0) < _PLAIN:
        ax.set(**{f"{name}scale": "log"})
        return lambda values: np.exp(np.where(np.isfinite(values), values, np.nan))
    getattr(ax, f"{name}axis").set_major_formatter(lambda power, _: f"$10^{{{power:.6g}}}$")
    return lambda values: values / math.log(10)


def coefficients(
    kernels: Kernel | Iterable[Kernel], order: int, ax: Any = None, start: int = 0
) -> Any:
    """Draw a_n from n = `start` to `order` on log axes, with the asymptotes. Return the Axes.

    Examples
    --------
    >>> fastntk.plots.coefficients([fastntk.NTK(2), fastntk.Laplace()], 10**12).get_xscale()
    'log'
    """
    kernels, order = _kernels(kernels), checks.whole("order", order, 0, limits.ORDER)
    n, ax = _orders(checks.whole("start", start, 0, order), order), _axes(ax)
    logs = [kernel.coefficient(n, log=True) for kernel in kernels]
    # A kernel that falls far faster than the slowest would flatten all the others.
    ends = [values[-2:].max(initial=-np.inf) for values in logs]
    floor = min((end for end in ends if end > max(ends) - _OUTRUN), default=-np.inf) - _OUTRUN
    logs = [np.where(values > floor, values, -np.inf) for values in logs]
    place = _log_axis(ax, "y", np.concatenate(logs))
    for kernel, values in zip(kernels, logs, strict=True):
        colour = _two_curves(ax, n, n, place(values), str(kernel))
        for law in kernel._expansion.laws:
            if isinstance(law, Power):
                asymptote = law.log_values(n)
                shown = place(np.where(asymptote > floor, asymptote, -np.inf))
                ax.plot(n, shown, ":", color=colour, linewidth=1)
    if not any(np.isfinite(values).any() for values in logs):
        ax.set(xlim=(1, 10), ylim=(0.1, 1))  # nothing positive to scale the axes by
    ax.set(xscale="log", xlabel="order $n$", ylabel="$a_n$")
    _legend(ax, "asymptote")
    return ax


def figure1(beta: float = 1, order: int = 100, ax: Any = None) -> Any:
    """Draw the paper's Figure 1 for one β: a_n·n^1.5 against n, with the limits. Return the Axes.

    Examples
    --------
    >>> fastntk.plots.figure1(beta=0).get_title()
    'β = 0'
    """
    kernels = {f"$N_{depth}$": NTK(depth, beta) for depth in paper.DEPTHS} | {"Laplace": Laplace()}
    n, ax = _orders(1, checks.whole("order", order, 1, limits.ORDER)), _axes(ax)
    for name, kernel in kernels.items():
        law = kernel.asymptotics()
        colour = _two_curves(ax, n, n, kernel.coefficient(n) * n**-law.exponent, name)
        for limit in {law.even, law.odd}:
            ax.axhline(limit, linestyle=":", color=colour, linewidth=1)
    ax.set(xscale="log" if order > 200 else "linear", title=f"β = {float(beta):g}")
    ax.set(xlabel="order $n$", ylabel=r"$a_n\,n^{3/2}$")
    ax.set_ylim(top=1.15 * ax.get_ylim()[1])  # room for the legend
    _legend(ax, "limit", loc="upper right", ncols=4)
    return ax


def values(kernels: Kernel | Iterable[Kernel], ax: Any = None) -> Any:
    """Draw K(cos θ) against the angle θ, and return the Axes.

    Examples
    --------
    >>> len(fastntk.plots.values([fastntk.NTK(3).normalized(), fastntk.Laplace()]).lines)
    2
    """
    angles = np.pi * np.sin(np.linspace(0, np.pi / 2, 2 * _SAMPLES)) ** 2  # closest at the cusps
    curves, ax = [(str(kernel), kernel(np.cos(angles))) for kernel in _kernels(kernels)], _axes(ax)
    for name, heights in curves:
        ax.plot(angles, heights, label=name)
    ax.set_xticks([0, np.pi / 2, np.pi], ["0", "π/2", "π"])
    ax.set(xlim=(0, np.pi), xlabel=r"angle $\theta$", ylabel=r"$K(\cos\theta)$")
    ax.legend(fontsize="small")
    return ax


def spectrum(kernels: Kernel | Iterable[Kernel], dim: int, degree: int, ax: Any = None) -> Any:
    """Draw λ_ℓ on log axes, also below float64's range, and return the Axes.

    Examples
    --------
    >>> fastntk.plots.spectrum(fastntk.NTK(3), dim=784, degree=1000).get_title()
    'dim = 784'
    """
    logs = {str(kernel): kernel.eigenvalues(dim, degree, log=True) for kernel in _kernels(kernels)}
    return draw_spectra(_axes(ax), logs, dim)


def draw_spectra(ax: Any, logs: dict[str, Floats], dim: int) -> Any:
    place = _log_axis(ax, "y", np.concatenate(list(logs.values())))
    for name, values in logs.items():
        degrees = np.append(0, _orders(1, len(values) - 1))
        _two_curves(ax, degrees, degrees, place(values[degrees.astype(np.int64)]), name)
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)  # which has a place for degree 0
    ax.set(xlim=(0, None), xlabel=r"degree $\ell$", ylabel=r"$\lambda_\ell$", title=f"dim = {dim}")
    _legend(ax)
    return ax


def learning_curve(
    kernels: Kernel | Iterable[Kernel],
    dim: int,
    samples: Any,
    target: curve.Target,
    ridge: float = 0,
    noise: float = 0,
    ax: Any = None,
    *,
    check: bool = True,
) -> Any:
    """Draw the errors of `fastntk.learning_curve` on log axes, and return the Axes.

    A single number of `samples` stands for the sizes from 1 up to it at which the theory holds.

    Examples
    --------
    >>> fastntk.plots.learning_curve(fastntk.NTK(3), 8, 1e6, {1: 1, 2: 0.5}).get_ylabel()
    'test error'
    """
    given = curve.check_samples(samples)
    sizes = np.unique(given) if given.ndim else curve.sizes_up_to(given)
    kernels = _kernels(kernels)
    if check and not given.ndim:
        sizes = curve.trusted_sizes(kernels, dim, sizes, target, ridge, noise)
    curves = {
        str(kernel): curve.learning_curve(kernel, dim, sizes, target, ridge, noise, check=check)
        for kernel in kernels
    }
    return draw_curves(_axes(ax), curves, dim)


def training_curve(
    kernels: Kernel | Iterable[Kernel],
    dim: int,
    samples: float,
    times: Any,
    target: curve.Target,
    ridge: float = 0,
    noise: float = 0,
    ax: Any = None,
    *,
    learning_rate: float | None = None,
    check: bool = True,
) -> Any:
    """Draw the test and train errors of `fastntk.training_curve` on log axes; return the Axes.

    A single number of `times` stands for the times up to it.

    Examples
    --------
    >>> fastntk.plots.training_curve(fastntk.NTK(3), 8, 1000, 1e5, {1: 1, 2: 0.5}).get_xlabel()
    'time'
    """
    given, are_steps = checks.numeric("times", times), learning_rate is not None
    times = np.unique(given) if given.ndim else training.times_up_to(given, are_steps)
    task = dim, samples, times, target, ridge, noise
    curves = {
        str(kernel): training.training_curve(
            kernel, *task, learning_rate=learning_rate, check=check
        )
        for kernel in _kernels(kernels)
    }
    return draw_training(_axes(ax), curves, "steps" if are_steps else "time")


def draw_training(ax: Any, curves: dict[str, training.TrainingCurve], variable: str) -> Any:
    for name, found in curves.items():
        (line,) = ax.plot(found.times, found.error, label=name)
        seen = np.where(
            found.train_error > _RESOLVED * found.train_error.max(), found.train_error, np.nan
        )
        ax.plot(found.times, seen, "--", color=line.get_color())
    ax.plot([], [], "--", color="grey", label="train error")
    ax.set(xscale="log", xlabel=variable, ylabel="test error")
    if errors := [x for found in curves.values() for x in found.error.tolist() if x > 0]:
        ax.set(yscale="log", ylim=(max(min(errors), _RESOLVED * max(errors)) / 30, 2 * max(errors)))
    ax.legend(fontsize="small")
    return ax


def data_curve(
    kernels: Kernel | Iterable[Kernel],
    X: Any,
    y: Any,
    samples: Any,
    ridge: float = 0,
    ax: Any = None,
    *,
    seed: int = 0,
) -> Any:
    """Draw `fastntk.data_curve` with error bars, hollow where it is extrapolated; return the Axes.

    A single number of `samples` stands for it and its halves, down to about 4.

    Examples
    --------
    >>> X = numpy.linspace(0, 6, 50)[:, None]
    >>> fastntk.plots.data_curve(fastntk.Laplace(), X, numpy.sin(X), 100).get_xlabel()
    'training points'
    """
    given = curve.check_samples(samples)
    halves = 2.0 ** -np.arange(max(math.log2(given.max(initial=1)) - 1.5, 1))
    sizes = np.unique(given if given.ndim else np.round(given * halves))
    curves = {str(k): data.data_curve(k, X, y, sizes, ridge, seed=seed) for k in _kernels(kernels)}
    ax = _axes(ax)
    for name, found in curves.items():
        colour = ax.errorbar(sizes, found.error, found.stderr, fmt="o-", label=name)[0].get_color()
        past = found.extrapolated
        ax.plot(sizes[past], found.error[past], "o", color=colour, mfc="white", zorder=3)
    is_positive = any(found.error.any() for found in curves.values())
    ax.set(xscale="log", yscale="log" if is_positive else "linear")
    ax.set(xlabel="training points", ylabel="leave-one-out error")
    ax.legend(fontsize="small")
    return ax


def draw_curves(ax: Any, curves: dict[str, curve.LearningCurve], dim: int) -> Any:
    logs = [log_of(found.error) for found in curves.values()]
    place = _log_axis(ax, "y", np.concatenate(logs))
    for (name, found), values in zip(curves.items(), logs, strict=True):
        (line,) = ax.plot(
            found.samples, place(values), "o" if len(values) == 1 else "-", label=name
        )
        if found.rank:  # the peak may fall between two sizes
            ax.axvline(
                found.rank, linestyle=":", color=line.get_color(), label=f"its rank, {found.rank:,}"
            )
    if not any(np.isfinite(values).any() for values in logs):
        ax.set(xlim=(1, 10), ylim=(0.1, 1))  # nothing positive to scale the axes by
    ax.set(xscale="log", xlabel="training points", ylabel="test error", title=f"dim = {dim}")
    ax.legend(fontsize="small")
    return ax


def ratio(comparison: rkhs.Comparison, ax: Any = None) -> Any:
    """Draw the ratio a/b that decides a comparison, with its bounds, and return the Axes.

    Examples
    --------
    >>> fastntk.plots.ratio(fastntk.compare(fastntk.NTK(2), fastntk.Laplace())).get_ylabel()
    'a / b'
    """
    if not isinstance(comparison, rkhs.Comparison):
        raise TypeError(f"comparison must be a result of fastntk.compare, not {comparison!r}")
    ax, bounds = _axes(ax), comparison.bounds
    source = ratios.deciding(comparison.a, comparison.b, comparison.dim, comparison.domain)
    marks = [bound.log_place for bound in bounds if math.isfinite(bound.log_place)]
    if source.whole:
        span = (
            math.log(max(len(source.head), 1)),
            max([math.log(1e8), *(1.5 * mark for mark in marks)]),
        )
    else:
        centre, width = (marks or [0.0])[0], source.width
        span = centre - width / 2, centre + 2 * width
    curves, peaks = [], [mark for mark in marks if mark > span[0]]
    for parity in range(len(source.limits)):
        inside = source.grid[(source.grid > span[0]) & (source.grid < span[1])]
        x = source.snap(np.concatenate([np.linspace(*span, _SAMPLES // 2), inside, peaks]), parity)
        first = np.arange(parity, len(source.head), 2)
        # Sequences are drawn against 1 + n, so that n = 0 has a place.
        places = (
            np.logaddexp(0, np.append(log_of(first.astype(np.float64)), x)) if source.whole else x
        )
        curves.append((places, np.append(source.head[first], source.curve(x, parity))))
    levels = [sign * bound.log for sign, bound in zip((1, -1), bounds, strict=True)]
    heights = np.concatenate([y for _, y in curves])
    if len(finite := [level for level in levels if math.isfinite(level)]) == 1:
        # An unbounded ratio may fall so fast that the bound could not be seen.
        window = max(25, 2 * abs(finite[0]))
        curves = [(x, np.where(abs(y - finite[0]) < window, y, np.nan)) for x, y in curves]
        heights = np.concatenate([y for _, y in curves])
    across = _log_axis(ax, "x", np.concatenate([x for x, _ in curves]))
    up = _log_axis(ax, "y", np.append(heights, levels))
    for (x, y), dashes, label in zip(curves, _DASHES, ("even", "odd"), strict=False):
        style = {"marker": "o" if np.isfinite(y).sum() == 1 else None, "color": "C0"}
        ax.plot(across(x), up(y), dashes, label=label if source.whole else "densities", **style)
    for level, bound, name, colour in zip(
        levels, bounds, ("a_in_b", "1/b_in_a"), ("C3", "C2"), strict=True
    ):
        if math.isfinite(level):
            ax.axhline(up(level), linestyle=":", color=colour, label=f"{name} = {text(level, 6)}")
            if bound.log_place < math.inf:
                place = np.logaddexp(0, bound.log_place) if source.whole else bound.log_place
                ax.plot(across(place), up(level), "o", color=colour)
    ax.set(xlabel=f"1 + {comparison.variable}" if source.whole else "t", ylabel="a / b")
    ax.set_title(f"a = {comparison.a}\nb = {comparison.b}", fontsize="medium")
    ax.legend(fontsize="small")
    return ax
