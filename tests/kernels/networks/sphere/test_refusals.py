"""Networks whose coefficients would lose their digits are refused, in words that say why."""

import numpy as np
import pytest

from fastntk import NNGP, NTK, Activation
from fastntk.kernels.networks.sphere.smooth import contour

RAMP_FROM_ONE = Activation(lambda x, m: max(x - 1, 0), kinks=[1])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: NTK(2, activation="sin", weight_var=1e5), "leaves the first coefficients outside"),
        (
            lambda: NNGP(30, activation="sin", weight_var=1e-12, bias_var=1),
            "depth must be at most 12 .* tell no two inputs apart",
        ),
        (lambda: NNGP(30, activation="sin", weight_var=1e-12), "must stay above .* use a larger"),
        (lambda: NNGP(30, activation="gelu", weight_var=1e12), "must stay below .* use a smaller"),
        (lambda: NNGP(2, activation=RAMP_FROM_ONE, input_var=5e-3), "as good as 0 .* of layer 1"),
    ],
    ids=["faint slope", "no deficit", "small variance", "large variance", "no mean square"],
)
def test_values_that_leave_the_range_of_floats(make, words):
    with pytest.raises(ValueError, match=words):
        make().taylor(3)


def test_a_contour_integral_that_cancels():
    """A constant has no singularity, so its integral around the contour is 0."""
    constant = contour.Integrand(np.ones((2, 2, contour._COUNT), complex), exponent=0, octave=10)
    with pytest.raises(ArithmeticError, match="does not reach its bound"):
        contour.integrate(constant, 0.0, np.array([1500.0]))
