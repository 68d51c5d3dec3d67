"""A campaign's case: a kernel and where to look at it, drawn from the seed and its number."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from fastntk import validation
from fastntk._arguments import limits
from fastntk._arguments.draws import Draws as PlainDraws
from fastntk._runtime.types import Floats
from fastntk._runtime.version import __version__
from fastntk.coefficients import fitting
from fastntk.kernels import registry
from fastntk.kernels.base import Kernel

_DENSE = 191  # every order up to here is checked, on both sides of the usual seam
_CANCELLED_DIGITS = 120  # what the reference's quadrature can afford to lose in each case
_LOG_SAFE = 200.0  # log K(1); within it either way, rows of any scale drawn keep K(x, x) in range


def drawable() -> list[type[Kernel]]:
    """Return the families that have a reference to be held against."""
    return [family for family in registry.families() if family.reference]


class Draws(PlainDraws):
    """Random kernels, and the places where each is most likely to go wrong."""

    def kernel(self, families: Sequence[type[Kernel]] | None = None) -> Kernel:
        family: type[Kernel] = self.weighted(*((f.popularity, f) for f in families or drawable()))
        return family.draw(self)

    def orders(self, kernel: Kernel) -> list[int]:
        """Draw a pair across the edge of a panel or the seam, and a pair anywhere or in a bump."""
        source, part = kernel.expansion.source, self.randrange(fitting.PER_OCTAVE)
        edge = int(2 ** self.randrange(9, 49) * (1 + part / fitting.PER_OCTAVE))
        other = self.spread(512, limits.ORDER)
        if marks := [x for x in source.landmarks() if math.log(512) < x < math.log(limits.ORDER)]:
            other = math.exp(self.choice(marks))
        if source.seam > _DENSE:
            edge = self.choice([edge, source.seam])
        if not kernel.expansion.has_tail:
            edge, other = (
                int(self.spread(_DENSE, min(source.last, 250 + 1e5 / source.passes)))
                for _ in range(2)
            )
        return [edge - 1, edge, int(other) - 1, int(other)]

    def composed(self, kernel: Kernel) -> int:
        """Draw an order for composition alone, as far out as a second's work reaches."""
        source = kernel.expansion.source
        return int(self.spread(64, min(128 + min(5e4, 2e6 / source.passes), source.last)))

    def sphere(self, kernel: Kernel) -> tuple[int, int | None]:
        """Draw a dimension, and a last degree if the kernel has eigenvalues there."""
        dim = self.weighted((1, 2), (1, 3), (4, int(self.spread(4, limits.DIM))))
        degree = int(self.spread(3, 100))
        try:
            logs = kernel.eigenvalues(dim, degree, log=True)
        except ValueError:
            return dim, None
        affordable = _CANCELLED_DIGITS if kernel.expansion.has_tail else _CANCELLED_DIGITS / 6
        lost = (logs.max() - logs > affordable * math.log(10)) & np.isfinite(logs)
        return dim, max(int(lost.argmax()) - 1, 0) if lost.any() else degree

    def points(self, kernel: Kernel) -> Floats:
        """Draw rows that are equal, nearly equal, parallel, opposite, unrelated and zero."""
        dim = int(self.spread(1, 100))
        x, y, z = np.array([[self.gauss() for _ in range(dim)] for _ in range(3)])
        near, scale = self.spread(1e-15, 1), self.weighted((2, 1), (1, self.spread(1e-100, 1e100)))
        rows = np.array([x, x, x + near * y, -3 * x + near * z, 0.7 * x, y, 0 * x])
        if kernel.on_sphere_only or not self.randrange(5):
            rows = rows[:-1] / np.linalg.norm(rows[:-1], axis=1, keepdims=True)
        if kernel.on_sphere_only:
            return rows
        if (log_length := kernel.length_scale()) is not None:  # else entries would be 0 or 1
            scale = 10 ** min(max(log_length, -100), 100)
        elif kernel.log_trace() > _LOG_SAFE:
            scale = min(scale, 1)
        if kernel.stationary:
            rows += self.weighted((1, 0), (1, self.spread(1, 1e8))) * z
        scaled: Floats = rows * min(
            scale, kernel.longest_row() / np.linalg.norm(rows, axis=1).max()
        )
        return scaled


def run_case(
    seed: int, case: int, families: Sequence[type[Kernel]] | None = None
) -> dict[str, Any]:
    """Check one case, and return its record. An exception is a finding, unless the machine's."""
    draws = Draws(f"{seed}:{case}")
    kernel = draws.kernel(families)
    checks, crash, dim = [], None, 0
    try:
        dim, degree = draws.sphere(kernel)
        checks.append(validation.check_coefficients(kernel, _DENSE, draws.orders(kernel), "auto"))
        checks.append(validation.check_coefficients(kernel, 63, [draws.composed(kernel)], "series"))
        if kernel.log_trace() < 3 * _LOG_SAFE:
            checks.append(validation.check_gram(kernel, draws.points(kernel)))
        if degree is not None:
            checks.append(validation.check_eigenvalues(kernel, dim, degree))
    except (OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        crash = f"{type(error).__name__}: {error}"
    return {
        "version": __version__,
        "seed": seed,
        "case": case,
        "kernel": str(kernel),
        "dim": dim,
        "ok": crash is None and all(check.ok for check in checks),
        "crash": crash,
        "checks": [dataclasses.asdict(check) for check in checks],
    }
