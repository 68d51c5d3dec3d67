"""The checks on arguments, at inputs that few callers pass."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from fastntk._arguments import checks, parameters, paths


class Tensor:
    """As much of a PyTorch tensor as the checks ask for. NumPy cannot read one of two bytes."""

    def __init__(self, values, size):
        self._values = values
        self._size = size

    def detach(self):
        return self

    def is_floating_point(self):
        return True

    def element_size(self):
        return self._size

    def float(self):
        return Tensor(self._values, 4)

    def __array__(self, dtype=None, copy=None):
        assert self._size > 2
        return np.array(self._values, dtype)


class MaskedVariable:
    def __array__(self, dtype=None, copy=None):
        return np.ma.array([1, 2], mask=[False, True])


@pytest.mark.parametrize(
    ("values", "error", "words"),
    [
        ([[np.ma.array([1], mask=[True])]], ValueError, "masked entries"),
        (MaskedVariable(), ValueError, "masked entries"),
        ([[1], [2, 3]], ValueError, "rows differ in length"),
        ([[1], [None]], TypeError, "not None in row 1"),
        ([Fraction(1), np.timedelta64(1, "s")], TypeError, "in row 1"),
        ([10**400], ValueError, "fit float64"),
        ([1j], TypeError, "not complex numbers"),
        ([True], TypeError, "not booleans"),
        (["1"], TypeError, "not text"),
    ],
)
def test_an_array_is_refused_in_words(values, error, words):
    with pytest.raises(error, match=f"^x .*{words}"):
        checks.numeric("x", values)


@pytest.mark.parametrize("size", [2, 8])
def test_a_tensor_becomes_an_array(size):
    assert checks.numeric("x", Tensor([0.5, 2], size)).tolist() == [0.5, 2]


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (-(10**40), "a number of about 41 digits"),
        (Decimal("1E-5"), "0.00001"),
        (np.float32(0.5), "0.5"),
        ("a" * 99, "'" + "a" * 56 + "..."),
    ],
)
def test_a_refused_value_is_shown_briefly(value, text):
    assert checks.shown(value) == text


def test_ranges_are_written_as_people_write_them():
    assert checks.span(1e-8, 10**15) == "from 1e-8 to 1e15"
    assert checks.span(0.5, 15000) == "from 0.5 to 15000"
    assert str(parameters.Real(1, 2, or_zero=True)) == "0 or a number from 1 to 2"


def test_the_upper_end_of_a_range_is_its_decimal():
    assert Decimal.from_float(0.3) < Decimal("0.3")
    assert checks.real("x", Decimal("0.3"), 0, 0.3) == 0.3
    with pytest.raises(ValueError, match=r"from 0 to 0\.3"):
        checks.real("x", Decimal("0.3") + Decimal("1e-25"), 0, 0.3)


def test_a_path_must_be_one():
    with pytest.raises(TypeError, match="output must be a path, not 3"):
        paths.resolved("output", 3)


def test_a_time_is_no_number():
    """NumPy counts a timedelta among its integers."""
    assert checks.scalar(np.timedelta64(3, "ns")) is None


def test_an_output_may_not_be_the_file_that_takes_the_standard_output(tmp_path, monkeypatch):
    path = tmp_path / "log.csv"
    with path.open("w") as stream, monkeypatch.context() as patch:
        patch.setattr("sys.__stdout__", stream)
        with pytest.raises(ValueError, match="leads to an open stream"):
            paths.for_output("output", path)
