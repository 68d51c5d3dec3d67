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
_OCTAVES = 4  # of τ that share a shift, so that στ runs from 8 to 128
_TERMS = 88  # of the series, which hold g to 1e-13 of itself for every such στ


def shifts(durations: Floats) -> Floats:
    """Return a shift for each τ, from a grid, so that nearby times share their factorisation."""
    steps: Floats = np.ceil(np.log2(_LEAST_PRODUCT / durations) / _OCTAVES)
    return np.exp2(_OCTAVES * steps)


def _chebyshev_series(products: Floats) -> Floats:
    """Return the coefficients of T_k(2s − 1) in g, with a row for each k and a column for each στ.

    At the Chebyshev points 2s − 1 = cos θ, 1 − s is sin²(θ/2), and (1 − s)/s is tan²(θ/2).
    """
    from scipy import fft

    half_angles = np.pi * (np.arange(_TERMS)[:, None] + 0.5) / (2 * _TERMS)
    values = -np.expm1(-products * np.tan(half_angles) ** 2) / np.sin(half_angles) ** 2
    series: Floats = fft.dct(values, axis=0) / _TERMS
    series[0] /= 2
    return series


def equivalent_labels(
    solve: Callable[[Floats], Floats], shift: float, labels: Floats, durations: Floats
) -> Floats:
    """Return g(s)·labels, with a leading axis for each τ.

    `solve` is the regression at the ridge + σ, which divides by λ + σ. The terms follow from
    T_{k+1}(x) = 2x·T_k(x) − T_{k−1}(x) at x = 2s − 1.
    """

    def multiplied_by_x(vectors: Floats) -> Floats:
        return 2 * shift * solve(vectors) - vectors

    series = _chebyshev_series(shift * durations)
    previous = labels
    current = multiplied_by_x(labels)
    totals: Floats = np.multiply.outer(series[0], previous) + np.multiply.outer(series[1], current)
    for coefficients in series[2:]:
        previous, current = current, 2 * multiplied_by_x(current) - previous
        for total, coefficient in zip(totals, coefficients, strict=True):
            total += coefficient * current
    return totals
