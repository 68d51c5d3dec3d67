"""A case's random kernels: single ones, and sums, products and powers of them.

Where a draw is held back, it is for the sake of the reference's time. That grows with a kernel's
`passes`, which is how many times its series is gone over, as once for each layer.
"""

from collections.abc import Callable, Sequence

from fastntk.campaign import families as recipes
from fastntk.campaign import rows
from fastntk.campaign.chance import Random
from fastntk.kernels import registry
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power import ExpPower
from fastntk.kernels.formula import Formula
from fastntk.kernels.networks import NTK
from fastntk.kernels.polynomial import Polynomial

_TRIES = 100  # to draw a modest kernel; a family from outside may have none
_DEAR_HEAD = 10**6  # orders times passes, from which a kernel is seldom drawn for a comparison

# A modest kernel stays within all of these.
_MODEST_PASSES = 6
_MODEST_SEAM = 1024
_MODEST_LOG_TRACE = 20  # |log K(1)|
_MODEST_DECADES = 1  # |log₁₀| of the length scale
_MODEST_SETTLING = 200  # the log n from which the coefficients follow their law
_MODEST_EXPONENT = -4  # they fall more slowly than n to this power


def drawable() -> list[type[Kernel]]:
    """Return the families that have a reference to be held against."""
    registered = [
        family for family in registry.families() if issubclass(family, Kernel) and family.reference
    ]
    return [*registered, Polynomial, Formula]


def _is_modest(kernel: Kernel) -> bool:
    """Say whether a kernel is like those that people combine: shallow, and of ordinary scales."""
    expansion = kernel._expansion
    return (
        expansion.has_tail
        and expansion.source.passes <= _MODEST_PASSES
        and expansion.source.seam <= _MODEST_SEAM
        and abs(kernel.trace(log=True)) < _MODEST_LOG_TRACE
        and abs(rows.log10_length_scale(kernel) or 0.0) < _MODEST_DECADES
        and all(law.settled < _MODEST_SETTLING for law in expansion.laws)
        and all(getattr(law, "exponent", 0) > _MODEST_EXPONENT for law in expansion.laws)
    )


class Draws(Random):
    """The random numbers of one case, and the kernels that it draws from some families."""

    def __init__(self, seed: str, families: Sequence[type[Kernel]] | None = None) -> None:
        super().__init__(seed)
        self._families = families or drawable()

    def kernel(self) -> Kernel:
        """Draw a single kernel that the command has a word for, so no polynomial or formula."""
        return recipes.draw(self, [family for family in self._families if hasattr(family, "word")])

    def combination(self) -> Kernel:
        """Draw a kernel of any family, or one that is built from several."""
        constant = self.choice([0, self.log_uniform(1e-3, 10)])
        make: Callable[[], Kernel] = self.weighted(
            (80, lambda: recipes.draw(self, self._families)),
            (6, lambda: self.kernel().normalized()),
            (5, lambda: self._multiple() + self._multiple() + constant),
            (4, lambda: self._part() * self._part()),
            (3, self._two_scales),
            (2, lambda: self._part() ** self.randrange(2, 5)),
            (2, lambda: (self._multiple() + self._part()).normalized()),
            (1, lambda: (self._part() + 1) * self._part().normalized()),
        )
        return make()

    def rival(self) -> Kernel:
        """Draw a kernel to compare with."""
        while True:
            kernel = self.kernel()
            source = kernel._expansion.source
            if source.seam * source.passes < _DEAR_HEAD or self.happens(0.1):
                return kernel

    def _part(self) -> Kernel:
        """Draw a polynomial or a modest kernel, as a part of an expression."""
        if self.happens(0.15):
            return recipes.draw(self, [Polynomial])
        for _ in range(_TRIES):
            kernel = self.kernel()
            if _is_modest(kernel):
                break
        return kernel

    def _multiple(self) -> Kernel:
        usual = self.log_uniform(1e-2, 1e2)
        extreme = self.log_uniform(1e-30, 1e30)
        factor: float = self.weighted((1, 1), (2, usual), (1, extreme))
        return factor * self._part()

    def _two_scales(self) -> Kernel:
        """Draw a sum whose coefficients fall a long way, and then rise to a narrow kernel's bump.

        A network with a table and no tail is either the wide term, or often a factor of the sum.
        """
        tabled = NTK(self.randrange(1, 3), activation=self.choice(["sigmoid", "silu", "tanh"]))
        gaussian = ExpPower(2, self.log_uniform(0.3, 30))
        wide = self.choice([tabled, gaussian])
        narrow = ExpPower(self.choice([2, 2, 1]), self.log_uniform(2e-3, 3e-2))
        total = wide + self.log_uniform(1e-20, 1) * narrow
        if wide is gaussian and self.happens(0.7):
            return total * tabled
        return total
