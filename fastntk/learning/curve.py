"""`learning_curve`, and the `LearningCurve` that it returns.

This is the theory of Sollich, of Bordelon, Canatar and Pehlevan, and of Simon et al., whose
formulas stand in the function's docstring. `truncation` chooses the degrees that count, `equations`
solves for κ, and `validity` says whether real regressions follow the result. See "Remainders and
learning curves" in docs/methods.md.
"""

import functools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastntk._arguments import checks, limits
from fastntk._runtime.types import Floats
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.learning import shapes, truncation, validity
from fastntk.learning.equations import Solution
from fastntk.spectrum.record import Spectra

Target = Mapping[int, float] | ArrayLike

_LARGEST_POWER = 1e300  # of a target in one degree, which leaves room for sums
_PER_DECADE = 10  # points of a curve whose spacing the user leaves open
_BYTES_PER_BIAS = 32  # four working arrays, by degree and size


class CheckedTarget(NamedTuple):
    """The degrees in which a target has power, and its mean square v in each."""

    degrees: Floats
    powers: Floats


@dataclass(frozen=True, eq=False)
class LearningCurve:
    """Each attribute but `rank` and `by_degree` is a float, or an array of the shape of `samples`.

    Attributes
    ----------
    samples
        The sizes of the training set.
    error
        The mean squared error on new points, less the labels' noise. It is `bias + variance`.
    bias
        The error of the mean prediction, over all training sets.
    variance
        What the choice of the points and the labels' noise add.
    kappa, log_kappa
        The eigenvalue that is half learned, and its natural logarithm.
    rank : int or None
        Where there is no ridge and the samples reach the kernel's rank, that one number.
    by_degree : dict
        The part of the bias in each degree that the target has.
    effective_dimension
        Σ m_ℓ L_ℓ over all degrees: how many harmonics are learned.
    """

    samples: Any
    error: Any
    bias: Any
    variance: Any
    log_kappa: Any
    rank: int | None = None
    by_degree: Any = None  # these two are None in a curve that release 0.2.0 pickled
    effective_dimension: Any = None

    @property
    def kappa(self) -> Any:
        with np.errstate(over="ignore", under="ignore"):
            kappa = np.exp(self.log_kappa)
        if np.isinf(kappa).any():
            raise ValueError(
                "kappa overflows float64; read log_kappa in Python, or use normalized=true"
            )
        return kappa if np.ndim(kappa) else float(kappa)


def check_samples(samples: ArrayLike) -> Floats:
    return checks.reals("samples", samples, 1, limits.SAMPLES)


def check_target(target: Any) -> CheckedTarget:
    """Check a mapping from degrees to powers, or a sequence of the powers from degree 0 on."""
    mapping = dict(target.items()) if hasattr(target, "items") else None
    listed_powers = target if mapping is None else list(mapping.values())
    if np.array(listed_powers, object).ndim != 1 or not len(listed_powers):
        raise ValueError(
            "target must give the mean square in one or more degrees, as a mapping such as "
            f"{{1: 1, 2: 0.5}} or a flat list such as [0, 1, 0.5], not {checks.shown(target)}"
        )
    powers = checks.reals("each power in target", listed_powers, 0, _LARGEST_POWER)
    listed_degrees = np.arange(len(powers)) if mapping is None else list(mapping)
    degrees = checks.wholes("each degree in target", listed_degrees, limits.DEGREE)
    has_power = powers > 0
    return CheckedTarget(degrees[has_power], powers[has_power])


def log_spaced(first: float, last: float) -> Floats:
    """Return the points of a curve, spaced evenly in the logarithm."""
    return np.geomspace(first, last, 1 + math.ceil(_PER_DECADE * math.log10(last / first)))


def sizes_up_to(samples: Any) -> Floats:
    """Return whole sample sizes from 1, spaced evenly in the logarithm."""
    last = checks.real("samples", samples, 1, limits.SAMPLES)
    return np.unique(log_spaced(1, last).round())


def log_of(ridge: float) -> float:
    """Return the logarithm of a ridge, which is −inf for none."""
    return math.log(ridge) if ridge else -math.inf


def solve(
    spectra: Spectra, n: Floats, target: CheckedTarget, log_ridge: float, noise: float
) -> tuple[validity.Regression, Solution]:
    """Return the regression with the spectrum that it needs, and its solution for each n."""
    solution, spectrum = truncation.solve(spectra, n, log_ridge)
    target_logs = truncation.logs_at(spectra, target.degrees, spectrum, solution.log_kappa.min())
    return validity.Regression(spectra.dim, spectrum, target_logs, target.powers, noise), solution


def _biases(regression: validity.Regression, log_kappa: Floats) -> Floats:
    """Return (1 − L)²·v, by degree and κ. Power whose eigenvalue is 0 is never learned."""
    logs = regression.target_logs[:, None]
    working_bytes = _BYTES_PER_BIAS * logs.size * log_kappa.size
    checks.memory(working_bytes, "the bias by degree", "use fewer sample sizes")
    with np.errstate(all="ignore"):
        unlearned = np.where(logs == -np.inf, 1.0, 1 / (1 + np.exp(logs - log_kappa)))
        return np.asarray(regression.powers[:, None] * unlearned * unlearned)


