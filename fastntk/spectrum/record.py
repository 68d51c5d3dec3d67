"""A spectrum as a rule for the sums Σ m_ℓ·f(log λ_ℓ), where f changes no faster than a logistic.

Those sums are all that learning curves need. Low degrees stand for themselves. Further out, a
*piece* of any length over which λ_ℓ and m_ℓ change little is replaced by Gauss's rule for equally
spaced points. So 1e15 degrees take a few hundred nodes. See "Remainders and learning curves" in
docs/methods.md.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastntk._runtime.types import Floats
from fastntk.coefficients import Expansion
from fastntk.spectrum import multiplicity
from fastntk.spectrum.interpolation import Curve, bound, outline

_NODES = 16  # of Gauss's rule on one piece
_CHANGE = 5.0  # of log(ℓ² m_ℓ/λ_ℓ) over a piece; a logistic's poles then leave an error of 1e-13
_PROBES = np.linspace(0, 1, 65)  # fractions of a stretch in log ℓ, at which that change is measured
_NEAR_THE_END = 0.98  # of the last degree; each parity has a node past there
_TRACE_ERROR = 1e-14  # relative, and as much again for each unit of its logarithm


class Spectrum(NamedTuple):
    """Nodes for the degrees up to a last one, and the remainder T of the trace that is left out."""

    degrees: Floats
    logs: Floats  # of the eigenvalues
    log_counts: Floats  # of the harmonics that each node stands for
    whole: Floats  # 1 where that is one whole degree, and else 0
    log_remainder: float = -math.inf  # of T
    log_remainder_error: float = -math.inf  # of a bound on its absolute error

    def ceiling(self) -> float:
        """Return a bound on log λ past the last degree, as each parity falls from there on."""
        is_near_the_end = self.degrees >= _NEAR_THE_END * self.degrees.max() - 1
        return float(self.logs[is_near_the_end].max())


class Spectra(NamedTuple):
    """Ever longer spectra of one kernel on one sphere, which is all that learning asks of it."""

    dim: int
    up_to: Callable[[int], Spectrum]  # a last degree, with T by subtraction
    # T to its own accuracy, which costs more, or a bound on T if that is below a second logarithm
    log_remainder: Callable[[int, float], float]
    logs: Callable[[int], Floats]  # of every eigenvalue up to a degree
    log_squares: Callable[[], float]  # Σ m λ² over all degrees, or inf where it is not needed
    exponent: float | None  # of the coefficients, if they follow a power law


def listed(dim: int, degrees: Floats, logs: Floats) -> Spectrum:
    """Return the spectrum in which each of some whole degrees stands for itself."""
    return Spectrum(degrees, logs, multiplicity.logs(dim, degrees), whole=np.ones(len(degrees)))


def condensed(expansion: Expansion, dim: int, last: int) -> Spectrum:
    """Return few nodes for all the degrees up to `last`, of a kernel with a tail."""
    spectrum = outline(expansion, dim, last)
    parts = [listed(dim, spectrum.degrees.astype(np.float64), spectrum.logs)]
    for curve in spectrum.curves:
        parts += _nodes_along(curve, dim)
    return Spectrum(
        degrees=np.concatenate([part.degrees for part in parts]),
        logs=np.concatenate([part.logs for part in parts]),
        log_counts=np.concatenate([part.log_counts for part in parts]),
        whole=np.concatenate([part.whole for part in parts]),
    )


def with_remainder(spectrum: Spectrum, dim: int, log_trace: float) -> Spectrum:
    """Return a spectrum with T as the trace less its own Σ m·λ, and with the error of that."""
    with np.errstate(divide="ignore", under="ignore"):
        shares = np.exp(spectrum.logs + spectrum.log_counts - log_trace)
        remainder = max(1 - shares.sum(), 0.0)
        error = shares @ bound(dim, spectrum.degrees) + _TRACE_ERROR * (1 + abs(log_trace))
        log_remainder, log_error = np.log([remainder, error]) + log_trace
    return spectrum._replace(log_remainder=log_remainder, log_remainder_error=log_error)


def _nodes_along(curve: Curve, dim: int) -> list[Spectrum]:
    """Return a curve's short pieces degree by degree, and its long ones by Gauss's rule."""
    stretch = curve.stretch
    probes = stretch.first * (stretch.last / stretch.first) ** _PROBES
    change = 2 * np.log(probes) + multiplicity.logs(dim, probes) - curve(probes)
    pieces = int(min((change[-1] - change[0]) / _CHANGE, stretch.length / _NODES)) + 1

    # Cut at equal steps of the change. Here index i stands for the degree first + 2i.
    cuts = np.interp(np.linspace(change[0], change[-1], pieces + 1), change, probes)
    inner_edges = np.floor((cuts[1:-1] - stretch.first) / 2)
    edges = np.unique(np.append(inner_edges, [0, stretch.length]))
    starts = edges[:-1]
    stops = edges[1:]
    lengths = stops - starts
    is_short = (lengths <= 2 * _NODES) | (pieces * _NODES > stretch.length)

    indices = map(np.arange, starts[is_short], stops[is_short])
    whole_degrees = stretch.first + 2 * np.concatenate([[], *indices])

    nodes, weights = _gauss_rules(lengths[~is_short])
    real_degrees = stretch.first + 2 * (starts[~is_short, None] + nodes).ravel()
    log_counts = multiplicity.logs(dim, real_degrees) + np.log(weights.ravel())
    return [
        listed(dim, whole_degrees, curve(whole_degrees)),
        Spectrum(real_degrees, curve(real_degrees), log_counts, whole=np.zeros(len(real_degrees))),
    ]


def _gauss_rules(lengths: Floats) -> tuple[Floats, Floats]:
    """Return a row of nodes and a row of weights for the sum over 0 … N − 1, for each length N.

    The nodes are the eigenvalues of the Jacobi matrix of Gram's polynomials, which are orthogonal
    on equally spaced points (Golub and Welsch, Calculation of Gauss quadrature rules, 1969). On
    [−1, 1] that matrix has a zero diagonal, and beside it k·√((1 − k²/N²)/(4k² − 1)).
    """
    k = np.arange(1, _NODES)
    length = lengths[:, None]
    jacobi = np.zeros((len(lengths), _NODES, _NODES))
    jacobi[:, k, k - 1] = k * np.sqrt((1 - (k / length) ** 2) / (4 * k * k - 1))
    nodes, vectors = np.linalg.eigh(jacobi)
    return (length - 1 + length * nodes) / 2, length * vectors[:, 0] ** 2
