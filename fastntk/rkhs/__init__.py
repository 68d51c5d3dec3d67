"""Inclusions between reproducing kernel Hilbert spaces, with their best constants."""

import math
from dataclasses import dataclass, field
from typing import Any

from fastntk._arguments import checks, limits
from fastntk._numerics.scaled import exp_beyond_range, text
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.kernels.exp_power import ExpPower
from fastntk.rkhs.ratios import CoefficientRatio, DensityRatio, EigenvalueRatio
from fastntk.rkhs.search import Bound, Ratio


@dataclass(frozen=True, repr=False)
class Comparison:
    """How the RKHS of `a` stands to that of `b`.

    Attributes
    ----------
    relation : str
        "equal", "smaller", "larger" or "incomparable", said of the RKHS of `a`.
    a_in_b, b_in_a : float
        The least C for which C·b − a is positive definite, and the reverse; inf if there is none.
        A constant outside float64's range is an `mpmath.mpf`, never inf or 0.
    log_a_in_b, log_b_in_a : float
        Their natural logarithms. If even these would overflow, reading them is an OverflowError.
    a_in_b_at, b_in_a_at : int, float or None
        The order, degree or t at which each constant is reached: inf for the limit, and None if
        there is no constant.
    """

    a: Kernel
    b: Kernel
    dim: int | None
    domain: str
    _bounds: tuple[Bound, Bound] = field(compare=False)

    @property
    def relation(self) -> str:
        inside, around = (bound.finite for bound in self._bounds)
        return (("incomparable", "larger"), ("smaller", "equal"))[inside][around]

    @property
    def variable(self) -> str:
        """What the places of the constants count: "n", "degree" or "t"."""
        return "t" if self.domain == "euclidean" else "degree" if self.dim else "n"

    def _log(self, which: int) -> float:
        bound = self._bounds[which]
        if bound.finite and bound.log == math.inf:
            raise OverflowError("the inclusion holds, but its constant is beyond exp(1e300)")
        return bound.log

    def _place(self, which: int) -> Any:
        bound = self._bounds[which]
        place = exp_beyond_range(bound.log_place) if bound.finite else None
        return (
            round(place) if place is not None and self.variable != "t" and place < 2**53 else place
        )

    log_a_in_b = property(lambda self: self._log(0))
    log_b_in_a = property(lambda self: self._log(1))
    a_in_b = property(lambda self: exp_beyond_range(self._log(0)))
    b_in_a = property(lambda self: exp_beyond_range(self._log(1)))
    a_in_b_at = property(lambda self: self._place(0))
    b_in_a_at = property(lambda self: self._place(1))

    def _constant_text(self, which: int) -> str:
        bound, place = self._bounds[which], self._place(which)
        if not bound.finite:
            return "inf (no inclusion)"
        if bound.log == math.inf:
            return "finite, but beyond exp(1e300)"
        size = text(bound.log, max(1, min(12, 14 - int(math.log10(1 + abs(bound.log))))))
        if bound.log_place == math.inf:
            return f"{size} in the limit"
        exact = isinstance(place, int) and place < 10**6  # a later peak is too flat to tell
        where = (
            f"at {self.variable} = {place}"
            if exact
            else f"near {self.variable} = {text(bound.log_place, 4)}"
        )
        return f"{size} {where}"

    def __str__(self) -> str:
        space = (
            f"the sphere of R^{self.dim}" if self.dim else "the sphere, in all dimensions at once"
        )
        link = {"equal": "equal to", "incomparable": "incomparable with"}
        return (
            f"On {'R^d' if self.domain == 'euclidean' else space}, the RKHS of {self.a} is "
            f"{link.get(self.relation, self.relation + ' than')} that of {self.b}.\n"
            f"a_in_b = {self._constant_text(0)}\nb_in_a = {self._constant_text(1)}"
        )

    def __repr__(self) -> str:
        constants = f"a_in_b = {self._constant_text(0)}, b_in_a = {self._constant_text(1)}"
        return f"<Comparison: {self.relation}, {constants}>"


def ratio(a: Kernel, b: Kernel, dim: int | None, domain: str) -> Ratio:
    """Return the ratio that decides a comparison."""
    if domain == "euclidean":
        if dim is not None:
            raise ValueError(
                "dim must be None for domain='euclidean', where one C serves every dim"
            )
        if not (
            isinstance(a, ExpPower)
            and isinstance(b, ExpPower)
            and min(a.gamma, b.gamma) < max(a.gamma, b.gamma) < 2
        ):
            raise ValueError(
                "domain='euclidean' takes two exponential power kernels with different gamma < 2, "
                f"not {a} and {b}"
            )
        return DensityRatio(a, b)
    for kernel in (a, b):
        least = limits.SIGMA_MIN_COMPARE if dim is None else limits.SIGMA_MIN_SPECTRUM
        kernel._require_sigma(least, "this comparison")
    pair = a._coefficients(), b._coefficients()
    return CoefficientRatio(*pair) if dim is None else EigenvalueRatio(*pair, dim)


def compare(a: Kernel, b: Kernel, dim: int | None = None, domain: str = "sphere") -> Comparison:
    """Compare two kernels' RKHS, and find the best constants of the inclusions.

    Parameters
    ----------
    a, b : Kernel
    dim : int, optional
        Compare on the sphere of R^dim alone. By default the constants hold in every dimension.
    domain : {"sphere", "euclidean"}
        On all of R^d, `a` and `b` must be exponential power kernels with different γ < 2.

    Examples
    --------
    >>> fastntk.compare(fastntk.NTK(depth=4, beta=1), fastntk.Laplace())
    <Comparison: equal, a_in_b = 16.5824866074 at n = 0, b_in_a = 0.157079632679 in the limit>
    """
    a, b = check_kernel("a", a), check_kernel("b", b)
    dim, domain = (
        dim if dim is None else checks.dim(dim),
        checks.choice("domain", domain, limits.DOMAINS),
    )
    decisive = ratio(a, b, dim, domain)
    return Comparison(a, b, dim, domain, (decisive.supremum(1), decisive.supremum(-1)))
