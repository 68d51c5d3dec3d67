"""Networks of sin, whose dual has closed forms."""

import math

import numpy as np
import pytest
from support import assert_relative

from fastntk import NNGP, NTK


@pytest.mark.parametrize(
    "kernel",
    [
        NTK(1, 0.8, activation="sin", weight_var=1.3, input_var=0.7),
        NTK(1, activation="sin", weight_var=1.3, bias_var=0.3, input_var=0.7),
        NTK(1, 0.8, activation="sin", weight_var=1.3, bias_var=0.3, input_var=0.7),
        NNGP(1, activation="sin", weight_var=1.3, bias_var=0.3, input_var=0.7),
    ],
    ids=str,
)
def test_the_coefficients_of_one_layer_approach_their_law(kernel):
    logs = kernel.taylor(501, log=True)
    for n, law in zip([500, 501], kernel._expansion.laws, strict=True):
        powers = law.exponent * math.log(n) + n * math.log(law.rate)
        assert abs(law.constant.log() + powers - math.lgamma(n + 1) - logs[n]) < 5 / n


def test_the_tail_of_a_sine_after_a_kink():
    """The network is e^−q·sinh Σ, where Σ is the kernel of its first layer and q = Σ(1)."""
    kernel = NNGP(2, activation=["relu", "sin"], weight_var=1, input_var=0.7)
    order = kernel._expansion.source.seam + 200
    inner = NNGP(1, weight_var=1, input_var=0.7)
    first = inner.taylor(order)
    term = first
    sinh = first
    for k in range(2, 22):
        term = np.convolve(term, first)[: order + 1] / k
        sinh = sinh + term * (k % 2)
    assert_relative(kernel.taylor(order), math.exp(-inner.trace()) * sinh, 1e-11)
