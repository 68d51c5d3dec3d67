"""The mpmath reference against python-flint's values and against itself at more digits."""

import copy
import pickle

import mpmath
import pytest
from support import assert_digits, case_name, kernel_of, load

from fastntk import NNGP, NTK, ExpPower, Formula, Laplace, Polynomial, compare, reference
from fastntk.reference.networks import leap
from fastntk.reference.networks.piecewise import PlainRelu
from fastntk.reference.tools import context


@pytest.mark.slow
@pytest.mark.parametrize("case", load("coefficients"), ids=case_name)
def test_coefficients(case):
    kernel, known = kernel_of(case), dict(zip(case["n"], case["value"], strict=True))
    table = reference.taylor(kernel, 10, 20)
    assert_digits([table[n] for n in known if n <= 10], case["value"][:5], 19)
    assert_digits([reference.coefficient(kernel, max(known), 20)], case["value"][-1:], 19)


@pytest.mark.slow
@pytest.mark.parametrize("case", load("eigenvalues"), ids=case_name)
def test_eigenvalues(case):
    values = reference.eigenvalues(kernel_of(case), case["dim"], 11, 20)
    assert_digits([values[k] for k in case["degree"][:6]], case["value"][:6], 19)


@pytest.mark.slow
@pytest.mark.parametrize("digits", [3, 60])
@pytest.mark.parametrize(
    "kernel", [NTK(1, 1e-30), NTK(3, 2), NNGP(9), Laplace(0.01), ExpPower(1.99, 1e9)], ids=str
)
def test_every_digit_asked_for(kernel, digits):
    for compute in (
        lambda digits: reference.taylor(kernel, 70, digits),
        lambda digits: reference.coefficient(kernel, [701, 10**15], digits),
        lambda digits: reference.eigenvalues(kernel, 40, 5, digits),
    ):
        assert_digits(compute(digits), compute(digits + 25), digits + 1)


@pytest.mark.parametrize("tangent", [True, False])
@pytest.mark.parametrize("gap", [0.7, 1e-20, 0.3 + 0.6j, -1e-6 - 1e-7j, 2.1 + 0.1j])
def test_the_leap_equals_the_plain_recursion(tangent, gap, monkeypatch):
    big, network = context(60), PlainRelu(400, 0.7, tangent)
    leapt = network.value(big, big.mpmathify(gap))
    monkeypatch.setattr(leap, "reach", lambda big: 0)
    plain = network.value(big, big.mpmathify(gap))
    assert 0 < abs(leapt - plain) < 1e-44 * abs(plain)


def test_global_precision_is_left_alone_and_digits_survive():
    with mpmath.workdps(5):
        value = reference.taylor(NNGP(1), 0, 40)[0]
        assert mpmath.mp.dps == 5
    assert type(value) is mpmath.mpf
    with mpmath.workdps(50):
        assert_digits([value], [1 / mpmath.pi], 40)


def test_every_value_keeps_its_digits_in_a_copy_or_a_pickle():
    values = [*reference.taylor(NTK(1), 3, 40), reference.coefficient(Laplace(), 10**9, 40)]
    values += reference.eigenvalues(NTK(2), 3, 1, 30) + reference.gram(NTK(0), [[0.1], [-0.3]])[0]
    values.append(compare(Laplace(), Laplace(1e-3)).a_in_b)
    copies = [copy.copy, copy.deepcopy]
    copies += [lambda x, p=p: pickle.loads(pickle.dumps(x, p)) for p in (0, 2, 5)]
    with mpmath.workdps(5):
        for again in copies:
            assert [again(again(x))._mpf_ for x in values] == [x._mpf_ for x in values]


def test_a_product_of_polynomials_has_its_table_and_its_zeros():
    kernel = Polynomial([0, 1, 0, 2]) ** 3  # u³ + 6u⁵ + 12u⁷ + 8u⁹
    assert reference.coefficient(kernel, [3, 4, 7, 9, 11], 10) == [1, 0, 12, 8, 0]
    is_zero = [value == 0 for value in reference.eigenvalues(kernel, 3, 11, 5)]
    assert is_zero == [n % 2 == 0 or n > 9 for n in range(12)]


@pytest.mark.parametrize(
    ("kernel", "noun"),
    [(ExpPower(2) ** 2 * NTK(0), "product"), (NNGP(1, activation="tanh"), "activation")],
)
def test_a_far_order_with_no_contour_is_refused(kernel, noun):
    with pytest.raises(ValueError, match=f"at most 10,000 for the reference of this {noun}"):
        reference.coefficient(kernel, 10**4 + 1, 5)


@pytest.mark.parametrize("point", [1, 0, -1])
def test_a_formula_that_is_undefined_at_a_point_has_its_limit_there(point):
    kernel = Formula(lambda u, m: m.expm1(u - point) / (u - point))
    rows = [[1, 0], [point, 1 - abs(point)]]
    assert_digits([reference.gram(kernel, rows, 20)[0][1]], [1], 20)
