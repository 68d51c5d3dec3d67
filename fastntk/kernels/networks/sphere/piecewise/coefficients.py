"""The coefficients of the networks' kernels."""

import math
from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk._numerics.scaled import Scaled
from fastntk._runtime.types import Floats, Integers
from fastntk.coefficients import Coefficients, bounds, cuts, panels
from fastntk.coefficients.interface import seam_from
from fastntk.coefficients.laws import Finite, Law, Power
from fastntk.kernels.networks.layers.deficits import Local
from fastntk.kernels.networks.layers.network import Network
from fastntk.kernels.networks.layers.piecewise import scales
from fastntk.kernels.networks.layers.piecewise.arc_cosine import local
from fastntk.kernels.networks.layers.piecewise.block import Block, blocks_in
from fastntk.kernels.networks.layers.piecewise.scales import Sources
from fastntk.kernels.networks.sphere import jets
from fastntk.kernels.networks.sphere.piecewise import cuts as branch_cuts
from fastntk.kernels.networks.sphere.piecewise.series import compose
from fastntk.series.jets import Jets

_MISSED = 40.0  # n times the distance of the branch points that the cuts miss
_GONE = 50.0  # n·log R, from which the second cut adds nothing
_DIRECT, _STAGES = (
    512,
    (1024, 8192, 131072),
)  # lengths of series for the head; the first by direct sums
_LIMIT_NODE = 200 * cuts.PER_OCTAVE  # so near the branch point, a jump is its leading power


