"""Integrals along a cut, for jumps whose integrals are known."""

import math

import mpmath
import numpy as np
import pytest
from support import assert_relative

from fastntk.coefficients import cuts


def test_a_rule_between_two_branch_points():
    """The jump 1/√(t(2 − t)) has a_n = e^−n·I₀(n)."""
    step = 0.1
    rule = cuts.trapezoid_rule(0.0, 2.0, step * np.arange(-800, 340), step)
    n = np.array([20.0, 21.0, 50.0])
    (masses,) = rule.masses(n, 1 / np.sqrt(rule.t * (2 - rule.t))[None])
    assert_relative(masses, [float(x * mpmath.exp(-x) * mpmath.besseli(0, x)) for x in n], 1e-14)


@pytest.mark.parametrize("alpha", [0.25, 7.5, 100.5, 199.5])
def test_a_steep_jump(alpha):
    """The jump t^α has n·a_n = Γ(α + 1)/π·n^−α."""
    reduced = np.array([1.0, 1.9, 1.5])
    octaves = np.array([10.0, 10.0, 300.0])
    logs = cuts.steep_masses(np.ones_like, alpha, reduced, octaves).log()
    log_n = np.log(reduced) + octaves * math.log(2)
    assert_relative(logs, math.lgamma(alpha + 1) - math.log(math.pi) - alpha * log_n, 2e-15)
