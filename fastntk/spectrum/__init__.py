"""Mercer eigenvalues on the sphere, as the sum of positive terms λ_ℓ = Σ_s a_{ℓ+2s} W(ℓ, s).

A smooth step splits the sum. Its first terms are added as they are. The rest are so smooth in s
that their sum is their integral. From where n is so large that W no longer depends on ℓ, one
integral in log n serves all degrees of a parity.
"""

import math

import numpy as np

from fastntk._numerics.quadrature import log_integrals
from fastntk._runtime import threads
from fastntk._runtime.jit import inline, jit
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats, Integers
from fastntk.spectrum.weights import log_weight
from fastntk.tail import POWER, SEAM, VANISHING, Coefficients, panels

# The step is erfc((s − middle)/width)/2. Six widths on either side it is 0 or 1 to every digit, and
# it starts where every n is past the seam.
_STEP_WIDTH = 4.0
_STEP_START = SEAM // 2
_STEP_MIDDLE = _STEP_START + 6 * _STEP_WIDTH
_STEP_END = int(_STEP_MIDDLE + 6 * _STEP_WIDTH)
_FLAT = 2.0**44  # n/(ℓ + d)², from which W has its limiting form to 1e-13
_EDGES = np.array([-8.0, -4, -2, 0, 3, 9, 22])  # first guesses, in log s about the peak of W
_LAST_LOG_ORDER = 1e10  # no term peaks beyond log n = c, and c < 1e9
_BATCH = 128  # degrees in one round of integrals


@inline
def _log_term(head: Floats, rows: Floats, degree: float, s: float, half_dim: float) -> float:
    n = degree + 2 * s
    log_a = head[int(n)] if n < SEAM else panels.log_value(rows, n, int(degree) & 1)
    return log_a + log_weight(degree, s, half_dim)


@jit
def _first_terms(head: Floats, rows: Floats, degrees: Floats, half_dim: float) -> Floats:
    sums, terms = np.empty(len(degrees)), np.empty(_STEP_END)
    for i in range(len(degrees)):
        top, total = -1e300, 0.0
        for s in range(_STEP_END):
            terms[s] = _log_term(head, rows, degrees[i], float(s), half_dim)
            top = max(top, terms[s])
        for s in range(_STEP_END):
            total += math.exp(terms[s] - top) * math.erfc((s - _STEP_MIDDLE) / _STEP_WIDTH) / 2
        sums[i] = top + math.log(total)
    return sums


@jit
def _later_terms(head: Floats, rows: Floats, degrees: Floats, s: Floats, half_dim: float) -> Floats:
    logs = np.empty(s.shape)
    for i in range(s.shape[0]):
        for j in range(s.shape[1]):
            logs[i, j] = _log_term(head, rows, degrees[i], s[i, j], half_dim)
            if s[i, j] < _STEP_END:
                logs[i, j] += math.log(math.erfc((_STEP_MIDDLE - s[i, j]) / _STEP_WIDTH) / 2)
    return logs


class Spectrum:
    """The eigenvalues of one kernel on one sphere, at degrees up to `last`."""

    def __init__(self, coefficients: Coefficients, dim: int, last: float) -> None:
        self.coefficients, self.dim = coefficients, dim
        self._families = np.array([decay.family for decay in coefficients.decay()])
        self._head = coefficients.head().log()
        self._end = _FLAT * (last + dim) ** 2
        if POWER not in self._families:  # from s = c on, each term is under a quarter of the last
            self._end = 2 * (last + coefficients.decay()[0].rate) + 16 * SEAM
        bounds = np.array([[SEAM], [self._end * 1.01]])
        self._rows = panels.fit(coefficients.tail, *bounds).rows

    def _near(self, degrees: Floats) -> Floats:
        half_dim, column = self.dim / 2, degrees[:, None]
        stop = (self._end - column) / 2
        peak = np.maximum(column**2 / (2 * self.dim), _STEP_END)
        marks = (np.exp(self.coefficients.landmarks()[::2]) - column) / 2
        fixed = np.tile([_STEP_START, _STEP_END], (len(degrees), 1))
        edges = np.hstack([fixed, peak * np.exp(_EDGES), marks, stop])
        return log_integrals(
            lambda i, s: _later_terms(self._head, self._rows, degrees[i], s, half_dim),
            np.sort(np.clip(edges, _STEP_START, stop)),
            beside=_first_terms(self._head, self._rows, degrees, half_dim),
        )

    def _far(self, parity: int, beside: float) -> float:
        """Return the logarithm of the integral past `_end`, to within e^−40 of e^beside.

        There W = Γ(d/2) √(2/πn) (n/2)^(1 − d/2), and ds = (n/2) d log n.
        """
        constant = math.lgamma(self.dim / 2) - math.log(math.pi) / 2 - math.log(2)

        def log_integrand(_: Integers, log_n: Floats) -> Floats:
            mass = self.coefficients.mass(log_n.ravel())[parity].log().reshape(log_n.shape)
            return mass + constant - (self.dim - 1) / 2 * (log_n - math.log(2))

        start = math.log(self._end)
        stop = start + min(self.coefficients.settled(), _LAST_LOG_ORDER) + 100
        edges = np.geomspace(start, stop, 2 + int(math.log(stop / start)))
        return float(log_integrals(log_integrand, edges[None], np.array([beside - 40]))[0])

    def logs(self, degrees: Floats) -> Floats:
        """Return log λ_ℓ at a vector of whole degrees."""
        logs, parities = np.full(len(degrees), -np.inf), (degrees % 2).astype(np.int64)
        live = np.flatnonzero(self._families[parities] != VANISHING)
        linear = (self._families[parities] == VANISHING) & (
            degrees < 2
        )  # all that is left is a₀ or a₁
        logs[linear] = self._head[parities[linear]] - degrees[linear] * math.log(self.dim)

        def integrate(span: slice) -> None:
            logs[live[span]] = self._near(degrees[live[span]])

        for stage in track(threads.spans(0, len(live), 32 * _BATCH), "degrees"):
            threads.for_each(integrate, threads.spans(stage.start, stage.stop, _BATCH))
        for parity in np.flatnonzero(self._families == POWER).tolist():
            if (chosen := parities == parity).any():
                logs[chosen] = np.logaddexp(logs[chosen], self._far(parity, logs[chosen].min()))
        return logs


def log_distant(coefficients: Coefficients, dim: int, log_degrees: Floats, parity: int) -> Floats:
    """Return log λ_ℓ, less a term that no kernel affects, in the limit of large ℓ.

    There W·n ∝ exp(−q (u + e^−u − 1)), with q = (d − 1)/2 and u = log(2qn/ℓ²).
    """
    q, origin = (dim - 1) / 2, 10.0  # the integral runs over u + origin, which is positive
    centres = 2 * log_degrees - math.log(2 * q)

    def log_integrand(i: Integers, v: Floats) -> Floats:
        u = v - origin
        mass = coefficients.mass((centres[i, None] + u).ravel())[parity].log().reshape(u.shape)
        return mass - q * (u + np.expm1(-u))

    reach = min(coefficients.settled(), _LAST_LOG_ORDER) + 100
    edges = origin + np.array([-6 / max(1, q**0.5 / 4), 0, 12 / q**0.5, reach])
    return log_integrals(log_integrand, np.tile(edges, (len(centres), 1)))
