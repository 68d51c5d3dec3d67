"""Table 1 of Chen and Xu (arXiv 2009.10683), computed.

They prove that a deep NTK and the Laplace kernel have the same RKHS on the sphere, because the
Maclaurin coefficients of both fall like n^−1.5. Their table holds a_n·n^1.5 at n = 100 against its
limit, for the Laplace kernel and for N_k, the NTK of depth k.
"""

import math
from typing import NamedTuple

from fastntk._arguments import checks, limits
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power import Laplace
from fastntk.kernels.networks import NTK

__all__ = ["Row", "table"]

BETAS = (1, 0)  # of the paper's networks, in the order of its table
DEPTHS = (1, 2, 3, 4)
REMARK = "The paper names Laplace with sigma = 1, but predicts the limit of sigma = sqrt 2."


class Row(NamedTuple):
    """One kernel of the table."""

    name: str
    kernel: Kernel
    value: float  # a_n·n^1.5
    limit: float  # of the value, along the orders of the same parity


def table(order: int = 100) -> list[Row]:
    """Return a_n·n^1.5 at n = `order`, beside its limit, for the paper's kernels.

    The paper names the Laplace kernel with σ = 1 but predicts the limit of the one with σ = √2, so
    both are here.

    Examples
    --------
    >>> row = fastntk.paper.table()[5]
    >>> row.name, round(row.value, 6), round(row.limit, 6)
    ('N_4, beta = 1', 2.565592, 2.539745)
    """
    order = checks.whole("order", order, 1, limits.ORDER)
    kernels: dict[str, Kernel] = {
        "Laplace, sigma = 1": Laplace(),
        "Laplace, sigma = sqrt 2": Laplace(math.sqrt(2)),
        **{f"N_{depth}, beta = {beta}": NTK(depth, beta) for beta in BETAS for depth in DEPTHS},
    }
    rows = []
    for name, kernel in kernels.items():
        law = kernel.asymptotics()
        value = kernel.coefficient(order) * order**-law.exponent
        limit = law.odd if order % 2 else law.even
        rows.append(Row(name, kernel, value, limit))
    return rows
