"""A campaign's case: a kernel and where to look at it, drawn from the seed and its number."""

import dataclasses
import math
import random
from typing import Any

import numpy as np

from fastntk import validation
from fastntk._arguments import limits
from fastntk._runtime.types import Floats
from fastntk._runtime.version import __version__
from fastntk.kernels import NNGP, NTK, ExpPower, Kernel, Laplace
from fastntk.tail import SEAM, panels

_CANCELLED_DIGITS = 120  # what the reference's quadrature can afford to lose in each case


class Draws(random.Random):
    """Random kernels, and the places where each is most likely to go wrong."""

    def spread(self, low: float, high: float) -> float:
        """Draw with a uniform logarithm."""
        return min(max(math.exp(self.uniform(math.log(low), math.log(high))), low), high)

    def weighted(self, *options: tuple[int, Any]) -> Any:
        return self.choices([value for _, value in options], [weight for weight, _ in options])[0]

    def kernel(self) -> Kernel:
        """Draw from the whole allowed range, with most weight where people work."""
        spread = self.spread
        depth = self.weighted(
            (1, 0), (3, 1), (14, int(spread(2, 30))), (6, int(spread(30, 1e5))), (1, limits.DEPTH)
        )
        beta = self.weighted(
            (2, 0), (1, 1), (5, spread(0.01, 100)), (2, spread(1 / limits.BETA, limits.BETA))
        )
        gamma = self.weighted(
            (14, 2 - self.uniform(0, 2)),
            (10, 2 - spread(3e-16, 0.1)),
            (10, spread(1e-8, 0.2)),
            (5, 2),
            (1, spread(limits.GAMMA_MIN, 1e-8)),
        )
        sigma = self.weighted(
            (22, spread(0.01, 100)),
            (10, spread(1e-8, 0.01)),
            (5, spread(100, 1e12)),
            (2, spread(limits.SIGMA_MIN, 1e-8)),
            (1, spread(1e12, limits.SIGMA_MAX)),
        )
        kernel: Kernel = self.weighted(
            (7, NTK(depth, beta)),
            (3, NNGP(depth)),
            (8, ExpPower(gamma, sigma)),
            (2, Laplace(sigma)),
        )
        return kernel

    def orders(self, kernel: Kernel) -> list[int]:
        """Draw a pair across the edge of a panel, and a pair anywhere or in the kernel's bulk."""
        part = self.randrange(panels.PER_OCTAVE) / panels.PER_OCTAVE
        edge, other = int(2 ** self.randrange(9, 49) * (1 + part)), self.spread(512, limits.ORDER)
        if isinstance(kernel, ExpPower):
            bulk = math.log(2) - 2 * math.log(kernel.sigma) / kernel.gamma
            width = max(1 - kernel.gamma / 2, kernel.sigma**0.5)
            if math.log(512) < (near := bulk + 3 * self.gauss() * width) < math.log(limits.ORDER):
                other = math.exp(near)
        return [edge - 1, edge, int(other) - 1, int(other)]

    def composed(self, kernel: Kernel) -> int:
        """Draw an order for composition alone, as far out as a second's work reaches."""
        return int(self.spread(SEAM, 2 * SEAM + min(5e4, 2e6 / (1 + getattr(kernel, "depth", 0)))))

    def sphere(self, kernel: Kernel) -> tuple[int, int]:
        dim = self.weighted((1, 2), (1, 3), (4, int(self.spread(4, limits.DIM))))
        per_degree = math.log10(dim) / 2
        if isinstance(kernel, ExpPower) and kernel.gamma == 2:
            per_degree += max(0, math.log10(kernel.sigma))
        return dim, min(int(self.spread(3, 100)), int(_CANCELLED_DIGITS / per_degree))

    def points(self, kernel: Kernel) -> Floats:
        """Draw rows that are equal, nearly equal, parallel, opposite, unrelated and zero."""
        dim = int(self.spread(1, 100))
        x, y, z = np.array([[self.gauss() for _ in range(dim)] for _ in range(3)])
        near, scale = self.spread(1e-15, 1), self.weighted((2, 1), (1, self.spread(1e-100, 1e100)))
        rows = np.array([x, x, x + near * y, -3 * x + near * z, 0.7 * x, y, 0 * x])
        if isinstance(kernel, ExpPower):  # most entries would be 0 or 1 at other scales
            scale = 10 ** min(max(math.log10(kernel.sigma) / kernel.gamma, -100), 100)
            rows += self.weighted((1, 0), (1, self.spread(1, 1e8))) * z
        scaled: Floats = rows * scale
        return scaled


def run_case(seed: int, case: int) -> dict[str, Any]:
    """Check one case, and return its record. An exception is a finding, unless the machine's."""
    draws = Draws(f"{seed}:{case}")
    kernel = draws.kernel()
    far, (dim, degree), points = draws.orders(kernel), draws.sphere(kernel), draws.points(kernel)
    checks, crash = [], None
    try:
        checks.append(validation.check_coefficients(kernel, 2 * SEAM - 1, far, "auto"))
        checks.append(
            validation.check_coefficients(kernel, SEAM - 1, [draws.composed(kernel)], "series")
        )
        checks.append(validation.check_gram(kernel, points))
        if getattr(kernel, "sigma", 1) >= limits.SIGMA_MIN_SPECTRUM:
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
