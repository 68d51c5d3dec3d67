"""Table 1 of Chen and Xu (arXiv 2009.10683), computed.

They prove that a deep NTK and the Laplace kernel have the same RKHS on the sphere, because the
Maclaurin coefficients of both fall like n^−1.5. Their table holds a_n·n^1.5 at n = 100 against its
limit, for the Laplace kernel and for N_k, the NTK of depth k.
"""

import math
from decimal import Context, Decimal
from typing import Any, NamedTuple, cast

from fastntk._arguments import checks, limits
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power import Laplace
from fastntk.kernels.networks import NTK

__all__ = ["Row", "table"]

BETAS = (1, 0)  # of the paper's networks, in the order of its table
DEPTHS = (1, 2, 3, 4)
_GUARD_DIGITS = 5
REMARK = "The paper names Laplace with sigma = 1, but predicts the limit of sigma = sqrt 2."


class Row(NamedTuple):
    """One kernel of the table."""

    name: str
    kernel: Kernel
    value: Any  # a_n·n^1.5, as a float or an mpf
    limit: Any  # of the value, along the orders of the same parity


def _row(name: str, kernel: Kernel, order: int) -> Row:
    law = kernel.asymptotics()
    value = kernel.coefficient(order) * order**-law.exponent
    return Row(name, kernel, value, limit=law.odd if order % 2 else law.even)


def _row_in_digits(name: str, kernel: Kernel, order: int, digits: int) -> Row:
    from fastntk import reference
    from fastntk.asymptotic import asymptotic_series
    from fastntk.reference.tools import context, export

    big = context(digits + _GUARD_DIGITS)
    value = big.convert(reference.coefficient(kernel, order, digits)) * big.sqrt(order) ** 3
    series = asymptotic_series(kernel, terms=1, digits=digits)
    (limit,) = series.odd if order % 2 else series.even
    return Row(name, kernel, export(value, digits), limit)


def table(order: int = 100, digits: int | None = None) -> list[Row]:
    """Return a_n·n^1.5 at n = `order`, beside its limit, for the paper's kernels.

    The paper names the Laplace kernel with σ = 1 but predicts the limit of the one with σ = √2, so
    both are here. With `digits`, the numbers are `mpmath.mpf` values that have so many.

    Examples
    --------
    >>> row = fastntk.paper.table()[5]
    >>> row.name, round(row.value, 6), round(row.limit, 6)
    ('N_4, beta = 1', 2.565592, 2.539745)
    """
    order = checks.whole("order", order, 1, limits.ORDER)
    root_two: float | Decimal = math.sqrt(2)
    if digits is not None:
        digits = checks.digits(digits)
        root_two = Decimal(2).sqrt(Context(prec=digits + _GUARD_DIGITS))
    kernels: dict[str, Kernel] = {
        "Laplace, sigma = 1": Laplace(),
        "Laplace, sigma = sqrt 2": Laplace(cast(float, root_two)),
        **{f"N_{depth}, beta = {beta}": NTK(depth, beta) for beta in BETAS for depth in DEPTHS},
    }
    if digits is None:
        return [_row(name, kernel, order) for name, kernel in kernels.items()]
    return [_row_in_digits(name, kernel, order, digits) for name, kernel in kernels.items()]