class NetworkCoefficients(Coefficients):
    """The kernel has branch points at u = 1 and at u = −R, where the input's correlation is −1."""

    last_by_series = limits.ORDER_BY_SERIES

    def __init__(self, network: Network, blocks: Floats) -> None:
        self._network, self._depth, self._blocks = network, network.depth, blocks
        self.passes = self._depth + 1
        line = network.input
        self._lead = 2 * line.bias_var / line.weight_var  # R − 1
        # N₀ is a multiple of Σ₀, plus β² and this constant. If that is negative, R is above 3.
        self._constant = line.bias_var * (line.bias_gain - line.gain)
        first = Block._make(blocks[0].tolist() if self._depth else [0.0] * len(Block._fields))
        is_even = self._depth < 2 or not first.orthogonal_factor  # as for abs
        self._symmetric = is_even and (self._constant >= 0 or not self._depth)
        self._jumps: tuple[int, Floats] | None = None  # the first node, and the table from it on
        self._make_parts()
        if not self._symmetric:
            self._place_seam(_MISSED / (first.clearance + math.log1p(self._lead)))

    def _place_seam(self, least: float) -> None:
        """A block that leaves −1 near ±1 puts more branch points as near to −R, off the cut."""
        self.seam = seam_from(least)
        self.has_dear_tail = self.seam > 2 * _STAGES[0]
        if least > limits.SEAM:
            self.last = limits.SEAM
            self.why_no_further = (
                "this network is so nearly linear, or so nearly even, that only composition gives "
                f"its coefficients below order {least:.2g}, and that stops at 1e6"
            )

    def _make_parts(self) -> None:
        """Split a symmetric kernel into its even and its odd part, so that nothing cancels."""
        network, beta = self._network, self._network.beta
        if not (self._symmetric and self._depth and (beta or self._constant)):
            whole = scales.plan_for(network, self._blocks)
            mantissa, exponent = float(whole.unit.mantissa), float(whole.unit.exponent)
            self._parts = [branch_cuts.Part(whole, float(self._symmetric), (mantissa, mantissa))]
            self._exponents = [exponent, exponent]
            self.may_overflow = bool(whole.top.exponent > 1000)
            return
        first = network.input
        network = network._replace(input=first._replace(bias_gain=first.gain))
        constant = math.hypot(beta, math.sqrt(self._constant / first.beta_gain))
        even, odd = (
            scales.plan_for(network, self._blocks, x)
            for x in (Sources(1.0, 0.0, beta), Sources(0.0, constant, 0.0))
        )
        units = [float(even.unit.exponent), float(odd.unit.exponent)]
        self._parts, self._exponents = [], [max(units)] * 2 if self._lead else units
        for part, symmetry in ((even, 1.0), (odd, -1.0)):
            shifts = (min(float(part.unit.exponent) - exponent, 0) for exponent in self._exponents)
            for_even, for_odd = (part.unit.mantissa * 2.0**shift for shift in shifts)
            self._parts.append(branch_cuts.Part(part, symmetry, (for_even, for_odd)))

    def check_series(self, order: int) -> int:
        order, depth = super().check_series(order), self._depth
        if depth * order > limits.LAYERS_TIMES_ORDERS:
            raise ValueError(
                f"depth times order must be at most 1e11 for the method series, not {depth:,} "
                f"times {order:,}; the method auto has no such limit"
            )
        return order

    def series(self, order: int) -> Scaled:
        total = compose(self._network, self._parts[0].plan, order)
        for part in self._parts[1:]:
            total += compose(self._network, part.plan, order)
        return total

    def stage(self, first: int, stop: int) -> int:
        """Only the direct sums give bits that do not depend on the length."""
        if first < _DIRECT:
            return min(stop, _DIRECT)
        return min([super().stage(first, stop), *(length for length in _STAGES if length > first)])

    def jets(self, t: Floats, counts: Integers) -> Jets | None:
        layers: Any = self._network.layers
        count = int(counts.max())

        def at(k: int, below: Floats, above: Floats) -> Local:
            return local(layers[k].activation.left_slope, below, above, count)

        return jets.through(self._network, at, t, count)

    def log_rests(self, stop: int) -> Floats:
        """No layer widens an acute angle θ, so K(1) − K(cos θ) ≤ K(1)·(1 − cos θ + Σ kink·θ/π).

        At cos θ = 1 − 1/n, that is at least 1 − 1/e of the rest from n on.
        """
        gaps, kinks = (
            1 / np.maximum(bounds.ladder(stop), 1),
            sum(x.kink * x.length for x in blocks_in(self._blocks)),
        )
        shares = (gaps + kinks * np.sqrt(gaps / 2)) / -math.expm1(-1)
        return np.tile(
            np.log(shares) + scales.plan_for(self._network, self._blocks).top.log(), (2, 1)
        )

    def seconds(self, length: int) -> float:
        return super().seconds(self.stage(length - 1, length))

    def bound(self, n: int, method: str) -> float:
        is_plain = all(
            (x.growth, x.share, x.clearance, x.gain) == (1, 1, 1, 1)
            for x in blocks_in(self._blocks)
        )
        if is_plain and not self._network.has_random_biases:  # which rounds nothing systematically
            return super().bound(n, method)
        composed = method == "series" or (self.seam > Coefficients.seam and n < self.seam)
        return 1e-13 + 2e-16 * self._depth + 5e-16 * n * composed

    def _table(self, first: int, stop: int) -> tuple[int, Floats]:
        """Return jumps from some node at or before `first`. A pass through 1e5 layers is dear."""
        lead = self._lead if self.seam * math.log1p(self._lead) < _GONE else math.inf
        if self._jumps is None:
            start, table = first, branch_cuts.jumps(self._network, self._parts, first, stop, lead)
        else:
            start, table = self._jumps
            if first < start:
                earlier = branch_cuts.jumps(self._network, self._parts, first, start, lead)
                start, table = first, np.hstack([earlier[:, : start - first], table])
            if stop > (end := start + table.shape[1]):
                table = np.hstack(
                    [table, branch_cuts.jumps(self._network, self._parts, end, stop, lead)]
                )
        self._jumps = start, table
        return start, table

    def tail(self, n: Floats) -> Scaled:
        depth = self._depth
        if depth == 0:
            return Scaled.of(np.zeros((2, len(n))))
        # The integrand falls like t^(1 + power) once t is below both 1/n and 1/depth².
        halvings = 56 / (1 + self._power) + math.log2(max(1, depth**2 / self.seam))
        count, (low, high) = cuts.node_count(halvings), cuts.node_range(n)
        start, table = self._table(low, high + count)
        origin = -cuts.REACH - start
        return cuts.integrate(n, table, origin, cuts.PER_OCTAVE, count, *self._exponents)

    @property
    def _power(self) -> float:
        """That of the kernel's singularities."""
        return 0.5 if self._network.tangent else 1.5

    def log_radii(self) -> Floats:
        return panels.ZERO_LOG_RADII

    def laws(self) -> tuple[Law, Law]:
        network = self._network
        if self._depth == 0:
            return Finite(0), Finite(1)
        lead = math.inf if self._lead else 0.0
        jumps = branch_cuts.jumps(network, self._parts, _LIMIT_NODE, _LIMIT_NODE + 1, lead)[:, 0]
        factor = math.gamma(1 + self._power) / math.pi
        shift = self._power * _LIMIT_NODE / cuts.PER_OCTAVE
        constants = Scaled.of(jumps * factor, np.add(self._exponents, shift))
        # The corrections are of size depth/√n, and R^−n.
        settled = 2 * math.log(self._depth + 1) + 70
        if self._lead:
            settled = max(settled, math.log(4 * _GONE / self._lead))
        even, odd = (Power(constants[parity], -1 - self._power, settled) for parity in range(2))
        return even, odd if jumps[1] else Finite(1)
