"""Where the theory describes real regressions.

It treats the harmonics at the training points as independent. In few dimensions they are not: gaps
between the points make real errors far larger, once a large share s = Σ m L/n of the samples goes
into modes and not into the ridge. That comes sooner where the spectrum is steep, with eigenvalues
that fall like a high power α = Σ m L/Σ m L(1 − L) of their index.

`tools/study_learning_curves.py` checks the limits below, for real errors within 2.5 times.
"""

import math
from typing import NamedTuple

import numpy as np

from fastntk._numerics import multiprecision
from fastntk._runtime.types import Flags, Floats
from fastntk.learning import equations
from fastntk.learning.equations import Solution
from fastntk.spectrum.record import Spectrum


class Limits(NamedTuple):
    share: float  # the largest s
    steep: float  # the α from which the next one holds instead
    share_if_steep: float
    bias_only: bool = False  # whether the error that comes from noise is right regardless


_LIMITS = {  # by dim
    2: Limits(0.25, 5.0, 0.17),
    3: Limits(0.25, math.inf, 0.25),
    4: Limits(0.5, 5.0, 0.37),
    5: Limits(1.0, 2.5, 0.5, bias_only=True),
    6: Limits(1.0, 4.0, 0.5, bias_only=True),
}
_ROUNDING = 1e-8
_ROUNDED_UP = math.log(1.06)  # so that two digits of a ridge are no less than it


def _outside(limits: Limits, n: Floats, found: Solution) -> Flags:
    learned = found.squares + found.spread
    most = np.where(learned / limits.steep > found.spread, limits.share_if_steep, limits.share)
    outside: Flags = learned / n > most + _ROUNDING
    return outside


def check(
    dim: int,
    n: Floats,
    log_ridge: float,
    found: Solution,
    spectrum: Spectrum,
    bias: Floats,
    noise: float,
) -> None:
    """Refuse a solution outside the limits, with a ridge that is within them."""
    if not (limits := _LIMITS.get(dim)):
        return
    is_noise = noise * (found.squares / n) / 9 > bias  # nine tenths of the error
    outside = _outside(limits, n, found) & ~(is_noise & limits.bias_only)
    if not outside.any():
        return
    for share in (limits.share, limits.share_if_steep):
        if share < 1:
            log_kappa = equations.solve(spectrum, -np.inf, share * n).log_kappa
            enough = max((log_kappa + np.log((1 - share) * n)).max(), log_ridge) + _ROUNDED_UP
            tried = equations.solve(spectrum, enough, n)
            if not _outside(limits, n, tried).any():
                break
    raise ValueError(
        f"at dim = {dim} and samples = {n[outside][0]:g}, real errors may be far above the "
        f"theory's; use ridge = {multiprecision.text(enough, 2)} or more, or pass check=False "
        "(--no-check) for the solution of the equations"
    )
