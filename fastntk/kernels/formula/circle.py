"""A formula's first coefficients, by Cauchy's integral on a circle inside the unit disc.

On N points at a radius r with r^N = 2^−bits, each coefficient comes out to 2^−bits of the
function's size. The bits are raised until every coefficient stands clear of that floor. One that
stays under it, when it lies 1,100 bits below the last coefficient that stands clear, is zero.
"""

import math
from typing import Any, NamedTuple

import mpmath
import numpy as np

from fastntk._numerics.scaled import Scaled
from fastntk._runtime.progress import track
from fastntk.kernels.formula.function import FROM_M, ROUNDED, Function, context, log2

_CLEAR, _ZERO = 64, 1100  # bits
_GUARD = 64  # bits that the formula itself may cancel, at first
_MOST_BITS = 40_000
_WATCHED = 8  # negative orders, at which a function without singularities has nothing
_INSIDE = "the formula has a singularity inside the unit disc, or is not analytic there"


class Table(NamedTuple):
    rounded: Scaled
    terms: list[Any]  # in mpmath
    floor: int  # the log₂ of their error


def _transform(real: Any, imag: Any, roots: Any, bits: int) -> Any:
    """Return the real part of a Fourier transform in fixed point, by Stockham's algorithm."""
    real, imag, count = real[None], imag[None], len(real)
    while len(real) < count:
        half, (cosine, sine) = real.shape[1] // 2, roots[:, :: count // (2 * len(real)), None]
        x = real[:, half:] * cosine + imag[:, half:] * sine >> bits
        y = imag[:, half:] * cosine - real[:, half:] * sine >> bits
        real = np.vstack([real[:, :half] + x, real[:, :half] - x])
        imag = np.vstack([imag[:, :half] + y, imag[:, :half] - y])
    return real[:, 0]


def _sums(function: Function, count: int, bits: int, guard: int) -> tuple[list[Any], int, bool]:
    """Return the coefficients, the log₂ of their floor, and if the negative orders are quiet."""
    points = 1 << (3 * count // 2 + _WATCHED).bit_length()
    fixed = bits + bits * count // points + 32
    big = context(fixed + guard)
    radius = big.mpf(2) ** (-big.mpf(bits) / points)
    turn = big.expjpi(big.mpf(2) / points)
    roots = [big.mpc(1)]
    while len(roots) <= points // 2:
        roots.append(roots[-1] * turn)
    values = [function.finite(big, radius * root) for root in track(roots, "mpmath")]
    size = max(map(log2, [*values, function.top]))

    def parts(numbers: list[Any], unit: int) -> Any:
        pairs = [[int(big.ldexp(part(x), unit)) for x in numbers] for part in (big.re, big.im)]
        return np.array(pairs, object)

    real, imag = parts(values, fixed - size)
    circle = np.append(real, real[-2:0:-1]), np.append(imag, -imag[-2:0:-1])
    sums = _transform(*circle, parts(roots[:-1], fixed), fixed)
    scale, terms = big.ldexp(1, size - fixed) / points, []
    for total in sums[:count]:
        terms.append(total * scale)
        scale /= radius
    allowed = fixed - bits + bits * _WATCHED // points + points.bit_length() + 8
    return terms, size - bits + 8, max(abs(sums[-_WATCHED:])).bit_length() <= allowed


def _further_fall(sizes: list[int], count: int) -> float:
    """Guess the bits that coefficients lose up to an order, if their slope is linear in log n."""
    n = len(sizes) - 1
    early, middle, late = (max(sizes[k:]) for k in (n // 4, n // 2, n))
    before, slope = (early - middle) / (n / 4), (middle - late) / (n / 2)
    return (count - n) * (slope + max(slope - before, 0) * math.log2((n + count) / (1.5 * n)))


def _wanted(terms: list[Any], floor: int) -> int:
    """Return by how many bits the floor must still go down."""
    sizes = list(map(log2, terms))
    last, wanted = max(*sizes, floor), 0
    for size in sizes:
        if size > floor:
            last, wanted = size, max(wanted, floor + _CLEAR - size)
        else:
            wanted = max(wanted, floor + _ZERO - last)
    reached = max((n for n, size in enumerate(sizes) if size > floor), default=0)
    if wanted and reached > 16 and last < floor + _CLEAR:  # they have sunk, and will go on so
        return int(_further_fall(sizes[: reached + 1], len(sizes))) + _CLEAR
    return wanted


def coefficients(function: Function, count: int) -> Table:
    """Return a_0 … a_{count−1}."""
    function.check_unchanged()
    bits, guard = 128, _GUARD
    while True:
        terms, floor, is_quiet = _sums(function, count, bits, guard)
        if not is_quiet:
            if guard > 16 * _GUARD:
                raise ValueError(_INSIDE)
            guard *= 8
        elif wanted := _wanted(terms, floor):
            bits += max(wanted, bits // 4) + 16
            if bits > _MOST_BITS:
                raise ValueError(
                    f"the formula's coefficients before order {count} lie more than 12,000 digits "
                    "below its value at 1, which is out of reach"
                )
        else:
            break
    big, most = context(256), abs(function.top) * (1 + 1e-7)
    u = big.mpf(3) / 16
    if (
        abs(big.fsum(x * u**n for n, x in enumerate(terms)) - function.finite(big, u))
        > most * 2**-60
    ):
        raise ValueError(f"its series misses its value at u = 3/16, so {_INSIDE}, as with abs(u)")
    terms = [x if log2(x) > floor else big.zero for x in terms]
    if negative := [n for n, x in enumerate(terms) if x < 0]:
        first = terms[negative[0]]
        rounded = log2(first) < log2(function.top) - ROUNDED
        raise ValueError(
            f"the formula is no kernel, as its coefficient of order {negative[0]} is negative, "
            f"{mpmath.nstr(first)}" + f"; if float constants are the cause, {FROM_M}" * rounded
        )
    if big.fsum(terms) > most:
        raise ValueError(f"its coefficients add up to more than its value at 1, so {_INSIDE}")
    mantissas, exponents = zip(*map(big.frexp, terms), strict=True)
    return Table(Scaled.of(np.array(mantissas, float), exponents), terms, floor)
