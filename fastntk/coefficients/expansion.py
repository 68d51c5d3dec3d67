"""A kernel's coefficients at any orders, from its head and from panels fitted to its tail.

An `Expansion` keeps what it has computed, up to a limit on the panels. What it keeps is replaced
and never changed in place, so threads share one with no lock. As an order always gets the same
bits, no caller can tell what was kept.
"""

import math
from collections.abc import Callable

import numpy as np

from fastntk._arguments import checks, limits
from fastntk._numerics.elementary import shifted
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.coefficients import fitting, panels
from fastntk.coefficients.interface import FAR, LOG_PAST_FAR, OVERLAP, Coefficients
from fastntk.coefficients.laws import Law
from fastntk.series.jets import Jets

_CACHED_PANELS = 4096  # a little over a megabyte
_LONGEST_STEADY_HEAD = 10**4  # a longer one may be off by more than an eigenvalue is allowed to be
_SMALLEST_COMPARED = 1e-300  # a smaller value may have lost digits to underflow
_LOG_ULPS = 8  # that the roundings may add to the difference of two logarithms
_LARGEST_LOG = 690  # of a number that is safely a float
_NO_HEAD = Scaled.empty(0)


@jit
def _value_at(mantissa: Floats, exponent: Floats, n: int) -> float:
    """Return one of an array of scaled numbers, with none of the overhead of `Scaled`."""
    return float(shifted(mantissa[n], exponent[n]))


