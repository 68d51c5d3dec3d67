"""The equations of a training curve, as in `learning.flow`, for a spectrum that is given.

The contours are a parabola and a circle. Two nearby ones serve for s and s′, so that
1 − γ = (z − z′)/(κ − κ′) takes the place of a sum over the modes.
"""

from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.reference.tools import context

_DIGITS = 80  # 1 − γ is formed first, and the variance needs the digits of γ
_NODES = 26  # on half of the parabola of Weideman and Trefethen, whose error is 8^−nodes
_ALIASED = 24  # digits below which the circle's error lies
_MOST_STEPS = 10**4


class Task(NamedTuple):
    modes: list[tuple[Big, int]]  # the eigenvalue and multiplicity of each degree; the largest is 1
    remainder: Big  # the trace of all further degrees
    samples: float
    target: dict[int, float]
    ridge: Big
    noise: float


def _contour(big: Any, time: Big, rate: Big | None, extra: int) -> list[tuple[Big, Big]]:
    """Return nodes above the real axis with their weights; their conjugates are implied."""
    if rate is None:
        count = _NODES + extra
        step, width = big.mpf(3) / count, big.pi * count / (12 * time)
        roots = [1 + 1j * step * (k + 0.5) for k in range(count)]
        return [
            (width * x**2, big.exp(width * x**2 * time) * width * x * step / big.pi) for x in roots
        ]
    count = 2 * (int(time) // 2 + _NODES // 2 + extra)
    radius = big.mpf(10) ** (big.mpf(_ALIASED) / count)
    points = [radius * big.expjpi(big.mpf(k) / count) for k in range(1, count, 2)]
    return [((w - 1) / rate, w ** int(time + 1) / (count * rate)) for w in points]


def _root(shares: list[tuple[Any, Any]], offset: Any, kappa: Any, tolerance: Any) -> Any:
    """Solve κ = offset + Σ share·κ/(λ + κ) for its one root above the real axis."""
    for _ in range(_MOST_STEPS):
        miss, slope = offset - kappa, 1
        for value, share in shares:
            term = share / (total := value + kappa)
            miss, slope = miss + term * kappa, slope - term * value / total
        newton = kappa + miss / slope
        if abs(newton - kappa) <= tolerance * abs(kappa):
            return newton
        kappa = newton if newton.imag > 0 else kappa + miss / 2
    raise ArithmeticError("the reference found no κ")


def errors(task: Task, time: Big, rate: Big | None) -> tuple[Big, Big]:
    """Return the test and the train error at a time, or after so many steps of this size."""
    big = context(_DIGITS)
    rho, rest = (big.convert(x) / task.samples for x in (task.ridge, task.remainder))
    time, rate = big.convert(time), rate and big.convert(rate)
    shares = [(big.convert(x), big.convert(x) * count / task.samples) for x, count in task.modes]
    rough = [(float(value), float(share)) for value, share in shares]
    wanted = [(shares[degree][0], power) for degree, power in task.target.items()]

    def solved(extra: int) -> list[tuple[Big, Big, Big]]:
        found = []
        for s, weight in _contour(big, time, rate, extra):
            offset = s + rho + rest
            start = complex(offset) + sum(share for _, share in rough)
            start = big.mpc(_root(rough, complex(offset), start, 1e-7))
            found.append((s + rho, _root(shares, offset, start, big.sqrt(big.eps)), weight / s))
        return found

    first, second = solved(0), solved(1)
    second += [(z.conjugate(), k.conjugate(), w.conjugate()) for z, k, w in second]
    error = train_error = big.zero
    for z, kappa, weight in first:
        signal = [power * kappa / (value + kappa) for value, power in wanted]
        for other_z, other, other_weight in second:
            bias = other * sum(
                x / (value + other) for x, (value, _) in zip(signal, wanted, strict=True)
            )
            total = (bias + task.noise) * (kappa - other) / (z - other_z)
            error += weight * other_weight * (total - task.noise)
            train_error += weight * other_weight * total * z * other_z / (kappa * other)
    return 2 * error.real, 2 * train_error.real
