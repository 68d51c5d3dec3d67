"""The series on integers against exact identities, and the measurement of what they lose."""

import random

import gmpy2
import pytest
from support import assert_digits

from fastntk.reference.power_series import Series, convolve, solve
from fastntk.reference.settling import context_of_bits, settled

BIG = context_of_bits(200)


@pytest.mark.parametrize("seed", range(20))
def test_a_product_of_packed_integers_is_exact(seed):
    rng = random.Random(seed)

    def integers():
        top = (1 << rng.choice([1, 64, 200])) - 1
        choices = rng.choice([[top], [-top], [0, top, -top, rng.randint(-top, top)]])
        return [gmpy2.mpz(rng.choice(choices)) for _ in range(rng.randint(1, 40))]

    a = integers()
    b = rng.choice([a, integers()])
    stop = rng.randint(1, 90)
    plain = [sum(x * b[k - j] for j, x in enumerate(a) if 0 <= k - j < len(b)) for k in range(stop)]
    assert convolve(a, b, stop) == plain


@pytest.mark.parametrize("length", [1, 2, 9, 101])
@pytest.mark.parametrize("scale", [1, 2, 2**-701])
def test_the_inverse_root_of_a_geometric_series(length, scale):
    root = Series.of(BIG, [BIG.mpf(scale) * 3**k for k in range(length)], length).inverse_root()
    exact = [BIG.binomial(0.5, k) * (-3) ** k / BIG.sqrt(scale) for k in range(length)]
    assert_digits(root.coefficients(), exact, 45)


def test_a_linear_equation():
    """y′ = y/(1 − x) + 1/(1 − x) with y(0) = 2 has y = 3/(1 − x) − 1."""
    geometric = Series.of(BIG, [1] * 100, 100)
    assert_digits(solve(geometric, geometric, 2).coefficients(), [2, *[3] * 100], 55)


@pytest.mark.parametrize("lost", [5, 40, 3000])
def test_settling_finds_the_loss(lost):
    def compute(big):
        return [big.one, (big.ldexp(big.pi, -lost) + 1) - 1]

    assert_digits(settled(compute, 100, 0), [1, BIG.ldexp(BIG.pi, -lost)], 30)


def test_noise_is_a_zero_only_where_values_may_vanish():
    def compute(big):
        return [big.one, big.sqrt(2) * big.sqrt(3) - big.sqrt(6)]

    assert settled(compute, 50, 0, may_vanish=True) == [1, 0]
    with pytest.raises(ValueError, match="beyond the reference"):
        settled(compute, 50, 0)