class Expansion:
    """The Maclaurin series of one kernel. Values past float64's range come out as 0.0 or inf.

    `source` is what the kernel's family supplies. `trace` gives K(1), which shows what a table
    leaves out. A kernel goes `by_table` if its spectra and sums are to be sought from tables first:
    because it has no tail, or because its tail is dear.
    """

    def __init__(self, source: Coefficients, trace: Callable[[], Scaled] | None = None) -> None:
        self.source = source
        self.trace = trace
        self.has_tail = source.last >= source.seam
        self.by_table = not self.has_tail or source.has_dear_tail
        self._head = _NO_HEAD
        self._panels = panels.NONE
        # `kernel_jets` keeps its last t and their jets here, and `bounds` its bounds on the rests.
        self.last_jets: tuple[Floats | None, Jets | None] = None, None
        self.log_rests_by_stop: dict[int, Floats] = {}

    @cached
    def laws(self) -> tuple[Law, Law]:
        """How the even and the odd coefficients end."""
        return self.source.laws()

    def check_order(self, name: str, order: object, method: str = "auto") -> int:
        """Return an order that the method can reach, or refuse it."""
        if method == "series":
            return self.source.check_series(self.check_order(name, order))
        reason = "" if self.has_tail else f"; {self.source.why_no_further}"
        return checks.whole(name, order, 0, min(self.source.last, limits.ORDER), past=reason)

    # Scaled values, which have all their digits however large their logarithms are.

    def head(self, stop: int) -> Scaled:
        """Return at least the first `stop` coefficients, which may reach into the overlap."""
        source = self.source
        head = self._head
        while len(head) < stop:
            series = source.series(source.stage(len(head), stop) - 1)
            if source.drifts and len(series) > source.seam:
                series = self._without_drift(series)
            # The orders of the earlier stages keep their bits.
            head = Scaled.join(head, series[len(head) :]) if len(head) else series
            self._head = head
        return head

    def tail(self, n: Floats) -> Scaled:
        """Return the even and the odd a_n themselves, as two rows, at real n from the seam on."""
        values = self.source.tail(n)
        for parity, log_radius in enumerate(self.source.log_radii()):
            values[parity] = values[parity] * Scaled.falling(n, log_radius)
        return values

    def first(self, count: int) -> Scaled:
        """Return a_0 … a_{count−1}."""
        seam = self.source.seam
        if count <= seam:
            return self.head(count)[:count]
        head = self.head(seam)[:seam]
        tail = self.tail(np.arange(seam, count, dtype=np.float64))
        columns = np.arange(count - seam)
        return Scaled.join(head, tail[columns % 2, columns])  # the seam is even

    def first_without_drift(self, count: int) -> Scaled:
        """Return `first(count)` for a count past the seam, with a long head mended for sums."""
        values = self.first(count)
        seam = self.source.seam
        if seam > _LONGEST_STEADY_HEAD:
            values[:seam] = self._without_drift(self.head(seam + OVERLAP))[:seam]
        return values

    def _without_drift(self, head: Scaled) -> Scaled:
        """Return a head less its *drift*, the part of its error that grows in proportion to n.

        That part comes from roundings that move a singularity, and the tail measures it at the
        seam. An error that is too large for roundings stays, for `_check_overlap` to find.
        """
        seam = self.source.seam
        tail = self.tail(np.array([seam, seam + 1.0]))[[0, 1], [0, 1]]
        with np.errstate(invalid="ignore"):
            errors = np.nan_to_num((head[seam : seam + 2] / tail).log())  # by parity
        errors[abs(errors) > self.source.bound(seam, "series")] = 0.0
        n = np.arange(len(head))
        return head / Scaled.exp(errors[n % 2] * n / seam)

    # Panels, and the floats or logarithms that they give.

    def covering(self, first: float, last: float) -> panels.Panels:
        """Return panels that cover the real orders from `first` to `last`."""
        return self._covering_ranges(np.array([first], np.float64), np.array([last], np.float64))

    def _covering_ranges(self, firsts: Floats, lasts: Floats) -> panels.Panels:
        """Return the panels so far, and those that meet the sorted ranges firsts[k] … lasts[k]."""
        source = self.source
        known = self._panels
        log_radii = known.log_radii if len(known.rows) else source.log_radii()
        breakpoints = self._hidden_breakpoints() if source.hides_peaks else None
        rows = fitting.fit(source.tail, firsts, lasts, known.rows, source.noise, breakpoints)
        fitted = panels.Panels(rows, log_radii)
        self._panels = fitted if len(rows) <= _CACHED_PANELS else panels.NONE
        return fitted

    def _hidden_breakpoints(self) -> Floats | None:
        """Return the breakpoints as orders, if there are any."""
        logs = self.source.breakpoints()
        return np.exp(logs[logs < LOG_PAST_FAR]) if len(logs) else None

    def integration_edges(self) -> Floats:
        """Return the orders at which to cut an integral over the tail, to resolve narrow peaks."""
        return np.exp(np.minimum(self.source.breakpoints()[::2], LOG_PAST_FAR))

    def one(self, n: int, log: bool) -> float:
        """Return a single coefficient or its logarithm, quickly if it is at hand."""
        if n >= self.source.seam:
            known = self._panels
            value = panels.value_or_nan(known.rows, known.log_radii, float(n), log)
            if not math.isnan(value):
                return value
        else:
            head = self._head
            if n < len(head) and not log:
                return _value_at(head.mantissa, head.exponent, n)
        return float(self.at(np.array([float(n)]), log)[0])

    def at(self, orders: Floats, log: bool) -> Floats:
        """Return the coefficients, or their logarithms, at a vector of whole orders."""
        source = self.source
        values = np.zeros(len(orders))

        in_head = orders < source.seam
        head_orders = orders[in_head].astype(np.int64)
        if len(head_orders):
            usual_length = min(Coefficients.seam, source.seam, source.last + 1)  # for the next call
            head = self.head(max(int(head_orders.max()) + 1, usual_length))[head_orders]
            values[in_head] = head.log() if log else head.value()

        in_tail = ~in_head if log else ~in_head & (orders < source.underflow)
        tail_orders = orders[in_tail]
        if len(tail_orders):
            ascending = np.sort(tail_orders)
            values[in_tail] = self._covering_ranges(ascending, ascending).look_up(tail_orders, log)
        return values

    def table(self, start: int, order: int, log: bool) -> Callable[[int, int], Floats]:
        """Prepare a_start … a_order, and return `between(first, stop)`, which gives any part.

        The head and the tail are compared before any table that has a tail is handed out.
        """
        source = self.source
        seam = source.seam
        end = order + 1  # of the coefficients that are computed; the later ones are 0.0
        if not log and order >= source.underflow:
            end = int(source.underflow)
        head = self.head(seam + OVERLAP if end > seam else end)
        head_values = head.log() if log else head.value()
        if end > seam:
            last_shared = seam + OVERLAP - 1
            firsts = np.array([seam, max(start, seam)], np.float64)
            lasts = np.array([last_shared, max(end - 1, last_shared)], np.float64)
            tail = self._covering_ranges(firsts, lasts)
            self._check_overlap(head, head_values, tail, log)

        def between(first: int, stop: int) -> Floats:
            out = np.empty(stop - first)
            computed = max(min(end, stop) - first, 0)
            from_head = min(max(seam - first, 0), computed)
            out[:from_head] = head_values[first : first + from_head]
            if from_head < computed:
                tail.fill(first + from_head, out[from_head:computed], log)
            out[computed:] = 0.0
            return out

        return between

    def _check_overlap(
        self, head: Scaled, head_values: Floats, tail: panels.Panels, log: bool
    ) -> None:
        """Raise an error if the head and the tail disagree at the orders that both compute.

        `head_values` are the head's floats, or its logarithms if `log`. Values that float64 does
        not hold are compared as logarithms in either case.
        """
        seam = self.source.seam
        by_head = head_values[seam : seam + OVERLAP].tolist()
        if not (log or _SMALLEST_COMPARED < min(by_head) <= max(by_head) < math.inf):
            by_head = head[seam : seam + OVERLAP].log().tolist()
            log = True
        by_tail = np.empty(OVERLAP)
        tail.fill(seam, by_tail, log)

        tolerance = 2 * self.source.bound(seam - 1, "auto")
        for n, (x, y) in enumerate(zip(by_head, by_tail.tolist(), strict=True), seam):
            allowed = tolerance + _LOG_ULPS * math.ulp(x) if log else tolerance * x
            if not (x == y or abs(x - y) <= allowed < math.inf):
                form = ", as logarithms" if log else ""
                raise ArithmeticError(
                    f"composition gives {x!r} at order {n} and the tail {y!r}{form}; "
                    "please report this kernel"
                )

    # Masses n·a_n, at orders that are given by their logarithms and may be far beyond float64.

    def mass(self, log_n: Floats, parity: int) -> Scaled:
        """Return n·a_n·Rⁿ, for any n from the seam on.

        The factor n keeps the digits of two such values comparable when log n is itself huge.
        """
        masses = Scaled.zeros(len(log_n))
        is_near = log_n < math.log(FAR)
        if is_near.any():
            n = np.maximum(np.exp(log_n[is_near]), self.source.seam)
            masses[is_near] = self.source.tail(n)[parity] * Scaled.of(n)
        if not is_near.all():
            masses[~is_near] = self.source.far(log_n[~is_near], self.laws[parity])
        return masses

    def log_mass(self, log_n: Floats, parity: int) -> Floats:
        """Return log(n·a_n)."""
        logs = self.mass(log_n, parity).log()
        log_radius = self.laws[parity].log_radius.high
        if log_radius:
            logs -= np.exp(np.minimum(log_n + math.log(log_radius), _LARGEST_LOG))  # n·log R
        return logs

    def fitted_log_mass(self, log_n: Floats, parity: int) -> Floats:
        """Return log(n·a_n) from panels, which pays where thousands of values are wanted."""
        logs = np.empty(len(log_n))
        is_near = log_n < math.log(FAR / 2)  # so that the whole of its panel is below FAR
        logs[~is_near] = self.log_mass(log_n[~is_near], parity)
        if is_near.any():
            n = np.maximum(np.exp(log_n[is_near]), self.source.seam)
            rows, log_radii = self.covering(n.min(), n.max())
            logs[is_near] = panels.log_values(rows, log_radii, n, parity) + np.log(n)
        return logs
