"""Spectra on the Boolean cube, against exact sums over its distances."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest
from support import assert_logs, assert_relative

import fastntk
from fastntk import NTK, ExpPower, Laplace, Matern, Polynomial, cli

CHAOTIC = NTK(50, activation="tanh", weight_var=4, bias_var=0.05)


def on_cube(value, dim, degrees, digits):
    """The alternating sum over the cube's distances, with Krawtchouk's polynomials."""
    with mpmath.workdps(digits):
        values = [value(mpmath.mp, mpmath.mpf(2 * j) / dim) for j in range(dim + 1)]
        for k in degrees:
            weights = [1, dim - 2 * k]
            for j in range(1, dim):
                weights.append(
                    ((dim - 2 * k) * weights[j] - (dim - j + 1) * weights[j - 1]) // (j + 1)
                )
            total = mpmath.fdot(weights, values) / 2**dim
            yield total if abs(total) > mpmath.mpf(10) ** (30 - digits // 2) else 0


@pytest.mark.parametrize(
    ("kernel", "dim", "digits"),
    [
        (NTK(3, 0.1), 2, 100),
        (NTK(1), 17, 120),
        (NTK(3, 0.1), 128, 200),
        (Laplace(), 1000, 900),
        (ExpPower(2), 300, 1600),
        (NTK(2) * Matern(1.5) + Polynomial([0, 1]), 33, 150),
        (NTK(2, activation="erf", bias_var=0.1), 60, 200),
    ],
    ids=str,
)
def test_the_cube_against_exact_sums(kernel, dim, digits):
    degrees = sorted({0, 1, 2, dim // 3, dim // 2, dim - 1, dim})
    model = fastntk.reference.functions.model_of(kernel)
    logs = kernel.eigenvalues(dim, dim, log=True, domain="cube")
    assert_logs(logs[degrees], list(on_cube(model.value, dim, degrees, digits)), 1e-12)
    shares = logs + fastntk.multiplicities(dim, dim, log=True, domain="cube")
    assert_relative(np.exp(shares).sum(), kernel.trace(), 1e-12)


@pytest.mark.parametrize("dim", [5, 40])
def test_the_cube_with_no_tail(dim):
    kernel = NTK(200, weight_var=2 / 200**2, residual=True)
    exact = on_cube(fastntk.reference.functions.model_of(kernel).value, dim, [0, 3, dim], 140)
    assert_logs(kernel.eigenvalues(dim, dim, True, domain="cube")[[0, 3, dim]], list(exact), 1e-11)
    shares = CHAOTIC.eigenvalues(dim, dim, domain="cube") * fastntk.multiplicities(
        dim, dim, domain="cube"
    )
    assert_relative(shares.sum(), CHAOTIC.trace(), 1e-12)


@pytest.mark.parametrize("dim", [4, 13, 60])
def test_the_cube_does_not_compose_up_to_a_far_seam(dim):
    kernel = NTK(100, weight_var=1e-3, residual=True)
    exact = on_cube(fastntk.reference.functions.model_of(kernel).value, dim, [0, 3, dim], 140)
    assert_logs(kernel.eigenvalues(dim, dim, True, domain="cube")[[0, 3, dim]], list(exact), 1e-12)
    assert len(kernel._expansion.head(1)) < kernel._expansion.source.seam / 8


def test_the_cube_in_the_command_and_its_limits(capsys):
    assert (
        cli.main(["spectrum", "ntk:depth=0", "--dim", "3", "--degree", "3", "--domain", "cube"])
        == 0
    )
    rows = [row.split(",") for row in capsys.readouterr().out.splitlines()[1:]]
    assert [int(row[1]) for row in rows] == [1, 3, 3, 1]
    assert_relative([float(row[2]) for row in rows], [0, Fraction(1, 3), 0, 0], 1e-15)
    for arguments, message in [
        ((3, 4), "no degree above its dim"),
        ((1001, 1), "limit for the cube"),
    ]:
        for call in (Laplace().eigenvalues, fastntk.multiplicities):
            with pytest.raises(ValueError, match=message):
                call(*arguments, domain="cube")
