"""What a table leaves out, from the kernel's jets near ±1.

With T_N the table's polynomial, K − T_N is nothing but on two small caps around ±1. The share of
a_n in S_m integrates over log g to a_n/m, whatever n is. So the jets of K − T_N give the missing
mass, and with another weight the missing part of an eigenvalue. The higher m is, the less of the
table is left on the caps to cancel. All these integrands are smooth in log t, and vanish at both
ends, so the trapezoid rule takes them.
"""

import math
from typing import NamedTuple, cast

import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import bounds
from fastntk.coefficients.expansion import Expansion
from fastntk.series import jets
from fastntk.series.jets import Jets

_NOISE = 3e-14  # of a jet's terms, and of the table's part in them
NEGLIGIBLE = 1e-13  # of a result, for what lies nearer to ±1 than the last node
DEPTHS = -np.arange(116.0)  # logarithms of the gaps at which the nodes may end
_MOST_ORDERS = 10**5  # at which a tail is sampled
_MASS_TERM = 8  # the m that gives the missing mass


class Sum(NamedTuple):
    """Values and their absolute errors, in one unit."""

    values: Floats
    errors: Floats
    unit: Scaled


def _from_terms(
    orders: list[Floats], terms: list[Scaled], t: Floats, count: int, unit: Scaled
) -> Jets:
    even, odd = (
        jets.of_terms(n, (x / unit).value(), t, count) for n, x in zip(orders, terms, strict=True)
    )
    return Jets(even + odd, even - odd, unit, parts=np.array([even, odd]))


def _from_tail(expansion: Expansion, t: Floats, count: int) -> Jets | None:
    seam, marks = expansion.source.seam, expansion.source.breakpoints()
    last = min(jets.GONE / t[-1], max(law.reach(count) for law in expansion.laws) + 1)
    step = np.diff(marks).min(initial=2 * jets.STEP) / 2
    if math.log(last + 1) > step * _MOST_ORDERS:
        return None
    nodes, weights = jets.stretched_rule(last, step)
    head, orders, terms = expansion.first(seam), [], []
    for parity in range(2):
        n = seam + parity + 2 * nodes
        orders.append(np.append(np.arange(parity, seam, 2.0), n))
        terms.append(Scaled.join(head[parity::2], expansion.tail(n)[parity] * Scaled.of(weights)))
    return _from_terms(orders, terms, t, count, Scaled.join(*terms).sum())


def jets_of(expansion: Expansion, t: Floats, counts: Integers) -> Jets | None:
    """Return those of any kernel that has them, as `Coefficients.jets` does."""
    asked, found = expansion.last_jets  # the factors of a power ask again and again
    if asked is not t:
        if expansion.by_table:
            found = expansion.source.jets(t, counts)
        else:
            found = _from_tail(expansion, t, int(counts.max()))
        expansion.last_jets = t, found
    return found


def log_depths(expansion: Expansion, stop: int, m: int) -> Floats:
    """Return bounds on how much of the rest lies past S_{m−1}, at each of the `DEPTHS`."""
    n = bounds.ladder(stop)
    rests = bounds.rests_at(expansion, stop, n[n >= stop]).max(axis=0)
    reach = np.log(np.append(n[n > stop], 1e300))
    shares = np.minimum(m * (DEPTHS[:, None] + reach) - math.lgamma(m + 1), 0)
    return np.asarray((rests + shares).max(axis=1) + math.log(len(rests)))


class Caps:
    """The nodes for a table of some length, with the jets of K − T_N at them.

    The integrands are like gamma densities of up to some `shape`, and may oscillate like
    cos(degree·θ). `depths[m]` is the log g down to which S_m is needed.
    """

    def __init__(self, stop: int, shape: float, degree: float, depths: Floats) -> None:
        widest = (shape + math.sqrt(80 * shape) + 38) / stop
        self.stop, band = stop, math.sqrt(76 * shape) + 14 + degree * math.sqrt(min(widest, 2) / 2)
        log_t = np.arange(
            math.log(widest), min(depths.min(), math.log(widest)) - 1, -2 * math.pi / band
        )
        self.t, self.gaps = np.exp(log_t), -np.expm1(-np.exp(log_t))
        self.weights = 2 * math.pi / band * self.t / np.expm1(self.t)  # for an integral over log g
        needed = np.minimum.accumulate(depths[::-1])[::-1, None] - 1 <= log_t
        self._counts = np.maximum(needed.sum(axis=0), 1)
        self._counts[0] = len(depths)

    def rests(self, expansion: Expansion) -> Sum | None:
        """Return the jets of the even and of the odd part of K − T_N."""
        if (whole := jets_of(expansion, self.t, self._counts)) is None:
            return None
        table, n = expansion.first(self.stop), np.arange(float(self.stop))
        count = len(whole.right)
        own = _from_terms([n[::2], n[1::2]], [table[::2], table[1::2]], self.t, count, whole.unit)
        parts, sizes = (
            np.array([whole.right + whole.left, whole.right - whole.left]) / 2,
            whole.right,
        )
        if whole.parts is not None:
            parts = sizes = whole.parts
        wanted, errors = np.arange(count)[:, None] < self._counts, _NOISE * sizes + whole.floor
        errors = np.broadcast_to(errors * wanted, parts.shape)
        return Sum((parts - cast(Floats, own.parts)) * wanted, errors, whole.unit)


def missing_mass(expansion: Expansion, stop: int, log_least: float) -> Sum | None:
    """Return the even, the odd and the whole sum from `stop` on, as they count beside e^least."""
    left_out = log_depths(expansion, stop, _MASS_TERM)
    if (enough := left_out < log_least + math.log(NEGLIGIBLE)).any():
        caps = Caps(stop, _MASS_TERM, 0, np.full(_MASS_TERM + 1, DEPTHS[enough.argmax()]))
        if (found := caps.rests(expansion)) is None:
            return None
        weights = _MASS_TERM * caps.weights
        values, errors = found.values[:, -1] @ weights, found.errors[:, -1] @ weights
        return Sum(np.append(values, values.sum()), np.append(errors, errors.sum()), found.unit)
    if (ends := jets_of(expansion, np.exp(DEPTHS[-1:]), np.ones(1, np.int64))) is None:
        return None
    right, left = ends.right[0, 0], ends.left[0, 0]
    whole, errors = right, np.full(3, np.exp(left_out[-1] - ends.unit.log()))
    if expansion.trace:
        whole = (expansion.trace() / ends.unit).value()
        errors = abs(whole - right) * np.array([1, 1, 0])
    table = (expansion.first(stop) / ends.unit).value()
    listed = np.array([table[::2].sum(), table[1::2].sum(), table.sum()])
    values = np.array([(right + left) / 2, (right - left) / 2, whole]) - listed
    return Sum(values, errors + _NOISE * whole, ends.unit)
