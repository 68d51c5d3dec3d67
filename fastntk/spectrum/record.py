"""A spectrum as a rule for the sums Σ m_ℓ f(log λ_ℓ), where f changes no faster than a logistic.

Low degrees stand for themselves. Further out, a piece of any length over which λ_ℓ and m_ℓ change
little is replaced by Gauss's rule for equally spaced points. So 1e15 degrees take a few hundred
nodes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.coefficients import Expansion
from fastntk.spectrum import multiplicity
from fastntk.spectrum.interpolation import Curve, bound, outline

_NODES = 16
_CHANGE = 5.0  # of log(ℓ² m_ℓ/λ_ℓ) over a piece; a logistic's poles then leave an error of 1e-13
_PROBES = np.linspace(0, 1, 65)


class Spectrum(NamedTuple):
    """The degrees up to a last one, and the trace T that is left out."""

    degrees: Floats
    logs: Floats  # of the eigenvalues
    log_counts: Floats  # of the harmonics that each stands for
    whole: Floats  # 1 where that is one whole degree, and else 0
    log_remainder: float = -math.inf  # of T
    log_remainder_error: float = -math.inf

    def ceiling(self) -> float:
        """Return a bound on the later log λ. Each parity falls, and has a node near the end."""
        return float(self.logs[self.degrees >= 0.98 * self.degrees.max() - 1].max())


class Spectra(NamedTuple):
    """Ever longer spectra of one kernel on one sphere, which is all that learning asks of it."""

    dim: int
    up_to: Callable[[int], Spectrum]  # a last degree, with T by subtraction
    log_remainder: Callable[[int], float]  # T to its own accuracy, which costs more
    logs: Callable[[int], Floats]  # of every eigenvalue up to a degree
    log_squares: Callable[[], float]  # Σ m λ² over all degrees, or inf where it is not needed
    exponent: float | None  # of the coefficients, if they follow a power law


def with_remainder(spectrum: Spectrum, dim: int, log_trace: float) -> Spectrum:
    with np.errstate(divide="ignore", under="ignore"):
        shares = np.exp(spectrum.logs + spectrum.log_counts - log_trace)
        error = shares @ bound(dim, spectrum.degrees) + 1e-14 * (1 + abs(log_trace))
        log_remainder, log_error = np.log([max(1 - shares.sum(), 0.0), error]) + log_trace
    return spectrum._replace(log_remainder=log_remainder, log_remainder_error=log_error)


def listed(dim: int, degrees: Floats, logs: Floats) -> Spectrum:
    return Spectrum(degrees, logs, multiplicity.logs(dim, degrees), np.ones(len(degrees)))


def _gauss(counts: Floats) -> tuple[Floats, Floats]:
    """Return rows of nodes and weights for sums over 0 … count − 1, after Golub and Welsch."""
    k, size = np.arange(1, _NODES), counts[:, None]
    jacobi = np.zeros((len(counts), _NODES, _NODES))
    jacobi[:, k, k - 1] = k * np.sqrt((1 - (k / size) ** 2) / (4 * k * k - 1))  # Gram's polynomials
    nodes, vectors = np.linalg.eigh(jacobi)
    return (size - 1 + size * nodes) / 2, size * vectors[:, 0] ** 2


def _along(curve: Curve, dim: int) -> list[Spectrum]:
    first, last = curve.stretch
    probes = first * (last / first) ** _PROBES
    change = 2 * np.log(probes) + multiplicity.logs(dim, probes) - curve(probes)
    pieces = int(min((change[-1] - change[0]) / _CHANGE, curve.stretch.length / _NODES)) + 1
    cuts = np.interp(np.linspace(change[0], change[-1], pieces + 1), change, probes)
    edges = np.unique(np.append(np.floor((cuts[1:-1] - first) / 2), [0, curve.stretch.length]))
    starts, counts = edges[:-1], np.diff(edges)
    short = (counts <= 2 * _NODES) | (pieces * _NODES > curve.stretch.length)
    singles = [np.arange(*piece) for piece in zip(starts[short], edges[1:][short], strict=True)]
    degrees = first + 2 * np.concatenate([[], *singles])
    nodes, weights = _gauss(counts[~short])
    between = first + 2 * (starts[~short, None] + nodes).ravel()
    log_counts = multiplicity.logs(dim, between) + np.log(weights.ravel())
    return [
        listed(dim, degrees, curve(degrees)),
        Spectrum(between, curve(between), log_counts, np.zeros(len(between))),
    ]


def condensed(expansion: Expansion, dim: int, last: int) -> Spectrum:
    """Return the degrees up to `last`, of a kernel with a tail."""
    found = outline(expansion, dim, last)
    parts = [listed(dim, found.degrees.astype(np.float64), found.logs)]
    parts += [part for curve in found.curves for part in _along(curve, dim)]
    columns = zip(*((x.degrees, x.logs, x.log_counts, x.whole) for x in parts), strict=True)
    degrees, logs, log_counts, whole = map(np.concatenate, columns)
    return Spectrum(degrees, logs, log_counts, whole)
