"""Long tables of a kernel that has an asymptotic series: a head by power series, and then a tail.

The series diverges, and its last term is no bound on its error. So the head is carried past the
seam, and the tail is used only if it has met the head at all of those orders. From there on its
error falls faster than the coefficients do. A tail that fails gets more terms, more bits and a
later seam, until it passes or the head is the whole table.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from fastntk._runtime import mpf
from fastntk._runtime.progress import track
from fastntk._runtime.types import Big
from fastntk.reference.local import NoSeries, TooManyTerms
from fastntk.reference.model import LONGEST_TABLE, Model
from fastntk.reference.settling import Unresolved, context_of_bits, settled, shared_bits
from fastntk.reference.tail import Tail

# Returns the coefficients from one order up to but not including another.
Reader: TypeAlias = Callable[[int, int], list[Big]]

# The work of a head is its orders times its bits times its cost; 1e7 takes a few seconds.
MOST_WORK = 1e10
_MOST_HEAD_BITS = 3e8  # in all its orders, as a product takes many times that much memory

_CHECK_BITS = 4  # that a head and a tail have beyond those on which they must agree
_SEAM_BITS = 8  # that the last terms should have to spare at the seam
_TAIL_LOSS = 16  # a first guess, in bits
_ROUGH_TERMS = 8  # in the first run that measures that loss
_FAR_OUT = 16  # the order at which it is measured, over the table's last one
_BITS_PER_TERM = 3.6  # with more terms the expansions cost more than they save of the head
_ORDERS_PER_TERM = 8  # a table with fewer is quicker as a head alone
_LATE_SEAM = 40  # orders per term, past which twice the terms pay for themselves
_OVERLAP = 1.04  # the head's end, over the seam
_LEAST_OVERLAP = 8  # orders
_LONGEST_BATCH = 1 << 14  # orders that are summed together
_SUM_BITS = 12  # which a sum of a thousand kernels may lose


class HeadTooLong(ValueError):
    """A table would take a longer head than is allowed."""


class _Table(NamedTuple):
    """A head, and past it a tail, or else zeros."""

    head: list[Big]
    tail: Tail | None
    bits: int

    def _from_tail(self, first: int, stop: int) -> list[Big]:
        values: list[Big] = [mpf.exact(0, 0)] * (stop - first)
        if self.tail is not None:
            for orders in (range(first, stop, 2), range(first + 1, stop, 2)):
                if orders:
                    batch = self.tail.batch(orders, self.bits)
                    values[orders[0] - first :: 2] = mpf.approximations(*batch)
        return values

    def read(self, first: int, stop: int) -> list[Big]:
        values = [mpf.rounded(value, self.bits) for value in self.head[first:stop]]
        starts = []
        start = max(first, len(self.head))
        while start < stop:
            starts.append(start)
            start += min(2 * start, _LONGEST_BATCH)
        for start, end in track(list(zip(starts, [*starts[1:], stop], strict=False)), "mpmath"):
            values += self._from_tail(start, end)
        return values


def has_series(model: Model) -> bool:
    """Say whether a kernel has an asymptotic series, and with it the tables of this file."""
    try:
        return bool(model.singularities().generators)
    except NoSeries:
        return False


def _settled_tail(model: Model, terms: int, order: int, bits: int) -> Tail:
    """Return a tail whose roundings leave it so many bits far out, where no head can check it."""
    lowest_exponent = min(model.singularities().generators)
    tails: list[Tail] = []

    def compute(big: Any) -> list[Big]:
        # Few terms give a rough run's few bits. If they do not, that counts as a loss.
        highest = lowest_exponent + (terms if tails else min(terms, _ROUGH_TERMS))
        tails.append(Tail(big, model, highest))
        return tails[-1].at([_FAR_OUT * order, _FAR_OUT * order + 1])

    settled(compute, bits, _TAIL_LOSS + round(3 * math.log2(model.head_cost(bits))))
    return tails[-1]


def _meets(head: list[Big], tail: Tail, seam: int, bits: int) -> bool:
    """Say whether a tail has so many bits of the head at every order from the seam on."""
    big = context_of_bits(bits + _CHECK_BITS)
    try:
        values = _Table([], tail, bits + _CHECK_BITS).read(seam, len(head))
    except Unresolved:
        return False
    return all(
        value == exact or shared_bits(big, value, exact) >= bits
        for value, exact in zip(values, head[seam:], strict=True)
    )


def _with_tail(model: Model, order: int, bits: int, longest: int) -> _Table | None:
    """Return a table with a checked tail, or None if the head would reach `order` or `longest`."""
    latest = min(order, longest)
    terms = first_terms = int(bits / _BITS_PER_TERM) + 4
    tail_bits = bits + _CHECK_BITS
    seam = model.earliest_seam()
    lowest_exponent = min(model.singularities().generators)
    while max(seam, _ORDERS_PER_TERM * terms + 2 * lowest_exponent) < latest:
        tail = _settled_tail(model, terms, order, tail_bits)
        guess = tail.guess_seam(tail_bits + _SEAM_BITS, 2 * latest)
        if terms == first_terms and _LATE_SEAM * terms < guess < 2 * latest:
            terms *= 2  # which halves the seam
            continue
        seam = max(seam, guess)
        end = math.ceil(_OVERLAP * seam) + _LEAST_OVERLAP
        if end >= latest:
            break
        head = model.head(end, bits + _CHECK_BITS)
        if _meets(head, tail, seam, bits):
            return _Table(head, tail, bits)
        terms += terms // 4
        tail_bits += bits // 4 + 16
        seam += seam // 2
    return None


def _table(model: Model, order: int, bits: int, most_work: float, always: int) -> _Table:
    """Return the table of a kernel that is no sum."""
    if not model.singularities().generators:
        past_degree = 1
        while not (model.vanishes(past_degree) and model.vanishes(past_degree + 1)):
            past_degree *= 2
        return _Table(model.head(min(order, past_degree), bits), None, bits)

    longest = max(always, int(min(most_work / model.head_cost(bits), _MOST_HEAD_BITS) / bits))
    with contextlib.suppress(TooManyTerms):
        if table := _with_tail(model, order, bits, longest):
            return table
    if order > longest:
        raise HeadTooLong(
            f"order must be at most {longest:,} for this kernel at these digits, "
            "as its asymptotic series holds only from a later order"
        )
    return _Table(model.head(order, bits), None, bits)


def reader(
    model: Model, order: int, bits: int, most_work: float = MOST_WORK, always: int = LONGEST_TABLE
) -> Reader:
    """Return what reads a table up to an order, as true `mpf` values right to so many bits.

    Only heads are held. One of up to `always` orders is made whatever its work.
    """
    big = context_of_bits(bits + _SUM_BITS)
    parts = [part for _, part in model.summands(big)]
    if parts == [model]:
        return _table(model, order, bits, most_work, always).read

    weights = settled(lambda big: [x for x, _ in model.summands(big)], big.prec, _TAIL_LOSS)
    tables = [_table(part, order, bits + 1, most_work, always) for part in parts]

    def read(first: int, stop: int) -> list[Big]:
        columns = zip(*(table.read(first, stop) for table in tables), strict=True)
        return [mpf.rounded(big.fdot(weights, values), bits) for values in columns]

    return read
