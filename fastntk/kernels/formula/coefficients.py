"""A formula's coefficients: the head from a circle, the tail from the jumps, and a seam where the
two agree."""

import itertools
import math

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.cached import memoised
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Coefficients, Expansion, bounds, cuts
from fastntk.coefficients.interface import FAR, OVERLAP, seam_from
from fastntk.coefficients.laws import Analytic, Finite, Law, Power, Unknown
from fastntk.coefficients.remainders import TailRemainders
from fastntk.kernels.formula import circle, jump, rests
from fastntk.kernels.formula.function import MOVED, Function, context
from fastntk.series.jets import Jets

_LAST_SEAM = 4096
_TABLE = (128, 512, 1024)  # the lengths of a table that has no tail
_AGREEMENT = 2e-14
_UNSEEN = 1e-12  # of K(1)


class FormulaCoefficients(Coefficients):
    last_by_series = _LAST_SEAM

    def __init__(self, function: Function) -> None:
        self.function = function
        self._head = self._table(self.seam + OVERLAP).rounded
        values = jump.sides(function)
        self._jumps = [jump.Jump(values, parity) for parity in range(2)]
        self._laws = [
            jump.Rounded() if isinstance(law, Power) and jump.is_faint(function, law) else law
            for law in (each.law for each in self._jumps)
        ]
        if reason := self._find_seam():
            self.seam, self.last = 2 * _TABLE[-1], _TABLE[-1] - 1
            self.why_no_further = f"the formula {reason}, so it has a table and no tail"
        self._check_rising()

    @memoised
    def _table(self, count: int) -> circle.Table:
        return circle.coefficients(self.function, count)

    def _check_rising(self) -> None:
        """Without singularities or negative coefficients, a function rises all the way to 1."""
        big = context(256)
        values = [big.re(self.function.finite(big, 1 - big.ldexp(1, -k))) for k in range(1, MOVED)]
        for k, (value, following) in enumerate(itertools.pairwise(values), 2):
            if following < value - big.ldexp(abs(value), -100):
                circle.coefficients(self.function, _TABLE[-1])  # which may name the cause
                raise ValueError(
                    f"the formula falls before u = {1 - 2.0**-k:.15g}, so it has a singularity "
                    "inside the unit disc, or a negative coefficient far out"
                )

    def _find_seam(self) -> str:
        """Move the seam out until head and tail agree; or return why there is no tail."""
        live = [each for each in self._jumps if not isinstance(each.law, Analytic)]
        if not live:
            return "has no branch point at ±1"
        least = max(
            cuts.steep_reach(each.exponent) * 2 ** min(each.start, 64) + 2 * OVERLAP
            for each in live
        )
        if least > _LAST_SEAM:
            self._laws = [Unknown(), Unknown()]
            return (
                "has a branch point just off ±1, as a float constant may cause, or a jump there "
                "that follows no power"
            )
        self.seam = seam_from(least)
        while True:
            count = self.seam + OVERLAP
            if len(self._head) < count:
                self._head = circle.coefficients(self.function, count).rounded
            n = np.arange(self.seam - 2 * OVERLAP, count)
            head, tail = self._head[n], self.tail(n.astype(np.float64))[n % 2, n - n[0]]
            with np.errstate(all="ignore"):
                agree = abs((tail / head).value() - 1) <= _AGREEMENT
            agree |= (head.mantissa == 0) & (tail.mantissa == 0)
            if agree.all():
                break
            if (agree | (tail.mantissa == 0)).all():
                return "has a branch point at ±1 in only one of its even and its odd part"
            if self.seam == _LAST_SEAM:
                self._check_rising()
                raise ValueError(
                    f"head and tail never agree up to order {_LAST_SEAM}: the formula has a "
                    "singularity on or inside the unit circle away from ±1, or is too narrow"
                )
            self.seam = min(2 * self.seam, _LAST_SEAM)
        for parity, law in enumerate(self._laws):
            if isinstance(law, Analytic):
                self._laws[parity] = Finite(self.seam - 1)
        self._check_signs()
        self._check_total()
        return ""

    def _check_total(self) -> None:
        """A term that neither the head nor the jumps show, such as u^2000, is missing from K(1)."""
        if not any(isinstance(law, Unknown) for law in self._laws):
            whole = Expansion(self)
            total = Scaled.join(whole.first(2), TailRemainders(whole).series(1)).sum()
            if abs((total / multiprecision.scaled(self.function.top.real)).value() - 1) > _UNSEEN:
                raise ValueError(
                    "head and tail never agree with the formula, as they do not add up to its "
                    "value at 1: it has a term of high order, or a singularity on the unit circle"
                )

    def _check_signs(self) -> None:
        n = 2 * np.round(np.geomspace(self.seam, FAR, 800) / 2)
        for parity, row in enumerate(self.tail(n).mantissa):
            if (row < 0).any():
                low, high = n[max(first := int((row < 0).argmax()), 1) - 1], n[first]
                while (middle := 2 * ((low + high) // 4)) > low and middle < high:
                    negative = self.tail(np.array([middle + parity])).mantissa[parity, 0] < 0
                    low, high = (low, middle) if negative else (middle, high)
                if isinstance(law := self._laws[parity], jump.Rounded):
                    raise ValueError(f"the formula's coefficients turn negative, and {law.words}")
                raise ValueError(
                    f"the formula is no kernel, as its coefficient of order "
                    f"{high + parity:.16g} is negative"
                )

    def series(self, order: int) -> Scaled:
        if order < len(self._head):
            return self._head[: order + 1]
        if order + 1 in _TABLE:
            return self._table(order + 1).rounded
        return circle.coefficients(self.function, order + 1).rounded

    def log_rests(self, stop: int) -> Floats:
        table = self._table(stop if stop > _TABLE[0] else stop + OVERLAP)
        shortened = table._replace(terms=table.terms[:stop])
        return rests.log_rests(self.function, shortened, bounds.ladder(stop))

    def jets(self, t: Floats, counts: Integers) -> Jets:
        return rests.jets(self.function, t, counts)

    def seconds(self, length: int) -> float:
        return float(3 * (length / _TABLE[-1]) ** 2)

    def stage(self, first: int, stop: int) -> int:
        if self.last < self.seam:
            return min(length for length in _TABLE if length > first)
        return super().stage(first, stop)

    def _masses(self, parity: int, reduced: Floats, octaves: Floats) -> Scaled:
        if self._jumps[parity].start == math.inf:
            return Scaled.of(np.zeros(len(reduced)))
        return self._jumps[parity].masses(reduced, octaves)

    def tail(self, n: Floats) -> Scaled:
        (fraction, shift), rows = np.frexp(n), Scaled(np.empty((2, len(n))), np.empty((2, len(n))))
        for parity in range(2):
            rows[parity] = self._masses(parity, 2 * fraction, shift - 1.0) / Scaled.of(n)
        return rows

    def far(self, log_n: Floats, law: Law) -> Scaled:
        masses = law.mass(log_n)
        if isinstance(law, Power) and (early := log_n < law.settled + 50).any():
            octaves, rest = np.divmod(log_n[early] / math.log(2), 1)
            masses[early] = self._masses(self._laws.index(law), 2**rest, octaves)
        return masses

    def laws(self) -> tuple[Law, Law]:
        return self._laws[0], self._laws[1]

    def bound(self, n: int, method: str) -> float:
        return 1e-13
