"""The tables by a head on integers and a tail, against contours, python-flint and float64."""

import csv
import gc
import pickle
import random
from fractions import Fraction

import mpmath
import pytest
from stored_values import exact_kernel_of
from support import assert_digits, assert_relative, load

from fastntk import (
    NNGP,
    NTK,
    ExpPower,
    Laplace,
    Matern,
    Polynomial,
    asymptotic_series,
    cli,
    reference,
    validate,
)
from fastntk.reference import tables, tail
from fastntk.reference.functions import model_of
from fastntk.reference.tools import bits_of


def random_network(rng, activations):
    """Return a network that may have any of the keywords."""
    depth = rng.choice([1, 2, 3, 5])

    def per_layer(draw, count=depth):
        return [draw() for _ in range(count)] if rng.random() < 0.3 else draw()

    keywords = {
        "activation": per_layer(lambda: rng.choice(activations)),
        "weight_var": per_layer(lambda: 10 ** rng.uniform(-1, 0.4)),
        "bias_var": per_layer(lambda: rng.choice([0, 10 ** rng.uniform(-12, 1)]), depth + 1),
        "input_var": rng.choice([1, 10 ** rng.uniform(-3, 0)]),
    }
    if keywords["activation"] == "leaky_relu":
        keywords["slope"] = rng.choice([Fraction(1, 3), rng.uniform(-0.7, 0.7)])
    keywords |= rng.choice([{}, {"residual": True}, {"layer_norm": True}])
    if rng.random() < 0.3:
        keywords |= {"parameterization": "standard", "width": per_layer(lambda: rng.randint(1, 99))}
    if rng.random() < 0.4:
        return NNGP(depth, **keywords)
    return NTK(depth, rng.choice([0, 1, 1e-30, Fraction(1, 10)]), **keywords)


def assert_as_by_contours(kernel, order, digits):
    table = reference.taylor(kernel, order, digits)
    assert len(table) == order + 1
    assert_digits(table[:8], model_of(kernel).taylor(7, digits + 3), digits + 1)
    far = [order - 1, order]
    assert_digits(table[-2:], reference.coefficient(kernel, far, digits + 3), digits + 1)


@pytest.mark.parametrize("case", load("digits"), ids=lambda case: str(exact_kernel_of(case)))
def test_stored_digits(case):
    table = reference.taylor(exact_kernel_of(case), 20_000, 58)
    known = {n: value for n, value in zip(case["n"], case["value"], strict=True) if n < len(table)}
    assert_digits([table[n] for n in known], known.values(), 58)


@pytest.mark.parametrize("seed", range(10))
def test_random_piecewise_linear_networks(seed):
    kernel = random_network(random.Random(seed), ["relu", "abs", "leaky_relu"])
    assert_as_by_contours(kernel, 5000, 12)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_random_networks_of_any_rectifiers(seed):
    kernel = random_network(random.Random(seed), ["elu", "selu", "relu2", "relu", "abs"])
    assert_as_by_contours(kernel, 5000, 12)


@pytest.mark.parametrize(
    "kernel",
    [
        NTK(1),
        NTK(2, 1e-40, activation="abs"),
        NTK(2, activation="abs", bias_var=1e-30, input_var=1e12),
        NTK(2, bias_var=1e-4),
        NTK(2, activation="leaky_relu", slope=0.9),
        NNGP(8, weight_var=1e-12, bias_var=1e12),
        NNGP(1, activation="relu2"),
        Laplace(0.03),
        Laplace(1e300),
        ExpPower(0.7, 0.1),
        ExpPower(1e-20),
        ExpPower(2 - 1e-9),
        Matern(40.3),
        (NTK(2) + 1e-9 * Laplace() + Polynomial([1, 0, 2])).normalized(),
        NTK(2) ** 3 * Polynomial([0, 1]),
    ],
    ids=str,
)
def test_hard_kernels(kernel):
    assert_as_by_contours(kernel, 6000, 15)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (NTK(2, bias_var=1e-3), Laplace()),
        (NTK(1, bias_var=0.01) * NNGP(2, bias_var=0.02), Matern(1.5)),
        (NTK(2, 1) * ExpPower(0.7), ExpPower(0.1)),
        (Laplace(1e-3), NNGP(1)),
    ],
    ids=str,
)
def test_a_product_is_the_product_of_its_tables(left, right):
    order = 3000
    first = reference.taylor(left, order, 20)
    last = reference.taylor(right, order, 20)
    with mpmath.workdps(30):
        exact = [mpmath.fdot(first[: n + 1], last[n::-1]) for n in (1, order - 1, order)]
    table = reference.taylor(left * right, order, 15)
    assert_digits([table[1], *table[-2:]], exact, 16)


def power(n, weight=1):
    return Polynomial([0] * n + [weight])


@pytest.mark.parametrize(
    ("left", "right", "n"),
    [
        (Laplace() + power(300), power(1), 301),
        (NTK(2) + Polynomial([0.01, 0.99]) ** 300, Polynomial([1, 1]), 298),
        (Laplace() + Matern(99.5, 0.03), power(1), 1120),
        (Laplace() + Matern(30.5, 0.01), power(1), 9700),
        ((Laplace() + ExpPower(2 - 1e-15, 0.002)).normalized(), power(1), 1000),
        (Laplace() + NTK(0) ** 400, NTK(0), 401),
        (Matern(20.5), Polynomial([1]) + power(999, 1e-40), 1000),
        (NNGP(1), Polynomial([1]) + power(400, 1e-40), 401),
        (Laplace() + power(300), Laplace() + power(300), 600),
    ],
)
def test_a_product_keeps_a_late_peak_of_a_factor(left, right, n):
    first = reference.taylor(left, n, 20)
    last = reference.taylor(right, n, 20)
    with mpmath.workdps(30):
        exact = mpmath.fdot(first, last[::-1])
    assert_digits([reference.taylor(left * right, 2 * n, 12)[n]], [exact], 12)


