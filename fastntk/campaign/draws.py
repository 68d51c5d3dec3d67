"""Random kernels, and the places where each is most likely to go wrong.

Where a draw is held back, it is for the sake of the reference's time.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastntk._arguments import limits
from fastntk.campaign.families import Random, draw, log_length_scale, longest_row, on_sphere_only
from fastntk.coefficients import fitting
from fastntk.kernels import registry
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power import ExpPower
from fastntk.kernels.formula import Formula
from fastntk.kernels.networks import NTK
from fastntk.kernels.polynomial import Polynomial
from fastntk.reference.functions import model_of

_DENSE = 191  # past the usual seam
LOG_SAFE = 200.0  # log K(1); within it either way, rows of any scale drawn keep K(x, x) in range
_DEAR = 1000  # passes over a series
_CANCELLED_DIGITS = 120  # what the reference's quadrature can afford to lose in a shallow kernel


def drawable() -> list[type[Kernel]]:
    """Return the families that have a reference to be held against."""
    registered = [
        family for family in registry.families() if issubclass(family, Kernel) and family.reference
    ]
    return [*registered, Polynomial, Formula]


def _is_modest(kernel: Kernel) -> bool:
    """Say whether a kernel is of the kind that people combine."""
    source, scale = kernel._expansion.source, log_length_scale(kernel) or 0.0
    short = kernel._expansion.has_tail and source.passes <= 6 and source.seam <= 1024
    plain = (x.settled < 200 and getattr(x, "exponent", 0) > -4 for x in kernel._expansion.laws)
    return short and abs(kernel.trace(log=True)) < 20 and abs(scale) < 1 and all(plain)


class Draws(Random):
    def __init__(self, seed: str, families: Sequence[type[Kernel]] | None = None) -> None:
        super().__init__(seed)
        self._families = families or drawable()

    def kernel(self, with_words: bool = True) -> Kernel:
        """Draw from one family; by default, from those that the command has a word for."""
        return draw(self, [f for f in self._families if hasattr(f, "word") or not with_words])

    def _part(self) -> Kernel:
        if self.random() < 0.15:
            return draw(self, [Polynomial])
        for _ in range(100):
            if _is_modest(kernel := self.kernel()):
                break
        return kernel

    def _multiple(self) -> Kernel:
        factor: float = self.weighted(
            (1, 1), (2, self.spread(1e-2, 1e2)), (1, self.spread(1e-30, 1e30))
        )
        return factor * self._part()

    def _two_scales(self) -> Kernel:
        """Draw a sum whose terms fall a long way before a narrow part's bump, and some factor."""
        tabled = NTK(self.randrange(1, 3), activation=self.choice(["sigmoid", "silu", "tanh"]))
        wide, factor = self.choice([(tabled, None), (ExpPower(2, self.spread(0.3, 30)), tabled)])
        narrow = ExpPower(self.choice([2, 2, 1]), self.spread(2e-3, 3e-2))
        total = wide + self.spread(1e-20, 1) * narrow
        return total * factor if factor and self.random() < 0.7 else total

    def combination(self) -> Kernel:
        """Draw a kernel of any family, or one that is built from them."""
        constant = self.choice([0, self.spread(1e-3, 10)])
        makers = (
            (80, lambda: self.kernel(with_words=False)),
            (6, lambda: self.kernel().normalized()),
            (5, lambda: self._multiple() + self._multiple() + constant),
            (4, lambda: self._part() * self._part()),
            (3, self._two_scales),
            (2, lambda: self._part() ** self.randrange(2, 5)),
            (2, lambda: (self._multiple() + self._part()).normalized()),
            (1, lambda: (self._part() + 1) * self._part().normalized()),
        )
        kernel: Kernel = self.weighted(*makers)()
        return kernel

    def rival(self) -> Kernel:
        """Draw a kernel to compare with."""
        while True:
            source = (kernel := self.kernel())._expansion.source
            if source.seam * source.passes < _DEAR**2 or self.random() < 0.1:
                return kernel

    def dense(self, kernel: Kernel) -> int:
        """Draw the order up to which every coefficient is checked."""
        is_dear = not kernel._expansion.has_tail and kernel._expansion.source.passes > _DEAR
        return int(self.weighted((6, 63), (1, 127))) if is_dear else _DENSE

    def orders(self, kernel: Kernel) -> list[int]:
        """Draw a pair of orders: across the seam or the edge of a panel, in a bump, or anywhere."""
        source, part = kernel._expansion.source, self.randrange(fitting.PER_OCTAVE)
        if not kernel._expansion.has_tail:
            order = int(self.spread(_DENSE, min(source.last, 1e5 / source.passes + _DENSE)))
            return [order - 1, order] if order > 1.1 * _DENSE else []
        marks = [x for x in source.breakpoints() if math.log(512) < x < math.log(limits.ORDER)]
        order = self.weighted(
            (2 * (source.seam > _DENSE), source.seam),
            (1, int(2 ** self.randrange(9, 49) * (1 + part / fitting.PER_OCTAVE))),
            (4 * bool(marks), int(math.exp(self.choice(marks or [0])))),
            (1, int(self.spread(512, limits.ORDER))),
        )
        if order > (last := model_of(kernel).affordable()):
            order = int(min(source.seam, last))
        return [order - 1, order]

    def composed(self, kernel: Kernel) -> list[int]:
        """Draw, for half of the kernels, an order for composition alone that takes a second."""
        source = kernel._expansion.source
        last = min(5e4, 2e6 / source.passes, source.last_by_series, model_of(kernel).affordable())
        wanted = self.random() < 0.5 and last > _DENSE and kernel._expansion.has_tail
        return [int(self.spread(_DENSE, last))] if wanted else []

    def sphere(self, kernel: Kernel) -> tuple[int, int | None]:
        """Draw a dimension, and a last degree if the kernel has eigenvalues there."""
        dim = self.weighted((1, 2), (1, 3), (4, int(self.spread(4, limits.DIM))))
        return self._degree(kernel, dim, "sphere")

    def cube(self, kernel: Kernel) -> tuple[int, int | None]:
        most = max(limits.CUBE_DIM / kernel._expansion.source.passes, 30)
        return self._degree(kernel, int(self.spread(2, min(most, limits.CUBE_DIM))), "cube")

    def _degree(self, kernel: Kernel, dim: int, domain: str) -> tuple[int, int | None]:
        effort = min(max(math.sqrt(kernel._expansion.source.passes) / 3, 1), 6)
        degree = int(min(self.spread(3, 100 / effort), dim if domain == "cube" else math.inf))
        try:
            logs = kernel.eigenvalues(dim, degree, log=True, domain=domain)
        except ValueError:
            return dim, None
        lost = (logs.max() - logs > _CANCELLED_DIGITS / effort * math.log(10)) & np.isfinite(logs)
        if lost[0]:
            return dim, None
        return dim, int(lost.argmax()) - 1 if lost.any() else degree

    def points(self, kernel: Kernel) -> Any:
        """Draw rows that are equal, nearly equal, parallel, opposite, unrelated and zero.

        Some have mostly zeros in them, and some are float32.
        """
        dim = int(self.spread(1, 100))
        x, y, z = np.array([[self.gauss() for _ in range(dim)] for _ in range(3)])
        if self.random() < 0.3:
            x[1::2], y[1::3] = 0, 0
        near, scale = self.spread(1e-15, 1), self.weighted((2, 1), (1, self.spread(1e-100, 1e100)))
        rows = np.array([x, x, x + near * y, -3 * x + near * z, 0.7 * x, y, 0 * x])
        if on_sphere_only(kernel) or not self.randrange(5):
            rows = rows[:-1] / np.linalg.norm(rows[:-1], axis=1, keepdims=True)
        if not on_sphere_only(kernel):
            if (log_length := log_length_scale(kernel)) is not None:  # else entries would be 0 or 1
                scale = 10 ** min(max(log_length, -100), 100)
            elif kernel.trace(log=True) > LOG_SAFE:
                scale = min(scale, 1)
            if kernel.stationary:
                rows += self.weighted((1, 0), (1, self.spread(1, 1e8))) * z
            rows *= min(scale, longest_row(kernel) / np.linalg.norm(rows, axis=1).max())
        fits = 1e-20 < abs(rows).max() < 1e20
        return rows.astype(np.float32) if fits and self.random() < 0.2 else rows
