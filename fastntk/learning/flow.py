"""The equations of gradient flow on the sphere, which are solved in Laplace transforms.

The flow's transform is 1/s times ridge regression at z = s + ρ, where ρ = ridge/n. Each mode has m
harmonics with the eigenvalue λ, and the target has the mean square v in each of its degrees. With T
for the trace that is left out, σ² for the noise, and primes for a second variable s′,

    κ = z + (Σ mλκ/(λ + κ) + T)/n
    γ = Σ mλ²/((λ + κ)(λ + κ′))/n
    P = (κκ′ Σ v/((λ + κ)(λ + κ′)) + σ²)/(1 − γ).

The share of a degree that the mean prediction has yet to learn is

    h = (ρ + λe^(−(λ + ρ)t))/(λ + ρ) + 𝓛⁻¹[λ(κ − z)/(s(λ + κ)(λ + z))],

whose first term is all there is for endless samples. Then

    bias = Σ v h²        variance = 𝓛⁻¹𝓛⁻¹′[Pγ/(ss′)]        train error = 𝓛⁻¹𝓛⁻¹′[P zz′/(κκ′ss′)].

This is the theory of Bordelon and Pehlevan, and of Atanasov et al. For k steps of size η,
(1 + ηs)^k takes the place of e^(st). `contours` has the rules for 𝓛⁻¹.

In each function `rate` is η, and `time` is then k. For the flow, `rate` is None.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._runtime.jit import jit
from fastntk._runtime.types import Complexes, Floats
from fastntk.learning import contours

_LEAST_SLACK = 1e-6  # 1 − γ, which is right to about 1e-15
_MOST_STEPS = 1000  # of Newton's method
_SOLVED = 1e-14  # the miss in the equation for κ, over the sizes of its terms, that is rounding
_BISECTED = 1e-12  # the relative width at which the search for the largest eigenvalue ends
_TINY = 1e-300  # which keeps a denominator from 0
_SMALL_STEP = 0.5  # η(λ + ρ); below it, forming 1 − η(λ + ρ) would lose digits


class Problem(NamedTuple):
    """All that the errors depend on but the time, in the letters of the module's docstring."""

    eigenvalues: Floats  # λ of the modes
    shares: Floats  # their mλ/n
    remainder: float  # T/n
    ridge: float  # ρ
    target_eigenvalues: Floats  # λ of the target's degrees
    powers: Floats  # their v
    noise: float  # σ²


class Errors(NamedTuple):
    bias: float
    variance: float
    train_error: float


@jit
def _lifts(eigenvalues: Floats, shares: Floats, remainder: float, z: Complexes) -> Complexes:
    """Return for each z the lift κ − z, or NaN if it is not found. It solves

        κ = z + lift(κ),        lift(κ) = Σ (mλ/n)·κ/(λ + κ) + T/n,

    by Newton's method, in which lift′(κ) is γ at κ′ = κ. Just one root has Im κ > 0. Where Newton's
    step would leave that half plane, half a step of plain iteration is taken, which stays in it.
    """
    lifts = np.full(len(z), np.nan + 0j)
    for i in range(len(z)):
        kappa = z[i] + remainder + shares.sum()
        for _ in range(_MOST_STEPS):
            lift = remainder + 0j
            gamma = 0j
            size = abs(z[i]) + remainder
            for k in range(len(shares)):
                total = eigenvalues[k] + kappa
                inverse = total.conjugate() / (total.real**2 + total.imag**2)
                term = shares[k] * inverse * kappa
                lift += term
                gamma += shares[k] * inverse * (eigenvalues[k] * inverse)
                size += abs(term.real) + abs(term.imag)
            miss = z[i] + lift - kappa
            if abs(miss) <= _SOLVED * size:
                lifts[i] = lift + gamma * miss / (1 - gamma)  # as after one more step
                break
            newton = kappa + miss / (1 - gamma)
            kappa = newton if newton.imag > 0 else kappa + miss / 2
    return lifts


