"""Series arithmetic against exact integers, with the cutoffs moved to reach every method."""

import numpy as np
import pytest
from support import EPS, assert_relative, series_bound

import fastntk
from fastntk import series
from fastntk._numerics.scaled import Scaled
from fastntk.series import composition, cutoffs, transform

ONE = 1 << 200


@pytest.fixture(params=[(10**6, 16, 2**14), (64, 16, 2**14), (64, 8, 16), (100, 32, 32)], ids=str)
def _cutoffs(request, monkeypatch):
    for name, value in zip(("DIRECT", "BLOCKS", "THREADED_BLOCK"), request.param, strict=True):
        monkeypatch.setattr(cutoffs, name, value)


def exact_product(a, b):
    x, y = (np.array([int(c * ONE) for c in factor], object) for factor in (a, b))
    return np.array([c / ONE**2 for c in np.convolve(x, y)[: len(a)]])


def power_law(length, power):
    return (
        np.random.default_rng(length).uniform(0.5, 1, length) * np.arange(1, length + 1.0) ** power
    )


@pytest.mark.usefixtures("_cutoffs")
@pytest.mark.parametrize("length", [1, 2, 31, 32, 33, 64, 65, 129, 257, 513, 1100])
def test_each_coefficient_keeps_its_digits(length):
    a, b = power_law(length, -2.5), power_law(length, -1.5)
    assert_relative(series.multiply(a, b), exact_product(a, b), 100 * EPS)
    assert_relative(series.square(a), exact_product(a, a), 100 * EPS)
    root = np.append(2.0, -b[1:] / 4)
    assert_relative(series.square_root(exact_product(root, root)), root, 100 * EPS)
    assert_relative(series.divide(exact_product(b, root), root), b, 100 * EPS)


@pytest.mark.usefixtures("_cutoffs")
@pytest.mark.parametrize("length", [300, 1101])
@pytest.mark.parametrize("smallness", [0, 1e-20, 1e-3])
@pytest.mark.parametrize("parity", [0, 1])
def test_a_small_parity_keeps_its_digits(length, smallness, parity):
    a, root = power_law(length, -1.5), np.append(2.0, -power_law(length, -1.5)[1:] / 4)
    a[parity::2] *= smallness
    root[1::2] *= smallness
    assert_relative(series.multiply(a, abs(root)), exact_product(a, abs(root)), 100 * EPS)
    assert_relative(series.square(a), exact_product(a, a), 100 * EPS)
    assert_relative(series.square_root(exact_product(root, root)), root, 200 * EPS)
    assert_relative(series.divide(exact_product(a, root), root), a, 200 * EPS)


def test_a_long_product_keeps_its_tail():
    a = np.arange(1, 10**6 + 1.0) ** -2.5
    orders = [2047, 2048, 131071, 131072, 500000, 10**6 - 1]
    exact = [np.sum(a[: n + 1] * a[n::-1]) for n in orders]
    assert_relative(series.multiply(a, a)[orders], exact, 100 * EPS)


@pytest.mark.parametrize("length", [16, 32, 64, 128, 2048])
def test_transform_gives_values_at_the_roots_of_i(length):
    block, values = np.random.default_rng(0).random(length), np.empty(2 * length)
    transform.forward(block, values, transform.twiddles(length))
    expected = np.fft.ifft(block * np.exp(0.5j * np.pi * np.arange(length) / length)) * length
    for part, found in zip(
        (np.real, np.imag), values.reshape(-1, 2, 4).swapaxes(0, 1), strict=True
    ):
        np.testing.assert_allclose(np.sort(found, None), np.sort(part(expected)), atol=1e-12)
    back = np.empty(length)
    transform.inverse(values, back, transform.twiddles(length))
    np.testing.assert_allclose(back, block, rtol=0, atol=8 * EPS)


@pytest.mark.usefixtures("_cutoffs")
@pytest.mark.parametrize("kernel", [fastntk.NTK(3, 0.7), fastntk.NNGP(40)], ids=str)
def test_composition_by_every_method(kernel):
    assert_relative(kernel.taylor(1500, "series"), kernel.taylor(1500), series_bound(range(1501)))


@pytest.mark.parametrize("steepness", [0, 30])
def test_general_composition(steepness):
    """x/(1 − x) composed with z/(3 − 2z) is z/(3 − 3z), also where floats cannot hold the terms."""
    n = np.arange(200.0)
    inner = Scaled.of(np.append(0, (2 / 3) ** n[1:] / 2), -steepness * n)
    result = composition.compose(Scaled.of(np.minimum(n, 1)), inner)
    assert_relative(
        Scaled(result.mantissa, result.exponent + steepness * n).value(),
        np.minimum(n, 1) / 3,
        1e-13,
    )