def test_a_factor_that_is_next_to_zero_at_the_left_point():
    kernel = Laplace(1e-19) * NTK(2)
    series = asymptotic_series(kernel, 1)
    assert_relative(float(series.even[0]), kernel.asymptotics().even, 1e-13)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kernel", "order", "digits"),
    [(NTK(100, 1), 300, 20), (NTK(600), 20, 20), (NTK(2, Fraction(1, 3)), 12, 1000)],
    ids=str,
)
def test_many_layers_and_many_digits(kernel, order, digits):
    exact = model_of(kernel).taylor(order, digits + 3)
    assert_digits(reference.taylor(kernel, order, digits), exact, digits + 1)


@pytest.mark.slow
def test_an_elu_of_huge_variance_against_float64():
    kernel = NTK(2, activation="elu", input_var=1e6)
    assert_relative(kernel.taylor(40), reference.taylor(kernel, 40, 18), 1e-10)


@pytest.mark.parametrize("fault", ["no left point", "early seam", "wrong odd terms"])
def test_a_faulty_tail_is_never_returned(fault, monkeypatch):
    kernel = NTK(2, 0.5, bias_var=1e-4)
    exact = reference.taylor(kernel, 1500, 20)
    chains = tail._chains
    run = tail.Tail.batch

    def only_right(big, radius, expansion):
        return chains(big, radius, expansion) if radius == 1 else []

    def spoilt_run(self, orders, bits):
        mantissas, exponent = run(self, orders, bits)
        return tail.Batch([x + (x >> 64) * (orders[0] % 2) for x in mantissas], exponent)

    if fault == "no left point":
        monkeypatch.setattr(tail, "_chains", only_right)
    elif fault == "early seam":
        monkeypatch.setattr(tail.Tail, "guess_seam", lambda self, bits, latest: self.earliest)
    else:
        monkeypatch.setattr(tail.Tail, "batch", spoilt_run)
    assert_digits(reference.taylor(kernel, 1500, 20), exact, 21)


def test_a_reader_holds_only_a_head_and_gives_any_range():
    kernel = NTK(4, 1)
    read = tables.reader(model_of(kernel), 10**6, bits_of(30))
    assert len(read.__self__.head) < 400
    orders = [10**6 - 2, 10**6 - 1, 10**6]
    assert_digits(read(orders[0], orders[-1] + 1), reference.coefficient(kernel, orders, 33), 31)
    assert_digits(read(101, 502), reference.taylor(kernel, 501, 33)[101:], 31)


def test_the_numbers_of_a_tail_are_true_and_keep_their_digits():
    table = reference.taylor(NTK(1), 2001, 30)
    assert gc.isenabled()
    assert {type(value) for value in table} == {mpmath.mpf}
    assert table[2001] == 0
    with mpmath.workdps(5):
        assert pickle.loads(pickle.dumps(table)) == table


@pytest.mark.parametrize(
    ("kernel", "order", "words"),
    [
        (NTK(2), 10**6 + 1, "from 0 to 1e6"),
        (NTK(2) + ExpPower(2), 10**4 + 1, "for a kernel that has no asymptotic series"),
        (NTK(10**4), 10**5, "at most 10,000 for this kernel at these digits"),
    ],
    ids=str,
)
def test_orders_out_of_reach_are_refused(kernel, order, words):
    with pytest.raises(ValueError, match=words):
        reference.taylor(kernel, order)


@pytest.mark.parametrize("log", [[], ["--log"]])
def test_the_command_streams_the_end_of_a_long_table(log, capsys):
    line = "table laplace --start 999998 --order 1e6 --digits 40"
    assert cli.main([*line.split(), *log]) == 0
    _, *rows = csv.reader(capsys.readouterr().out.splitlines())
    exact = reference.coefficient(Laplace(), [int(n) for n, _ in rows], 45)
    with mpmath.workdps(50):
        printed = [mpmath.mpf(text) for _, text in rows]
        assert_digits(printed, list(map(mpmath.log, exact)) if log else exact, 39)
    assert len(rows) == 3


def test_validate_checks_every_order_to_1e5():
    report = validate(NTK(4, 1), 10**5)
    assert report.ok
    assert report.count == 10**5 + 1


def test_a_product_with_no_contour_has_its_far_orders_from_the_tail():
    kernel = NTK(2, activation="relu2", bias_var=1e-15) * Laplace()
    orders = [10**4 + 1, 10**9, 10**15 - 1, 10**15]
    assert_relative(kernel.coefficient(orders), reference.coefficient(kernel, orders, 18), 1e-11)
    unbiased = NTK(2, activation="relu2") * Laplace()
    series = asymptotic_series(unbiased, 6, digits=40)
    assert_digits(reference.coefficient(unbiased, orders[1:], 40), map(series, orders[1:]), 40)