def largest_eigenvalue(problem: Problem) -> float:
    """Return the largest eigenvalue of the Gram matrix over n.

    It is −z at the κ below every −λ where γ = 1. Bisection finds the excess x in −κ = max λ + x.
    """
    values = problem.eigenvalues
    shares = problem.shares
    largest = values.max()
    distances = largest - values  # so that |λ + κ| = distance + x
    lower = 0.0
    upper = math.sqrt(shares @ values)  # as γ ≤ Σ (mλ²/n)/x²
    while upper - lower > _BISECTED * largest + _BISECTED * upper:
        x = (lower + upper) / 2
        gamma = shares @ (values / (distances + x) ** 2)
        if gamma > 1:
            lower = x
        else:
            upper = x
    minus_kappa = largest + upper
    from_modes = minus_kappa * shares @ (1 / (distances + upper + _TINY))
    return float(minus_kappa + problem.remainder + from_modes)


def _unlearned_with_endless_samples(problem: Problem, time: float, rate: float | None) -> Floats:
    """Return (ρ + λe^(−(λ + ρ)t))/(λ + ρ) for each of the target's degrees."""
    values = problem.target_eigenvalues
    speeds = values + problem.ridge
    if rate is None:
        decay = np.exp(-speeds * time)
    else:
        steps = rate * speeds
        is_small = steps < _SMALL_STEP
        by_logarithm = np.exp(time * np.log1p(-np.where(is_small, steps, 0)))
        decay = np.where(is_small, by_logarithm, (1 - steps) ** time)
    return np.asarray((problem.ridge + values * decay + _TINY) / (speeds + _TINY))


def errors_of_endless_samples(problem: Problem, time: float, rate: float | None) -> Errors:
    """Return the errors where the choice of the training set plays no part."""
    h = _unlearned_with_endless_samples(problem, time, rate)
    bias = float(problem.powers @ h**2)
    return Errors(bias=bias, variance=0.0, train_error=bias + problem.noise)


def _paired(terms: Complexes, sizes: Floats) -> Complexes:
    """Return Σ size·term(s)·term(s′), from terms with a row for each size and a column for each s.

    The result has a row for each node s, and a column for s′ at each node and then at each
    node's conjugate.
    """
    return np.asarray((terms.T * sizes) @ np.hstack([terms, terms.conj()]))


def _inverted_twice(values: Complexes, weights: Complexes) -> float:
    """Return 𝓛⁻¹𝓛⁻¹′ of values that `_paired` laid out. It is a variance, so never negative."""
    half = weights @ values @ np.append(weights, weights.conj())
    return max(2 * float(half.real), 0.0)


def errors(problem: Problem, time: float, rate: float | None) -> Errors:
    """Return the errors for finitely many samples, at a time above 0."""
    s, rule_weights = contours.rule(time, rate)
    weights = rule_weights / s  # as every transform has the factor 1/s
    z = s + problem.ridge
    lift = _lifts(problem.eigenvalues, problem.shares, problem.remainder, z)
    if np.isnan(lift).any():
        raise ArithmeticError("the equation for κ did not converge; please report this call")
    kappa = z + lift

    target = problem.target_eigenvalues[:, None]
    h = _unlearned_with_endless_samples(problem, time, rate)
    h += 2 * (target / (target + z) * (lift / (target + kappa)) @ weights).real

    inverses = 1 / (problem.eigenvalues[:, None] + kappa)
    gamma = _paired(inverses, problem.shares * problem.eigenvalues)
    if abs(1 - gamma).min() < _LEAST_SLACK:
        raise ValueError(
            "the samples are so near the kernel's rank that float64 cannot follow the error's peak "
            "so far; use a ridge, or earlier times"
        )
    P = (_paired(kappa / (target + kappa), problem.powers) + problem.noise) / (1 - gamma)
    return Errors(
        bias=float(problem.powers @ h**2),
        variance=_inverted_twice(P * gamma, weights),
        train_error=_inverted_twice(P, weights * z / kappa),
    )
