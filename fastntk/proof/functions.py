"""The public functions. They check their arguments, and add bits until the balls are tight."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias, TypeVar

import mpmath

from fastntk._arguments import checks, limits
from fastntk._runtime.types import Big
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.kernels.exp_power import ExpPower, Laplace
from fastntk.kernels.networks import NNGP, NTK
from fastntk.proof import balls, laplace, wording
from fastntk.proof.family import Family
from fastntk.proof.layers import Network
from fastntk.proof.network import ReluNetwork
from fastntk.proof.supremum import Supremum, supremum
from fastntk.rkhs import wording as rkhs_wording

Bounds: TypeAlias = tuple[Big, Big]  # the lower and the upper one
Result = TypeVar("Result")

_GUARD_BITS = 80  # for the rounding errors of a shallow kernel at any order
_GUARD_BITS_A_LAYER = 4  # by about so many the radii of a long table grow
_MOST_BITS = 1 << 16  # far more than the cancellation that any allowed parameter can cause


class _Covered(NamedTuple):
    """A kernel that the proofs cover."""

    in_balls: Callable[[], Family]  # makes it anew, for each precision
    depth: int
    identity: Network | Fraction  # which equal kernels share


def _covered(name: str, kernel: Kernel, least_sigma: float) -> _Covered:
    kernel = check_kernel(name, kernel)
    settings = kernel.parameters()
    if type(kernel) is Laplace or (type(kernel) is ExpPower and settings["gamma"] == 1):
        allowed = f"at least {least_sigma:g} for a proof"
        checks.real(f"the sigma of {name}", kernel.sigma, least_sigma, math.inf, allowed)
        sigma = Fraction(settings["sigma"])
        return _Covered(functools.partial(laplace.Laplace, sigma), depth=0, identity=sigma)
    network = _as_network(kernel)
    if network is None:
        raise ValueError(
            f"{name} must be one of the paper's kernels, NTK(depth, beta), NNGP(depth) or "
            f"Laplace(sigma), not {kernel!r}; for others, fastntk.reference has any number of "
            "digits, without a proof"
        )
    checks.whole(f"the depth of {name}", network.depth, 0, limits.PROOF_DEPTH, past=" for a proof")
    return _Covered(functools.partial(ReluNetwork, network), network.depth, identity=network)


def _comparable(name: str, kernel: Kernel) -> _Covered:
    covered = _covered(name, kernel, limits.PROOF_SIGMA_MIN_COMPARE)
    least = limits.PROOF_BETA_MIN_COMPARE
    if isinstance(kernel, NTK) and kernel.depth == 1 and 0 < abs(kernel.beta) < least:
        raise ValueError(
            f"at depth 1, the beta of {name} must be 0 or at least {least:g} for a proof, not "
            f"{kernel.beta:g}"
        )
    return covered


def _as_network(kernel: Kernel) -> Network | None:
    """Return the paper's network, if the kernel is that. A subclass might be anything."""
    settings = kernel.parameters()
    if type(kernel) is NTK and kernel == NTK(settings["depth"], settings["beta"]):
        return Network(kernel.depth, Fraction(settings["beta"]) ** 2, is_tangent=True)
    if type(kernel) is NNGP and kernel == NNGP(settings["depth"]):
        return Network(kernel.depth, Fraction(0), is_tangent=False)
    return None


def _bits(digits: object) -> int:
    """Return bits for which 2^(1 − bits) is below 10^−digits."""
    return int(10 ** checks.digits(digits)).bit_length() + 2


def _with_enough_bits(attempt: Callable[[int], Result], bits: int, depth: int) -> Result:
    """Call `attempt` with the bits to aim for, and double them while it finds them too few."""
    aim = bits + balls.SPARE_BITS
    guard = _GUARD_BITS + _GUARD_BITS_A_LAYER * depth
    while aim < _MOST_BITS:
        try:
            with balls.precision(aim + guard):
                return attempt(aim)
        except balls.TooFewBitsError:
            aim *= 2
            guard *= 2
    raise ValueError(
        f"the proof would take over {_MOST_BITS:,} bits; use parameters that are nearer to 1"
    )


def _exported(lower: balls.Ball, upper: balls.Ball, bits: int) -> Bounds:
    """Round two bounds outward, to a few more bits than were asked for."""
    with balls.precision(bits + balls.SPARE_BITS):
        return balls.to_mpf(lower.lower()), balls.to_mpf(upper.upper())


