"""Every digit: `reference.taylor` and `asymptotic_series`"""

import functools
import math

import flint
import peers
import pytest

from fastntk import NTK, Laplace, asymptotic_series, reference, validate

SPARE_BITS = 100  # in the run that measures what python-flint loses
KERNELS = {
    "NTK(4, 1)": (NTK(4, 1), functools.partial(peers.flint_network_series, depth=4, beta=1)),
    "Laplace()": (Laplace(), functools.partial(peers.flint_exp_power_series, gamma=1, sigma=1)),
    "NTK(20, 1)": (NTK(20, 1), functools.partial(peers.flint_network_series, depth=20, beta=1)),
}
SIZES = [(100, 50), (1000, 50), (10**4, 50), (10**5, 50), (10**4, 200)]


def right_bits(series, table):
    """Return the bits that the worst coefficient of python-flint's shares with ours."""
    pairs = zip(series.coeffs(), map(flint.arb, table), strict=True)
    worst = max(abs((theirs.mid() / ours - 1).mid()) for theirs, ours in pairs)
    return -float(worst.log()) / math.log(2)


def fewest_bits(compose, kernel, order, digits):
    """Return the precision at which python-flint just gets the digits."""
    needed = math.ceil(digits * math.log2(10))
    exact = reference.taylor(kernel, order, digits + SPARE_BITS // 3)
    lost = needed + SPARE_BITS - right_bits(compose(order, bits=needed + SPARE_BITS), exact)
    return needed + math.ceil(lost) + 2


@pytest.mark.parametrize(("order", "digits"), SIZES)
@pytest.mark.parametrize("name", KERNELS)
def test_against_flint(race, name, order, digits):
    kernel, compose = KERNELS[name]
    bits = fewest_bits(compose, kernel, order, digits)
    theirs = {}
    race.faster(
        f"{digits} digits of `{name}` to order {order:,}, against python-flint",
        lambda: reference.taylor(kernel, order, digits),
        lambda: theirs.update(series=compose(order, bits=bits)),
        f"python-flint at {bits} bits",
    )
    flint.ctx.prec = bits + SPARE_BITS
    table = reference.taylor(kernel, order, digits)
    assert right_bits(theirs["series"], table) > (digits - 1) * math.log2(10)


def test_the_longest_table(race):
    race.alone("50 digits of `NTK(4, 1)` to order 1e6", lambda: reference.taylor(NTK(4, 1), 10**6))


def test_series(race):
    race.alone("twenty terms at depth 20", lambda: asymptotic_series(NTK(20, 1), 20))
    race.alone("a hundred terms at depth 100", lambda: asymptotic_series(NTK(100, 1), 100))


def test_validate(race):
    race.alone("`validate` at every order to 1e5", lambda: validate(NTK(4, 1), 10**5))
