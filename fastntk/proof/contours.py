"""A network's kernel outside the unit circle: a bound over a region, and Cauchy's integral.

Everything is in z = log(±u), where uⁿ = ±exp(nz). As K is real on the real axis, the strip
0 ≤ Im z ≤ π/2 stands for the whole plane, if both signs are taken.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

from fastntk.proof import balls, layers
from fastntk.proof.balls import Ball, acb, arb, ball
from fastntk.proof.family import BOUND_BITS
from fastntk.proof.layers import Network

_TOP = Fraction(8, 5)  # of the strip; it is rational, and above π/2
_FINEST = 64  # a box that fails at 1/_FINEST of the region's distance from z = 0 is given up
_FARTHEST = Fraction(1, 2)  # Re z at which Cauchy's integral may end
_WIDE_BITS = 32  # a ball of fewer good bits is bounded as a disc, as its own arithmetic would fail


class _Box(NamedTuple):
    left: Fraction
    right: Fraction
    bottom: Fraction
    top: Fraction

    def halves(self) -> tuple["_Box", "_Box"]:
        """Cut the longer side in two."""
        if self.right - self.left > self.top - self.bottom:
            middle = (self.left + self.right) / 2
            return self._replace(right=middle), self._replace(left=middle)
        middle = (self.bottom + self.top) / 2
        return self._replace(top=middle), self._replace(bottom=middle)

    def as_ball(self) -> Ball:
        real = ball(self.left).union(ball(self.right))
        return acb(real, ball(self.bottom).union(ball(self.top)))


def _bound_on_ball(network: Network, sign: int, z: Ball) -> Ball | None:
    """Bound |K(sign·e^z)| on a complex ball, if it can be shown analytic there.

    Within w of the midpoint z₀, |e^z − e^z₀| ≤ |e^z₀|·(e^w − 1).
    """
    with balls.precision(BOUND_BITS):
        centre = sign * z.mid().exp()
        w = abs(acb(z.real.rad(), z.imag.rad()))
        return layers.disc_bound(network, centre, abs(centre) * w.expm1())


def region_bound(network: Network, reach: Fraction, bottom: Fraction, slope: int) -> Ball | None:
    """Bound |K(±e^z)| for 0 ≤ Re z ≤ reach and bottom + slope·Re z ≤ Im z ≤ π/2.

    The region is covered with boxes, which are halved until the kernel is shown analytic on each.
    The result is None if that fails.
    """
    bound = arb(0)
    for sign in (1, -1):
        boxes = [_Box(Fraction(0), reach, bottom, _TOP)]
        while boxes:
            box = boxes.pop()
            if box.top < bottom + slope * box.left:  # it lies below the region
                continue
            on_box = _bound_on_ball(network, sign, box.as_ball())
            if on_box is not None:
                bound = bound.max(on_box)
            elif (box.top - box.bottom) * _FINEST > box.bottom:
                boxes += box.halves()
            else:
                return None
    return bound.upper()


def _integral(
    integrand: Callable[[Ball, bool], Ball], first: Ball, last: Ball, bits: int, size: Ball
) -> Ball:
    """Integrate along a line, to about 2^−bits of a size.

    python-flint goes on calling an integrand that has raised an exception, as on Ctrl-C. So the
    exception is kept for later, and zeros let the integration end at once.
    """
    raised: list[BaseException] = []

    def guarded(z: Ball, must_be_analytic: bool) -> Ball:
        if not raised:
            try:
                return integrand(z, must_be_analytic)
            except BaseException as error:
                raised.append(error)
        return acb(0)

    tolerance = arb(2) ** -bits
    result = acb.integral(guarded, first, last, rel_tol=tolerance, abs_tol=size * tolerance)
    if raised:
        raise raised[0]
    return result


def coefficient(network: Network, n: int, bits: int) -> Ball | None:
    """Return a ball around a_n with a radius of about 2^−bits·K(1), or None if n is too low.

    This is Theorem 5. On the ray z = −1/n + (1 + i)t, as far as Re z = H,

        a_n = Im ∫ (K(e^z) + (−1)ⁿK(−e^z))·e^(−nz) dz / π + R,    |R| ≤ M·e^(−nH).
    """
    start = Fraction(1, n)
    reach = Fraction(7 * bits, 10 * n)  # H; as 7/10 > log 2, it gives e^(−nH) < 2^−bits
    if reach > _FARTHEST:
        return None
    bound = region_bound(network, reach, bottom=start, slope=1)
    if bound is None:
        return None

    # Near 1, each layer's closed form widens a ball by about 1/√(1 − c²), which is at most √n.
    lost_bits = BOUND_BITS + network.depth * (n.bit_length() // 2)

    def kernel_at(sign: int, z: Ball, must_be_analytic: bool) -> Ball:
        if not must_be_analytic and z.rel_accuracy_bits() > _WIDE_BITS:
            return layers.value(network, sign * z.exp())
        size = _bound_on_ball(network, sign, z)
        return acb("nan") if size is None else acb(balls.within(size), balls.within(size))

    def integral(sign: int) -> Ball:
        def integrand(z: Ball, must_be_analytic: bool) -> Ball:
            return kernel_at(sign, z, must_be_analytic) * (-n * z).exp()

        first = acb(-ball(start))
        last = acb(ball(reach), ball(reach + start))
        return _integral(integrand, first, last, bits, size=bound)

    with balls.precision(bits + lost_bits):
        along_rays = integral(1) + (-1) ** n * integral(-1)
    return along_rays.imag / arb.pi() + balls.within(bound * (-n * ball(reach)).exp())
