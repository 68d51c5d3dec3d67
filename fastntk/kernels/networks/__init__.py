"""The kernels of a deep, fully connected ReLU network."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import numpy as np

from fastntk import gram
from fastntk._arguments import limits
from fastntk._arguments.parameters import Real, Whole
from fastntk._numerics import polynomials
from fastntk._runtime import threads
from fastntk._runtime.jit import jit
from fastntk._runtime.types import Floats
from fastntk.gram import rows
from fastntk.gram.tile import Tile
from fastntk.kernels.base import Kernel
from fastntk.kernels.networks import values
from fastntk.kernels.networks.coefficients import NetworkCoefficients

# A cosine's rounding error reaches an entry magnified by about min(depth/θ, 1/θ²).
_NEAR_PER_LAYER, _NEAR_AT_MOST = 0.004, 0.25
_WORK = 1 << 24  # layers times cosines in one compiled call


@jit
def _combine(a: Floats, b: Floats, x: Floats, y: Floats, bias: float, zero_b: float) -> None:
    """Turn A into ‖x‖‖y‖·A + bias·B."""
    for i in range(len(x)):
        for j in range(len(y)):
            a[i, j] = x[i] * y[j] * a[i, j] + bias * (b[i, j] if min(x[i], y[j]) else zero_b)


@dataclass(frozen=True)
class _Network(Kernel):
    depth: Annotated[int, Whole(0, limits.DEPTH)]

    _tangent: ClassVar[bool]
    _series_limit = limits.ORDER_BY_SERIES

    @property
    def _beta(self) -> float:
        return 0.0

    @property
    def _zero_row_b(self) -> float:
        """B at a row of zeros, where κ₀ = 1/2 in every layer."""
        return 2 - 0.5**self.depth

    def _check_order(self, order: object, method: str) -> int:
        order = super()._check_order(order, method)
        if method == "series" and self.depth * order > limits.LAYERS_TIMES_ORDERS:
            raise ValueError(
                f"depth times order must be at most 1e11 for the method series, not "
                f"{self.depth:,} times {order:,}; the method auto has no such limit"
            )
        return order

    def _coefficients(self) -> NetworkCoefficients:
        return NetworkCoefficients(self.depth, self._beta, self._tangent)

    def _values(self, u: Floats) -> Floats:
        if self.depth == 0:
            return u + self._beta**2

        def evaluate(span: slice) -> None:
            count = span.stop - span.start
            angles = polynomials.lanes(count)
            np.arccos(u[span], out=angles[:count])
            a, b = values.parts(self.depth, self._tangent, angles)
            u[span] = (a + self._beta**2 * b)[:count]

        threads.for_each(evaluate, threads.spans(0, len(u), _WORK // (self.depth + 512)))
        return u

    def _diagonal(self, points: rows.Rows) -> Floats:
        layers = self.depth + 1.0 if self._tangent else 1.0
        with np.errstate(over="ignore", under="ignore"):
            b = np.where(points.norm > 0, layers, self._zero_row_b)
            diagonal: Floats = points.norm**2 * layers + self._beta**2 * b
        if (too_large := diagonal > 1e308).any():
            raise ValueError(
                f"{points.name} must have rows short enough for K(x, x) to fit float64, "
                f"but row {too_large.argmax()} is not"
            )
        return diagonal

    def _entries(self, tile: Tile, by_log: str | None) -> Floats:
        near = min(_NEAR_PER_LAYER * (self.depth + 1), _NEAR_AT_MOST)
        a, b = map(tile.shaped, values.parts(self.depth, self._tangent, tile.angles(near)))
        if by_log:  # of β, the only continuous parameter
            a[:] = 0.0
        _combine(a, b, *tile.norms(), self._beta**2 * (2 if by_log else 1), self._zero_row_b)
        return a

    def _gram(self, x: Any, y: Any, out: Any, by_log: str | None = None) -> Floats:
        left, right = rows.read(x, y)
        for points in (left, right):
            self._diagonal(points)  # refuses an overflow; no other entry is larger
        cost = 2 * self.depth + 8
        return gram.matrix(left, right, lambda t: self._entries(t, by_log), cost, out, (x, y))


@dataclass(frozen=True)
class NTK(_Network):
    """The neural tangent kernel N_depth of a ReLU network with `depth` hidden layers.

        N₀ = u + β²        N_k = Σ_k + N_{k−1} κ₀(Σ_{k−1}) + β²        Σ_k = κ₁(Σ_{k−1})

    Parameters
    ----------
    depth : int
        From 0 to 1e5.
    beta : float
        The scale of the biases, which are trained but start at zero. This is not the `b_std` of
        neural-tangents.

    Examples
    --------
    >>> round(fastntk.NTK(depth=2, beta=1).coefficient(100) * 100**1.5, 6)
    0.776014
    """

    beta: Annotated[float, Real(-limits.BETA, limits.BETA, tuned=(1e-5, 1e5))] = 0.0

    _word = "ntk"
    _tangent = True

    @property
    def _beta(self) -> float:
        return math.fabs(self.beta)


@dataclass(frozen=True)
class NNGP(_Network):
    """The Gaussian process kernel Σ_depth of the same network: κ₁ iterated `depth` times.

    Parameters
    ----------
    depth : int
        From 0 to 1e5.

    Examples
    --------
    >>> round(fastntk.NNGP(depth=1)(0.0), 6)  # 1/π
    0.31831
    """

    _word = "nngp"
    _tangent = False
