"""Training for a finite time, as ridge regression with a larger ridge on other labels.

Along an eigenvector of Θ + ridge·I with the eigenvalue λ, training for the time t = n·τ multiplies
the labels by (1 − e^(−λτ))/λ. For any shift σ > 0 that is g(s)/(λ + σ), where

    s = σ/(λ + σ),        g(s) = (1 − e^(−στ(1 − s)/s))/(1 − s).

All eigenvalues, however far apart, lie in 0 < s ≤ 1, where g is smooth. So a Chebyshev series in
the regression at the ridge + σ takes the place of the eigenvectors (compare van den Eshof and
Hochbruck, Preconditioning Lanczos approximations to the matrix exponential, 2006). Unlike those, it
keeps its digits for rows of very different size, and needs only Cholesky's factor.
"""

from collections.abc import Callable

import numpy as np

from fastntk._runtime.types import Floats

_LEAST_PRODUCT = 8.0  # στ; below it, g is too steep near s = 0
_OCTAVES = 4  # of τ, that share a shift
_TERMS = 88  # which hold g to 1e-13 of itself, for every such product


def shifts(durations: Floats) -> Floats:
    """Return a shift for each τ, from a grid, so that nearby times share their factorisation."""
    steps: Floats = np.ceil(np.log2(_LEAST_PRODUCT / durations) / _OCTAVES)
    return np.exp2(_OCTAVES * steps)


def _series(products: Floats) -> Floats:
    """Return the coefficients of T_k(2s − 1) in g, with a column for each στ."""
    from scipy import fft

    half_angles = np.pi * (np.arange(_TERMS)[:, None] + 0.5) / (2 * _TERMS)
    values = -np.expm1(-products * np.tan(half_angles) ** 2) / np.sin(half_angles) ** 2
    series: Floats = fft.dct(values, axis=0) / _TERMS
    series[0] /= 2
    return series


def equivalent_labels(
    solve: Callable[[Floats], Floats], shift: float, labels: Floats, durations: Floats
) -> Floats:
    """Return g(s)·labels with a leading axis for each τ, given the regression at the ridge + σ."""

    def centred(vectors: Floats) -> Floats:
        return 2 * shift * solve(vectors) - vectors

    series = _series(shift * durations)
    earlier, latest = labels, centred(labels)
    total: Floats = np.multiply.outer(series[0], earlier) + np.multiply.outer(series[1], latest)
    for coefficients in series[2:]:
        earlier, latest = latest, 2 * centred(latest) - earlier
        for each, coefficient in zip(total, coefficients, strict=True):
            each += coefficient * latest
    return total
