"""The errors of a training curve, for a spectrum that is given.

The theory is that of `learning.flow`, in its letters. With n samples, modes of eigenvalue λ and
multiplicity m, the trace T of all further modes, the target's powers v, the noise σ², ρ = ridge/n,
z = s + ρ, and primes for a second variable s′,

    κ = z + (Σ mλκ/(λ + κ) + T)/n
    P = (κκ′ Σ v/((λ + κ)(λ + κ′)) + σ²)/(1 − γ),   where 1 − γ = (z − z′)/(κ − κ′)
    test error = 𝓛⁻¹𝓛⁻¹′[(P − σ²)/(ss′)]           train error = 𝓛⁻¹𝓛⁻¹′[P zz′/(κκ′ss′)]

The inverse Laplace transforms are integrals on a parabola, or for discrete steps on a circle. The
variables s and s′ have slightly different contours, so that κ − κ′ is never 0.
"""

from typing import Any, NamedTuple

from fastntk._runtime.types import Big
from fastntk.reference.tools import Rule, context

_DIGITS = 80  # 1 − γ is formed first, and the variance needs the digits of γ
_NODES = 26  # on half of the parabola, whose error is 8^−nodes
_ALIAS_DIGITS = 24  # by which the circle's aliases are damped
_MOST_STEPS = 10**4  # of Newton's iteration
_ROUGH_TOLERANCE = 1e-7  # of the first solution for κ, which is in float64


class Task(NamedTuple):
    modes: list[tuple[Big, int]]  # the eigenvalue and multiplicity of each degree; the largest is 1
    remainder: Big  # the trace of all further degrees
    samples: float
    target: dict[int, float]  # its power in each degree
    ridge: Big
    noise: float


class _Mode(NamedTuple):
    eigenvalue: Any  # λ
    share: Any  # mλ/n


class _Node(NamedTuple):
    """A point s of a contour."""

    z: Big
    kappa: Big
    weight: Big  # that of the rule, over s

    def conjugate(self) -> "_Node":
        return _Node(self.z.conjugate(), self.kappa.conjugate(), self.weight.conjugate())


def _parabola(big: Any, time: Big, extra_nodes: int) -> Rule:
    """Return the upper half of a rule for (1/2πi) ∫ e^(s·time) F(s) ds.

    It is s = μ(1 + iv)², with the parameters of Weideman and Trefethen (Math. Comp. 76, 2007).
    """
    count = _NODES + extra_nodes
    step = big.mpf(3) / count
    mu = big.pi * count / (12 * time)
    rule = []
    for k in range(count):
        root = 1 + 1j * step * (k + 0.5)
        s = mu * root**2
        rule.append((s, big.exp(s * time) * mu * root * step / big.pi))
    return rule


def _circle(big: Any, steps: int, rate: Big, extra_nodes: int) -> Rule:
    """Return the upper half of a rule for (1/2πi) ∮ w^steps F(s) ds, where w = 1 + rate·s."""
    count = 2 * (steps // 2 + _NODES // 2 + extra_nodes)
    radius = big.mpf(10) ** (big.mpf(_ALIAS_DIGITS) / count)
    points = [radius * big.expjpi(big.mpf(k) / count) for k in range(1, count, 2)]
    return [((w - 1) / rate, w ** (steps + 1) / (count * rate)) for w in points]


def _solve(modes: list[_Mode], offset: Any, kappa: Any, tolerance: Any) -> Any:
    """Solve κ = offset + Σ share·κ/(λ + κ) for its one root above the real axis, from a guess."""
    for _ in range(_MOST_STEPS):
        residual = offset - kappa
        slope = 1
        for eigenvalue, share in modes:
            denominator = eigenvalue + kappa
            term = share / denominator
            residual += term * kappa
            slope -= term * eigenvalue / denominator
        newton = kappa + residual / slope
        if abs(newton - kappa) <= tolerance * abs(kappa):
            return newton
        # Where Newton's step would cross the axis, half a step of the plain iteration does not.
        kappa = newton if newton.imag > 0 else kappa + residual / 2
    raise ArithmeticError("the reference found no κ")


def _nodes(big: Any, task: Task, rule: Rule) -> list[_Node]:
    """Solve for κ at each node of a rule, first in float64 and then with all the digits."""
    rho = big.convert(task.ridge) / task.samples
    remainder = big.convert(task.remainder) / task.samples
    modes = [
        _Mode(big.convert(eigenvalue), big.convert(eigenvalue) * multiplicity / task.samples)
        for eigenvalue, multiplicity in task.modes
    ]
    rough_modes = [_Mode(float(mode.eigenvalue), float(mode.share)) for mode in modes]
    nodes = []
    for s, weight in rule:
        offset = s + rho + remainder
        guess = complex(offset) + sum(mode.share for mode in rough_modes)
        rough = _solve(rough_modes, complex(offset), guess, _ROUGH_TOLERANCE)
        kappa = _solve(modes, offset, big.mpc(rough), big.sqrt(big.eps))
        nodes.append(_Node(s + rho, kappa, weight / s))
    return nodes


def errors(task: Task, time: Big, rate: Big | None) -> tuple[Big, Big]:
    """Return the test and the train error at a time, or after so many steps of size `rate`."""
    big = context(_DIGITS)

    def upper_half(extra_nodes: int) -> list[_Node]:
        if rate is None:
            return _nodes(big, task, _parabola(big, big.convert(time), extra_nodes))
        return _nodes(big, task, _circle(big, int(time), big.convert(rate), extra_nodes))

    # The lower half of the first contour gives the conjugate of the upper half's sum.
    first_contour = upper_half(extra_nodes=0)
    second_contour = upper_half(extra_nodes=1)
    second_contour += [node.conjugate() for node in second_contour]
    eigenvalues = [big.convert(eigenvalue) for eigenvalue, _ in task.modes]

    test_error = train_error = big.zero
    for z, kappa, weight in first_contour:
        unlearned = {
            degree: power * kappa / (eigenvalues[degree] + kappa)
            for degree, power in task.target.items()
        }
        for other in second_contour:
            bias = other.kappa * sum(
                power / (eigenvalues[degree] + other.kappa) for degree, power in unlearned.items()
            )
            p = (bias + task.noise) * (kappa - other.kappa) / (z - other.z)
            test_error += weight * other.weight * (p - task.noise)
            train_error += weight * other.weight * p * z * other.z / (kappa * other.kappa)
    return 2 * test_error.real, 2 * train_error.real
