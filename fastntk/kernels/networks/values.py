"""The layer recursion on many real angles at once, for `kernel(u)` and Gram matrices.

A layer is two polynomials in θ, with no inverse cosine and no square root. N_k = A + β²B is carried
as the amounts by which A and B fall short of k + 1, their value at θ = 0.
"""

import functools
import math

from fastntk._numerics import polynomials
from fastntk._numerics.compensated import add
from fastntk._numerics.polynomials import LANES, evaluate
from fastntk._runtime.jit import jit
from fastntk._runtime.simd import load, repeat, store
from fastntk._runtime.types import Floats
from fastntk.kernels.networks import relu


@functools.cache
def _fits(high: float) -> tuple[Floats, Floats]:
    """Return polynomials for shrinkage/θ² in θ, and for (1 − cos θ)/θ² in θ², up to θ = high."""
    return (
        polynomials.fit(lambda big, x: relu.shrinkage_precisely(big, x) / x**2, high),
        polynomials.fit(lambda big, x: (1 - big.cos(big.sqrt(x))) / x, high**2),
    )


@jit
def _layers(
    a: Floats,
    b: Floats,
    depth: int,
    tangent: bool,
    first: tuple[Floats, Floats],
    later: tuple[Floats, Floats],
) -> None:
    zero = repeat(0.0, LANES)
    for at in range(0, len(a), LANES):
        angle = (load(a, at, LANES), zero)
        square = angle[0] * angle[0]
        short_a, short_b = (square * evaluate(first[1], square), zero), (zero, zero)
        for k in range(1, depth + 1):
            loss = angle[0] * (1 / math.pi)  # 1 − κ₀
            shrinkage = evaluate(first[0], angle[0]) if k == 1 else evaluate(later[0], angle[0])
            angle = add(angle[0], angle[1], (0.0 - square) * shrinkage)
            square = angle[0] * angle[0]
            if tangent:
                versine = square * evaluate(later[1], square)
                short_a = add(short_a[0], short_a[1], versine + (float(k) - short_a[0]) * loss)
                short_b = add(short_b[0], short_b[1], (float(k) - short_b[0]) * loss)
        if tangent:
            store(a, at, (depth + 1.0) - short_a[0])
            store(b, at, (depth + 1.0) - short_b[0])
        else:
            store(a, at, 1.0 - square * evaluate(later[1] if depth else first[1], square))


def parts(depth: int, tangent: bool, angles: Floats) -> tuple[Floats, Floats]:
    """Return A and B at angles from `polynomials.lanes`, which become A. For Σ, B is of no use."""
    b = polynomials.lanes(len(angles)) if tangent else angles
    _layers(angles, b, depth, tangent, _fits(math.pi), _fits(math.pi / 2))
    return angles, b
