"""Mercer eigenvalues on the sphere, as the sum of positive terms λ_ℓ = Σ_s a_{ℓ+2s} W(ℓ, s).

The step of `tail_sums` splits the sum. Its first terms are added as they are. The rest are so
smooth in s that their sum is their integral. From where n is so large that W no longer depends on
ℓ, one integral in log n serves all degrees of a parity.

A kernel with no tail goes to `tabled` instead.
"""

import math

import numpy as np

from fastntk._numerics import stirling
from fastntk._numerics.quadrature import log_integrals
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.progress import track
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Expansion, panels, tail_sums
from fastntk.spectrum import tabled
from fastntk.spectrum.weights import log_weight, log_weighted_sum

_STEP_LENGTH = tail_sums.LENGTH // 2  # in s; it starts where n is past the seam
_LOG_STEP = np.log(tail_sums.falling(np.arange(0, tail_sums.LENGTH, 2, dtype=np.float64)))
_EARLIEST_STEP = 32
_FLAT = 2.0**44  # n/(ℓ + d)², from which W has its limiting form to 1e-13
_EDGES = np.exp([-8.0, -4, -2, 0, 3, 9, 22])  # first guesses, of s over that at the peak of W
LAST_LOG_ORDER = 1e10  # no term peaks beyond log n = c, and c < 1e9
_BATCH = 64  # degrees in one round of integrals
_SPARE = 100.0  # in the logarithm, so that one far integral serves for smaller eigenvalues too


@jit
def _first_terms(
    head: Floats, rows: Floats, log_radii: Floats, degrees: Floats, starts: Floats, half_dim: float
) -> Floats:
    sums = np.empty(len(degrees))
    for i, degree in enumerate(degrees):
        terms = np.empty(int(starts[i]) + _STEP_LENGTH)
        for s in range(len(terms)):
            n = degree + 2 * s
            terms[s] = (
                head[int(n)] if n < len(head) else panels.log_value(rows, log_radii, n, int(n) & 1)
            )
        for s in range(_STEP_LENGTH):
            terms[len(terms) - _STEP_LENGTH + s] += _LOG_STEP[s]
        sums[i] = log_weighted_sum(terms, degree, half_dim)
    return sums


@jit
def _later_terms(
    rows: Floats, log_radii: Floats, degrees: Floats, starts: Floats, s: Floats, half_dim: float
) -> Floats:
    logs, error = np.empty(s.shape), stirling.any_stirling_error(half_dim)
    for i, degree in enumerate(degrees):
        for j in range(s.shape[1]):
            logs[i, j] = log_weight(degree, s[i, j], half_dim, error)
        for j in range(s.shape[1]):
            logs[i, j] += panels.log_value(rows, log_radii, degree + 2 * s[i, j], int(degree) & 1)
            into = s[i, j] - starts[i]
            if into < _STEP_LENGTH:
                logs[i, j] += math.log(tail_sums.height(tail_sums.LENGTH - 2 * into))
    return logs


class DegreeError(ValueError):
    """An order or degree is not on offer; `highest` is the next one worth trying."""

    def __init__(self, complaint: str, reason: str = "", highest: int = -1) -> None:
        super().__init__(f"{complaint}; {reason}" if reason else complaint)
        self.reason, self.highest = reason, highest


