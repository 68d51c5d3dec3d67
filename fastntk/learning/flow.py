"""The equations of gradient flow on the sphere, and their inverse Laplace transforms.

The flow's transform is 1/s times ridge regression at z = s + ρ, where ρ = ridge/n. With T the trace
left out, σ² the noise, and primes for a second variable s′,

    κ = z + (Σ mλκ/(λ + κ) + T)/n                  γ = Σ mλ²/((λ + κ)(λ + κ′))/n
    P = (κκ′ Σ v/((λ + κ)(λ + κ′)) + σ²)/(1 − γ)
    h = (ρ + λe^(−(λ + ρ)t))/(λ + ρ) + 𝓛⁻¹[λ(κ − z)/(s(λ + κ)(λ + z))]        bias = Σ v h²
    variance = 𝓛⁻¹𝓛⁻¹′[Pγ/(ss′)]                   train error = 𝓛⁻¹𝓛⁻¹′[P zz′/(κκ′ss′)]

This is the theory of Bordelon and Pehlevan, and of Atanasov et al. For k steps of size η,
(1 + ηs)^k takes the place of e^(st).
"""

import math
from typing import Any, NamedTuple

import numpy as np

from fastntk._runtime.jit import jit
from fastntk._runtime.types import Complexes, Floats

_NODES = 28  # of Talbot's contour, in the form of Trefethen, Weideman and Schmelzer
_ANGLES = np.pi * np.arange(1, _NODES, 2) / _NODES
_COTANGENTS = 1 / np.tan(0.6407 * _ANGLES)
_TALBOT = _NODES * (-0.6122 + 0.5017 * _ANGLES * _COTANGENTS + 0.2645j * _ANGLES)
_TANGENTS = 0.5017 * (_COTANGENTS - 0.6407 * _ANGLES * (1 + _COTANGENTS**2)) + 0.2645j
_WEIGHTS = np.exp(_TALBOT) * _TANGENTS / 1j
_FEW_STEPS = 64  # below which Talbot's contours would wrap around 0, and a circle serves
_ALIASED = 34.0  # −log of the circle's error
_LEAST_SLACK = 1e-6  # 1 − γ, which is right to about 1e-15
_MOST_STEPS = 1000  # of Newton's method


class Problem(NamedTuple):
    eigenvalues: Floats  # λ of the modes
    shares: Floats  # their mλ/n
    rest: float  # T/n
    ridge: float  # ρ
    learned: Floats  # λ of the target's degrees
    powers: Floats  # v
    noise: float


def contour(time: float, rate: float | None) -> tuple[Complexes, Complexes]:
    """Return nodes s with Im s > 0, and weights; 𝓛⁻¹F sums over them and their conjugates."""
    if rate is None:
        return _TALBOT / time, _WEIGHTS / time
    if time < _FEW_STEPS:
        count = 2 * max(3 * int(time), 16)
        logs: Any = (_ALIASED + 1j * np.pi * np.arange(1, count, 2)) / count
        return np.expm1(logs) / rate, np.exp((time + 1) * logs) / (count * rate)
    logs, weights = _TALBOT / (time + 1), _WEIGHTS / ((time + 1) * rate)
    nodes = np.append(np.expm1(logs), -1 - np.exp(logs.conj())) / rate  # around 1, and around −1
    return nodes, np.append(weights, (2 * (time % 2) - 1) * weights.conj())


@jit
def _lifts(eigenvalues: Floats, shares: Floats, rest: float, z: Complexes) -> Complexes:
    """Return κ − z. Just one root has Im κ > 0, and a damped plain step keeps Newton's there."""
    lifts = np.full(len(z), np.nan + 0j)
    for i in range(len(z)):
        kappa = z[i] + rest + shares.sum()
        for _ in range(_MOST_STEPS):
            lift, gamma, size = rest + 0j, 0j, abs(z[i]) + rest
            for k in range(len(shares)):
                total = eigenvalues[k] + kappa
                inverse = total.conjugate() / (total.real**2 + total.imag**2)
                term = shares[k] * inverse * kappa
                lift, gamma = lift + term, gamma + shares[k] * inverse * (eigenvalues[k] * inverse)
                size += abs(term.real) + abs(term.imag)
            miss = z[i] + lift - kappa
            if abs(miss) <= 1e-14 * size:
                lifts[i] = lift + gamma * miss / (1 - gamma)
                break
            newton = kappa + miss / (1 - gamma)
            kappa = newton if newton.imag > 0 else kappa + miss / 2
    return lifts


def largest_eigenvalue(problem: Problem) -> float:
    """Return that of the Gram matrix over n. It is −z at the κ below −λ where γ = 1."""
    values, shares = problem.eigenvalues, problem.shares
    below = values.max() - values
    low, high = 0.0, math.sqrt(shares @ values)
    while high - low > 1e-12 * values.max() + 1e-12 * high:
        middle = (low + high) / 2
        low, high = (
            (middle, high) if shares @ (values / (below + middle) ** 2) > 1 else (low, middle)
        )
    kappa = values.max() + high
    return float(kappa + problem.rest + kappa * shares @ (1 / (below + high + 1e-300)))


def unlearned(problem: Problem, time: float, rate: float | None) -> Floats:
    """Return h for endless samples."""
    decay = problem.learned + problem.ridge
    if rate is None:
        left = np.exp(-decay * time)
    else:
        is_small = rate * decay < 0.5
        left = np.where(
            is_small, np.exp(time * np.log1p(-rate * decay * is_small)), (1 - rate * decay) ** time
        )
    return np.asarray((problem.ridge + problem.learned * left + 1e-300) / (decay + 1e-300))


def errors(problem: Problem, time: float, rate: float | None) -> tuple[float, float, float]:
    """Return the bias, the variance and the train error at a time above 0."""
    s, weights = contour(time, rate)
    z = s + problem.ridge
    lift = _lifts(problem.eigenvalues, problem.shares, problem.rest, z)
    if np.isnan(lift).any():
        raise ArithmeticError("the equation for κ did not converge; please report this call")
    kappa, weights, learned = z + lift, weights / s, problem.learned[:, None]
    h = unlearned(problem, time, rate)
    h += 2 * (learned / (learned + z) * (lift / (learned + kappa)) @ weights).real

    def paired(terms: Complexes, sizes: Floats) -> Complexes:
        """Return Σ sizes·terms·terms′, for s′ at the nodes and then at their conjugates."""
        return np.asarray((terms.T * sizes) @ np.hstack([terms, terms.conj()]))

    def inverted(values: Complexes, factors: Complexes) -> float:
        return max(2 * float((factors @ values @ np.append(factors, factors.conj())).real), 0.0)

    gamma = paired(1 / (problem.eigenvalues[:, None] + kappa), problem.shares * problem.eigenvalues)
    if abs(1 - gamma).min() < _LEAST_SLACK:
        raise ValueError(
            "the samples are so near the kernel's rank that float64 cannot follow the error's peak "
            "so far; use a ridge, or earlier times"
        )
    total = (paired(kappa / (learned + kappa), problem.powers) + problem.noise) / (1 - gamma)
    bias = float(problem.powers @ h**2)
    return bias, inverted(total * gamma, weights), inverted(total, weights * z / kappa)
