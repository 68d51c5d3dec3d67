"""A kernel's coefficients at any orders, from its head and from panels fitted to its tail.

What has been computed is known, within a bound. It is replaced and never changed, so threads share
an `Expansion` with no lock, and as an order always gets the same bits, none can tell.
"""

import math
from collections.abc import Callable

import numpy as np

from fastntk._arguments import checks, limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import cached
from fastntk._runtime.types import Floats
from fastntk.coefficients import fitting, panels
from fastntk.coefficients.interface import FAR, OVERLAP, Coefficients
from fastntk.coefficients.laws import Law
from fastntk.series.jets import Jets

_CACHED_PANELS = 4096  # a little over a megabyte
_DRIFTING = 10**4  # a longer head may be off by more than an eigenvalue is allowed to be
_SMALL = 1e-300
_NOTHING = Scaled(np.empty(0), np.empty(0))


class Expansion:
    """The Maclaurin series of one kernel. Values past float64's range come out as 0.0 or inf."""

    def __init__(self, source: Coefficients, trace: Callable[[], Scaled] | None = None) -> None:
        """`trace` gives K(1), which shows what a table leaves out."""
        self.source, self.has_tail = source, source.last >= source.seam
        self.by_table = not self.has_tail or source.has_dear_tail
        self.trace = trace
        self.last_jets: tuple[Floats | None, Jets | None] = None, None  # of `caps`, with their t
        self.rests: dict[int, Floats] = {}  # those of `bounds`, by the table's length
        self._head, self._panels = _NOTHING, panels.NONE

    @cached
    def laws(self) -> tuple[Law, Law]:
        return self.source.laws()

    def check_order(self, name: str, order: object, method: str = "auto") -> int:
        """Return an order that the method can reach, or refuse it."""
        if method == "series":
            return self.source.check_series(self.check_order(name, order))
        past = "" if self.has_tail else f"; {self.source.why_no_further}"
        return checks.whole(name, order, 0, min(self.source.last, limits.ORDER), past=past)

    def head(self, stop: int) -> Scaled:
        """Return at least the first `stop` coefficients, which may reach into the overlap."""
        head = self._head
        while len(head) < stop:
            series = self.source.series(self.source.stage(len(head), stop) - 1)
            if self.source.drifts and len(series) > self.source.seam:
                series = self._without_drift(series)
            head = self._head = Scaled.join(head, series[len(head) :]) if len(head) else series
        return head

    def first(self, count: int) -> Scaled:
        """Return a_0 … a_{count−1}, with all their digits however large their logarithms are."""
        seam = self.source.seam
        head = self.head(min(count, seam))[: min(count, seam)]
        if count <= seam:
            return head
        n = np.arange(count - seam)
        return Scaled.join(head, self.tail(np.arange(seam, count, dtype=np.float64))[n % 2, n])

    def tail(self, n: Floats) -> Scaled:
        """Return the even and the odd a_n themselves, at real n from the seam on."""
        rows = self.source.tail(n)
        for parity, rate in enumerate(self.source.log_radii()):
            rows[parity] = rows[parity] * Scaled.falling(n, rate)
        return rows

    def _fitted(self, firsts: Floats, lasts: Floats) -> panels.Panels:
        """Return the panels so far, and those that meet the sorted ranges firsts[i] … lasts[i]."""
        known = self._panels
        log_radii = known.log_radii if len(known.rows) else self.source.log_radii()
        source = self.source
        rows = fitting.fit(
            source.tail, firsts, lasts, known.rows, source.noise, source.breakpoint_orders()
        )
        fitted = panels.Panels(rows, log_radii)
        self._panels = fitted if len(fitted.rows) <= _CACHED_PANELS else panels.NONE
        return fitted

    def covering(self, first: float, last: float) -> panels.Panels:
        """Return panels that cover the real orders from `first` to `last`."""
        return self._fitted(np.array([first], np.float64), np.array([last], np.float64))

    def one(self, n: int, log: bool) -> float:
        """Return a single coefficient, quickly if its panel is at hand."""
        if n >= self.source.seam:
            known = self._panels
            value = panels.one(known.rows, known.log_radii, float(n), log)
            if not math.isnan(value):
                return value
        elif n < len(head := self._head) and not log:
            return panels.shift(head.mantissa, head.exponent, n)
        return float(self.at(np.array([float(n)]), log)[0])

    def at(self, orders: Floats, log: bool) -> Floats:
        """Return the coefficients at a vector of whole orders."""
        values, early = np.zeros(len(orders)), orders < self.source.seam
        if len(places := orders[early].astype(np.int64)):
            least = min(Coefficients.seam, self.source.seam, self.source.last + 1)  # for next time
            head = self.head(max(int(places.max()) + 1, least))[places]
            values[early] = head.log() if log else head.value()
        late = ~early if log else ~early & (orders < self.source.underflow)
        if len(wanted := orders[late]):
            ascending = np.sort(wanted)
            values[late] = self._fitted(ascending, ascending).look_up(wanted, log)
        return values

    def table(self, start: int, order: int, log: bool) -> Callable[[int, int], Floats]:
        """Return `rows(first, stop)`, which gives any run of a_start … a_order.

        The head and the tail are compared before any table that has a tail is handed out.
        """
        seam = self.source.seam
        end = order + 1 if log or order < self.source.underflow else int(self.source.underflow)
        head = self.head(seam + OVERLAP if end > seam else end)
        values = head.log() if log else head.value()
        if end > seam:
            overlap = seam + OVERLAP - 1
            ranges = np.array(
                [[seam, max(start, seam)], [overlap, max(end - 1, overlap)]], np.float64
            )
            tail = self._fitted(ranges[0], ranges[1])
            self._check_overlap(head, values, tail, log)

        def rows(first: int, stop: int) -> Floats:
            out, nonzero = np.empty(stop - first), max(min(end, stop) - first, 0)
            early = min(max(seam - first, 0), nonzero)
            out[:early] = values[first : first + early]
            if early < nonzero:
                tail.fill(first + early, out[early:nonzero], log)
            out[nonzero:] = 0.0
            return out

        return rows

    def _check_overlap(self, head: Scaled, values: Floats, tail: panels.Panels, log: bool) -> None:
        """Compare the values, or where float64 does not hold them, their logarithms."""
        seam, fitted = self.source.seam, np.empty(OVERLAP)
        composed = values[seam : seam + OVERLAP].tolist()
        most = 2 * self.source.bound(seam - 1, "auto")
        if not (log or _SMALL < min(composed) <= max(composed) < math.inf):
            composed, log = head[seam : seam + OVERLAP].log().tolist(), True
        tail.fill(seam, fitted, log)
        for n, (x, y) in enumerate(zip(composed, fitted.tolist(), strict=True), seam):
            if not (
                x == y or abs(x - y) <= (most + 8 * math.ulp(x) if log else most * x) < math.inf
            ):
                raise ArithmeticError(
                    f"composition gives {x!r} at order {n} and the tail {y!r}"
                    f"{', as logarithms' * log}; please report this kernel"
                )

    def _without_drift(self, head: Scaled) -> Scaled:
        """The head's error is mostly in proportion to the order. That part comes from roundings
        that move a singularity, and the tail measures it. More than roundings is left to be found.
        """
        seam, n = self.source.seam, np.arange(len(head))
        tail = self.tail(np.array([seam, seam + 1.0]))[[0, 1], [0, 1]]
        with np.errstate(invalid="ignore"):
            errors = np.nan_to_num((head[seam : seam + 2] / tail).log())
        errors[abs(errors) > self.source.bound(seam, "series")] = 0.0
        return head / Scaled.exp(errors[n % 2] * n / seam)

    def steadied(self, count: int) -> Scaled:
        """Return `first(count)` for sums over it, which a long head would let down."""
        values, seam = self.first(count), self.source.seam
        if seam > _DRIFTING:
            values[:seam] = self._without_drift(self.head(seam + OVERLAP))[:seam]
        return values

    def mass(self, log_n: Floats, parity: int) -> Scaled:
        """Return n·a_n·Rⁿ, for any n from the seam on. The factor n keeps the digits of two such
        values comparable when log n is itself huge."""
        near = log_n < math.log(FAR)
        mass = Scaled.of(np.zeros(len(log_n)))
        if near.any():
            n = np.maximum(np.exp(log_n[near]), self.source.seam)
            mass[near] = self.source.tail(n)[parity] * Scaled.of(n)
        if not near.all():
            mass[~near] = self.source.far(log_n[~near], self.laws[parity])
        return mass

    def log_mass(self, log_n: Floats, parity: int) -> Floats:
        """Return log(n·a_n)."""
        logs = self.mass(log_n, parity).log()
        if rate := self.laws[parity].log_radius.high:
            logs -= np.exp(np.minimum(log_n + math.log(rate), 690))
        return logs

    def fitted_log_mass(self, log_n: Floats, parity: int) -> Floats:
        """Return the same from panels, which pays where thousands of values are wanted."""
        logs, near = np.empty(len(log_n)), log_n < math.log(FAR / 2)
        logs[~near] = self.log_mass(log_n[~near], parity)
        if near.any():
            n = np.maximum(np.exp(log_n[near]), self.source.seam)
            logs[near] = panels.log_values(*self.covering(n.min(), n.max()), n, parity) + np.log(n)
        return logs