class Eigenvalues:
    """The eigenvalues of one kernel on one sphere, at degrees up to `last`."""

    def __init__(self, expansion: Expansion, dim: int, last: float) -> None:
        self.expansion, self.dim, self._last = expansion, dim, last
        self._fars: dict[int, tuple[float, float]] = {}  # by parity: a `beside`, and its result
        if expansion.has_tail:
            expansion.source.require("eigenvalues")
            seam = expansion.source.seam
            dense = seam + 2 * (_EARLIEST_STEP + _STEP_LENGTH) + 64
            reach = max(law.reach(last) for law in expansion.laws)
            self._end = max(min(_FLAT * (last + dim) ** 2, reach), 2 * (last + dense))
            self._panels = expansion.covering(seam, self._end * 1.01)
            expansion.table(0, seam, log=True)  # which holds the head against the tail
            self._head = expansion.steadied(dense + 1).log()

    def _near(self, degrees: Floats) -> Floats:
        half_dim, source = self.dim / 2, self.expansion.source
        starts = np.maximum(np.ceil((source.seam - degrees) / 2), _EARLIEST_STEP)
        column, start = degrees[:, None], starts[:, None]
        stop = (self._end - column) / 2
        peak = np.maximum(column**2 / (2 * self.dim), start + _STEP_LENGTH)
        marks = (np.exp(source.breakpoints()[::2]) - column) / 2
        step = start + np.array([0, _STEP_LENGTH / 2, _STEP_LENGTH])
        edges = np.hstack([step, peak * _EDGES, marks, stop])
        return log_integrals(
            lambda i, s: _later_terms(*self._panels, degrees[i], starts[i], s, half_dim),
            np.sort(np.clip(edges, start, stop)),
            added=_first_terms(self._head, *self._panels, degrees, starts, half_dim),
        )

    def _far(self, parity: int, beside: float) -> float:
        """Return the logarithm of the integral past `_end`, to within e^−40 of e^beside.

        There W = Γ(d/2) √(2/πn) (n/2)^(1 − d/2), and ds = (n/2) d log n.
        """
        if beside >= self._fars.get(parity, (math.inf,))[0]:
            return self._fars[parity][1]
        constant = math.lgamma(self.dim / 2) - math.log(math.pi) / 2 - math.log(2)

        if trace := self.expansion.trace:  # W falls, so its first value times K(1) is a bound
            most = constant + math.log(2) - (self.dim - 1) / 2 * math.log(self._end / 2)
            if float(trace().log()) + most < beside - 40:
                return -math.inf

        def log_integrand(_: Integers, log_n: Floats) -> Floats:
            mass = self.expansion.log_mass(log_n.ravel(), parity).reshape(log_n.shape)
            return mass + constant - (self.dim - 1) / 2 * (log_n - math.log(2))

        start = math.log(self._end)
        stop = start + min(self.expansion.laws[parity].settled, LAST_LOG_ORDER) + 100
        edges = np.geomspace(start, stop, 2 + int(math.log(stop / start)))
        beside -= _SPARE
        far = float(log_integrals(log_integrand, edges[None], np.array([beside - 40]))[0])
        self._fars[parity] = beside, far
        return far

    def logs(self, degrees: Floats, refusing: bool = True) -> Floats:
        """Return log λ_ℓ at a vector of whole degrees. Those not on offer are refused, or NaN."""
        if not self.expansion.has_tail:
            logs = tabled.logs(self.expansion, self.dim, degrees)
            if refusing and np.isnan(logs).any():
                highest = int(degrees[np.isnan(logs)].min()) - 1
                offer = (
                    f"degree must be at most {highest}" if highest >= 0 else "no degree is on offer"
                )
                raise DegreeError(
                    f"{offer} at dim = {self.dim}, as orders past the table may change the next",
                    self.expansion.source.why_no_further,
                    highest,
                )
            return logs
        laws, logs = self.expansion.laws, np.empty(len(degrees))
        parities = (degrees % 2).astype(np.int64)
        ended = np.array([law.vanishes for law in laws])[parities]
        if ended.any():
            stop = int(max(law.reach(0) for law in laws if law.vanishes)) + 1
            logs[ended] = tabled.log_sums(self.expansion, stop, self.dim, degrees[ended])
        live = np.flatnonzero(~ended)

        def integrate(span: slice) -> None:
            logs[live[span]] = self._near(degrees[live[span]])

        for stage in track(threads.spans(0, len(live), 64 * _BATCH), "degrees"):
            threads.for_each(integrate, threads.spans(stage.start, stage.stop, _BATCH))
        for parity, law in enumerate(laws):
            if law.reach(self._last) > self._end and (chosen := parities == parity).any():
                logs[chosen] = np.logaddexp(logs[chosen], self._far(parity, logs[chosen].min()))
        return logs
