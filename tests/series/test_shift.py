"""The Taylor shift of a positive series, against exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from support import assert_relative

from fastntk._numerics.scaled import Scaled
from fastntk.series import shift

TERMS = 1 / np.arange(1.0, 61) ** 2


def exactly_shifted(cosine, count):
    c = Fraction(cosine)
    return [
        float(
            sum(
                Fraction(term) * math.comb(j, m) * (1 - c) ** m * c ** (j - m)
                for j, term in list(enumerate(TERMS))[m:]
            )
        )
        for m in range(count)
    ]


@pytest.mark.parametrize("cosine", [0.0, 0.1, 0.75, 1 - 2.0**-10])
def test_about_one_point(cosine):
    shifted = shift.about(Scaled.of(TERMS), cosine, 1 - cosine, 50).value()
    assert_relative(shifted, exactly_shifted(cosine, 50), 5e-15)


def test_about_many_points():
    t = np.array([3.0, 0.5, 0.1])
    shifted = shift.about_many(np.arange(60.0), TERMS, t, 10)
    assert_relative(shifted.T, [exactly_shifted(math.exp(-x), 10) for x in t], 3e-14)


def test_sums_over_sparse_orders_leave_the_range_of_floats():
    orders = [1, 3, 10**6, 10**15]
    terms = Scaled.of(np.ones(4))
    logs = shift.binomial_sums(np.array(orders, float), terms, 40).log()
    exact = [math.log(sum(math.comb(j, m) for j in orders)) for m in range(40)]
    assert_relative(logs, exact, 1e-15)
    assert (terms.value() == 1).all()


def test_later_orders_than_the_length_have_no_share():
    count = 20
    j = int(shift.length(0.75, 0.25, count, 40.0))
    share = sum(math.comb(j, m) * 0.25**m * 0.75 ** (j - m) for m in range(count))
    assert math.exp(-55) < share < math.exp(-40)