def _rank(solution: Solution) -> int | None:
    """Return the kernel's rank, if some n has reached it. There κ = 0, and so every L is 1."""
    ranks = solution.squares[solution.log_kappa == -np.inf]
    return round(ranks[0]) if len(ranks) else None


def _empty_curve(empty: Floats, degrees: list[int]) -> LearningCurve:
    return LearningCurve(
        samples=empty,
        error=empty,
        bias=empty,
        variance=empty,
        log_kappa=empty,
        by_degree=dict.fromkeys(degrees, empty),
        effective_dimension=empty,
    )


def trusted_sizes(
    kernels: Iterable[Kernel], dim: int, sizes: Floats, target: Target, ridge: float, noise: float
) -> Floats:
    """Return the last size, which the user chose, and the others at which the theory holds."""
    dim = checks.dim(dim)
    checked_target = check_target(target)
    log_ridge = log_of(checks.amount("ridge", ridge))
    noise = checks.amount("noise", noise)
    is_kept = np.ones(len(sizes), bool)
    if validity.has_limits(dim):
        for kernel in kernels:
            spectra = kernel._spectra(dim)
            regression, solution = solve(spectra, sizes, checked_target, log_ridge, noise)
            is_kept &= validity.is_trusted(regression, sizes, solution)
    is_kept[-1] = True
    return sizes[is_kept]


def learning_curve(
    kernel: Kernel,
    dim: int,
    samples: ArrayLike,
    target: Target,
    ridge: float = 0,
    noise: float = 0,
    *,
    check: bool = True,
) -> LearningCurve:
    """Predict the test error of kernel ridge regression on uniform points of a sphere.

    With n = `samples`, the target's mean square v_ℓ in degree ℓ, and sums over all degrees,

        n = Σ m_ℓ L_ℓ + ridge/κ            L_ℓ = λ_ℓ/(λ_ℓ + κ)
        bias = Σ (1 − L_ℓ)² v_ℓ            error = (bias + noise)·n/(n − Σ m_ℓ L_ℓ²) − noise

    The result solves these to a relative 1e-8. Without a ridge, a kernel of finite rank has an
    infinite error where n equals its rank, and κ = 0 from there on.

    Parameters
    ----------
    kernel : Kernel
    dim : int
        The dimension of the ambient space, from 2 to 1e6.
    samples : float or array_like
        Sizes of the training set, from 1 to 1e12.
    target : mapping or sequence
        The mean square in each degree, as {1: 1, 2: 0.5} or [0, 1, 0.5].
    ridge : float
        The regression solves (K + ridge·I)α = y, so this is scikit-learn's `alpha`.
    noise : float
        The variance of the labels' noise.
    check : bool
        Refuse where real regressions may be off by more than 2.5 times, which is in few
        dimensions, for a smooth kernel with a small ridge. False gives the equations' solution
        anyway.

    Examples
    --------
    >>> k, target = fastntk.NTK(3, beta=0.1), {1: 1, 2: 0.5}
    >>> fastntk.learning_curve(k, 8, [100, 1000], target, ridge=1e-3, noise=0.01).error.round(8)
    array([0.13503465, 0.00329237])
    """
    kernel = check_kernel("kernel", kernel)
    dim = checks.dim(dim)
    sizes = check_samples(samples)
    checked_target = check_target(target)
    log_ridge = log_of(checks.amount("ridge", ridge))
    noise = checks.amount("noise", noise)
    check = checks.flag("check", check)
    spectra = kernel._spectra(dim)
    degrees = checked_target.degrees.astype(int).tolist()
    if not sizes.size:
        return _empty_curve(sizes, degrees)

    n = sizes.ravel()
    regression, solution = solve(spectra, n, checked_target, log_ridge, noise)
    biases = _biases(regression, solution.log_kappa)
    bias = biases.sum(axis=0)
    with np.errstate(all="ignore"):
        overfitting = solution.squares / solution.slack  # which is infinite at n = rank
        variance = np.where(bias + noise > 0, (bias + noise) * overfitting, 0.0)
        error = bias + variance
    if check:
        validity.check(regression, n, solution)
    if np.isinf(error[solution.slack > 0]).any():
        raise ValueError("the error overflows float64; use a larger ridge, or a smaller target")

    shaped = functools.partial(shapes.like, sizes)
    return LearningCurve(
        samples=shaped(sizes),
        error=shaped(error),
        bias=shaped(bias),
        variance=shaped(variance),
        log_kappa=shaped(solution.log_kappa),
        rank=_rank(solution),
        by_degree=dict(zip(degrees, map(shaped, biases), strict=True)),
        effective_dimension=shaped(solution.squares + solution.spread),
    )