def enclose(kernel: Kernel, n: Any, digits: int = 30) -> Any:
    """Return (low, high) as `mpmath.mpf`, proven to hold the Maclaurin coefficient a_n.

    Parameters
    ----------
    kernel : Kernel
        `NTK(depth, beta)` or `NNGP(depth)` to depth 100, or `Laplace(sigma)` for sigma ≥ 1e-6.
    n : int or sequence of int
        An order from 0 to 1e15. A sequence gives a list of pairs.
    digits : int
        The bounds differ by at most 10^−digits of a_n. A coefficient that is 0 gives (0, 0).

    Examples
    --------
    >>> low, high = fastntk.proof.enclose(fastntk.NTK(4, beta=1), 10**9, digits=20)
    >>> mpmath.nstr(low, 18), mpmath.nstr(high, 18)
    ('8.03138026723437345e-14', '8.03138026723437345e-14')
    """
    covered = _covered("kernel", kernel, limits.PROOF_SIGMA_MIN)
    bits = _bits(digits)
    requested = checks.wholes("n", n, limits.ORDER)
    if requested.ndim > 1:
        raise ValueError(f"n must be an order or a list of orders, not {requested.ndim} axes")
    orders = sorted({int(order) for order in requested.flat})

    def attempt(aim: int) -> dict[int, Bounds]:
        values = covered.in_balls().coefficients(orders, aim)
        if not all(balls.is_tight(value, bits) for value in values):
            raise balls.TooFewBitsError
        return {n: _exported(x, x, bits) for n, x in zip(orders, values, strict=True)}

    by_order = _with_enough_bits(attempt, bits, covered.depth)
    pairs = [by_order[int(order)] for order in requested.flat]
    return pairs if requested.ndim else pairs[0]


@dataclass(frozen=True, repr=False)
class Proof:
    """Proven bounds on the constants of `fastntk.compare(a, b)`.

    Attributes
    ----------
    relation : str
        "equal", "smaller", "larger" or "incomparable", said of the RKHS of `a`.
    a_in_b, b_in_a : (mpf, mpf)
        Bounds on the least C for which C·b − a is positive definite on every sphere, which is the
        supremum of a_n/b_n over all n, and on the reverse. Both are inf if there is no such C.
    a_in_b_at, b_in_a_at : int, float or None
        An order at which the ratio is at least the lower bound: inf for its limit, and None if
        there is no constant.
    """

    a: Kernel
    b: Kernel
    digits: int
    a_in_b: Bounds
    b_in_a: Bounds
    a_in_b_at: float | None
    b_in_a_at: float | None

    @property
    def relation(self) -> str:
        if self.a_in_b_at is None:
            return "incomparable" if self.b_in_a_at is None else "larger"
        return "smaller" if self.b_in_a_at is None else "equal"

    def __str__(self) -> str:
        verdict = rkhs_wording.verdict(self.a, self.b, self.relation)
        return "\n".join([verdict, "It is proven that", *wording.constants(self)])

    def __repr__(self) -> str:
        return f"<Proof: {self.relation}, {', '.join(wording.constants(self))}>"


Proof.__module__ = "fastntk.proof"  # under which name it is pickled


def compare(a: Kernel, b: Kernel, digits: int = 30) -> Proof:
    """Prove how two kernels' RKHS stand to each other, and bound the best constants.

    Parameters
    ----------
    a, b : Kernel
        `NTK(depth, beta)` or `NNGP(depth)` to depth 100, or `Laplace(sigma)` for sigma ≥ 0.005.
    digits : int
        The bounds on each constant differ by at most 10^−digits of it.

    Examples
    --------
    >>> fastntk.proof.compare(fastntk.NTK(4, beta=1), fastntk.Laplace(), digits=6)
    <Proof: equal, a_in_b in [16.582486, 16.582491], b_in_a in [0.15707963, 0.15707968]>
    """
    first = _comparable("a", a)
    second = _comparable("b", b)
    digits = checks.digits(digits)
    bits = _bits(digits)

    def attempt(aim: int) -> tuple[Supremum | None, Supremum | None]:
        if (
            first.identity == second.identity
        ):  # no series with a remainder could show that the ratio is constant
            one = Supremum(balls.arb(1), balls.arb(1), order=1)
            return one, one
        a_balls = first.in_balls()
        b_balls = second.in_balls()
        return supremum(a_balls, b_balls, bits, aim), supremum(b_balls, a_balls, bits, aim)

    def bounds(constant: Supremum | None) -> Bounds:
        if constant is None:
            return mpmath.inf, mpmath.inf
        return _exported(constant.lower, constant.upper, bits)

    a_in_b, b_in_a = _with_enough_bits(attempt, bits, max(first.depth, second.depth))
    return Proof(
        a,
        b,
        digits,
        bounds(a_in_b),
        bounds(b_in_a),
        a_in_b_at=None if a_in_b is None else a_in_b.order,
        b_in_a_at=None if b_in_a is None else b_in_a.order,
    )
