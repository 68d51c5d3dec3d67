"""Checks on the arguments of public functions. Each error names the argument and what it may be."""

import contextlib
import math
import numbers
import os
import sys
from collections.abc import Collection, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from fastntk._arguments import exact, limits
from fastntk._runtime import machine
from fastntk._runtime.types import Floats

_AMBIENT = "; dim counts the ambient space, so the circle has dim = 2"
_LARGEST = sys.float_info.max
_TIMES = np.datetime64 | np.timedelta64  # which would pass for whole numbers


def shown(value: object) -> str:
    if isinstance(value, int) and abs(value) > 1e30:
        return f"a number of about {int(math.log10(abs(value))) + 1} digits"
    if isinstance(value, Decimal):  # as it was typed in the command
        text = str(value).lower()
    else:
        text = repr(value.item() if isinstance(value, np.generic) else value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def _limit(value: float) -> str:
    short = f"{value:.0e}".replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")
    return short if float(short) == value and not 1e-3 < abs(value) <= 1e4 and value else f"{value}"


def span(low: float, high: float) -> str:
    return f"from {_limit(low)} to {_limit(high)}"


def scalar(value: Any) -> Any:
    """Return a real number as it is, and None for anything else. Booleans are not numbers."""
    if type(value) in (int, float):  # the test below takes a microsecond
        return value
    if getattr(value, "shape", None) == () and hasattr(value, "item"):  # NumPy, JAX or PyTorch
        value = None if isinstance(value, _TIMES) else value.item()
    if isinstance(value, Decimal):
        return math.nan if value.is_nan() else value  # its own NaN cannot be compared
    return value if isinstance(value, numbers.Real) and not isinstance(value, bool) else None


def whole(name: str, value: object, low: int, high: int, hint: str = "", past: str = "") -> int:
    """Return `value` as an int from `low` to `high`; a float such as 1e6 will do.

    An error ends with `hint`, or with `past` if the value is too large.
    """
    number = scalar(value)
    if number is not None and low <= number <= high and number == int(number):
        return int(number)
    if past and number is not None and number > high:
        hint = past
    raise (TypeError if number is None else ValueError)(
        f"{name} must be a whole number {span(low, high)}, not {shown(value)}{hint}"
    )


def dim(value: object) -> int:
    return whole("dim", value, 2, limits.DIM, _AMBIENT)


def degree(value: object) -> int:
    return whole("degree", value, 0, limits.DEGREE)


def digits(value: object) -> int:
    return whole("digits", value, 1, limits.REFERENCE_DIGITS)


def _is_within(number: Any, low: float, high: float) -> bool:
    """An end such as 1e-30 is let in both as that float and as that decimal."""
    if low <= number <= high:
        return True
    if isinstance(number, float) or not -_LARGEST < number < _LARGEST:
        return False
    if (end := float(number)) not in (low, high) or not end:
        return False
    written = Decimal(repr(end))
    number = exact.value(exact.nearest(number))
    return bool(written <= number <= high if end == low else low <= number <= written)


def real(name: str, value: object, low: float, high: float, allowed: object = "") -> float:
    """Return `value` as a float from `low` to `high`."""
    number = scalar(value)
    if number is not None and _is_within(number, low, high):
        return float(number)
    allowed = allowed or f"a number {span(low, high)}"
    raise (TypeError if number is None else ValueError)(
        f"{name} must be {allowed}, not {shown(value)}"
    )


def parameter(name: str, value: object, low: float, high: float, allowed: object = "") -> float:
    """Return a `real` of a kernel, which remembers its value if that is exact."""
    if type(value) is float and low <= value <= high:
        return value + 0.0  # never −0.0
    value = exact.value(value)
    if real(name, value, low, high, allowed) == 0 != scalar(value):
        raise ValueError(f"{name} must be 0 or large enough for float64, not {shown(value)}")
    return exact.nearest(scalar(value))


def choice(name: str, value: object, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    raise ValueError(f"{name} must be {' or '.join(map(repr, options))}, not {shown(value)}")


def flag(name: str, value: object) -> bool:
    if value is False or value is True or isinstance(value, np.bool_):
        return bool(value)
    raise TypeError(f"{name} must be True or False, not {shown(value)}")


def _has_masked(values: Any) -> bool:
    """Say whether an array, or any array in nested sequences, hides an entry behind a mask."""
    if isinstance(values, np.ndarray):
        return bool(np.any(getattr(values, "mask", False)))
    if not isinstance(values, Sequence) or isinstance(values, str | bytes | range | memoryview):
        return False
    nested = any(issubclass(kind, Sequence | np.ndarray) for kind in set(map(type, values)))
    return nested and any(map(_has_masked, values))


def _is_real(kind: type) -> bool:
    return issubclass(kind, numbers.Real | Decimal | np.bool_) and not issubclass(kind, _TIMES)


def numeric(name: str, values: Any, booleans: bool = False) -> Any:
    """Return `values` as an array of some real type, with no copy if it is one already."""
    if hasattr(values, "detach") and values.is_floating_point():  # NumPy has no bfloat16 of its own
        values = values.detach() if values.element_size() > 2 else values.detach().float()
    masked = ValueError(f"{name} has masked entries; fill them or leave them out")
    if _has_masked(values):
        raise masked
    try:
        array = np.asanyarray(values)
    except ValueError:
        raise ValueError(f"{name} must be an array, but its rows differ in length") from None
    if array is not values and _has_masked(array):  # as from a variable of a netCDF file
        raise masked
    array = np.asarray(array)
    if array.dtype == object:
        if not all(map(_is_real, set(map(type, array.flat)))):
            place, entry = next(x for x in np.ndenumerate(array) if not _is_real(type(x[1])))
            where = f" in row {place[0]}" if place else ""
            raise TypeError(f"{name} must hold real numbers, not {shown(entry)}{where}")
        try:
            return array.astype(np.float64)
        except OverflowError:
            raise ValueError(f"{name} must hold numbers that fit float64") from None
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):  # as JAX's bfloat16
        return array.astype(np.float32)
    if array.dtype.kind not in ("biuf" if booleans else "iuf"):
        kinds = {"b": "booleans", "c": "complex numbers", "S": "text", "T": "text", "U": "text"}
        raise TypeError(
            f"{name} must hold real numbers, not {kinds.get(array.dtype.kind, array.dtype)}"
        )
    return array


def unrounded(name: str, values: Any, booleans: bool = False) -> Any:
    """Return `values` as an array of objects, in which no exact number has become a float."""
    array = numeric(name, values, booleans)
    entries = np.array(array if hasattr(values, "detach") else values, object)
    for place, entry in np.ndenumerate(entries):
        if scalar(entry) is None:  # a boolean that `numeric` has let in
            entries[place] = float(array[place])
    return entries


def wholes(name: str, values: object, high: int) -> Floats:
    """Return an array of whole numbers from 0 to `high`, as floats."""
    if isinstance(values, list | tuple) and bool in set(map(type, values)):  # NumPy would cast it
        raise TypeError(f"{name} must hold whole numbers, not booleans")
    array = numeric(name, values)
    floats: Floats = array.astype(np.float64)
    valid = (floats >= 0) & (floats <= high) & (floats == np.floor(floats))
    if not valid.all():
        whole(name, array[~valid][0], 0, high)
    return floats


def reals(name: str, values: object, low: float, high: float) -> Floats:
    """Return an array of numbers from `low` to `high`."""
    floats: Floats = numeric(name, values).astype(np.float64)
    if not (valid := (floats >= low) & (floats <= high)).all():
        real(name, floats[~valid][0], low, high)
    return floats


def path(name: str, value: object) -> Path:
    """Return the absolute path of a file, through any symbolic links."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {shown(value)}")
    try:
        return Path(value).expanduser().resolve()
    except RuntimeError as error:  # an unknown ~user, or a loop of links
        raise ValueError(f"{name} {str(value)!r} leads nowhere: {error}") from None


def _is_stream(link: Path) -> bool:
    """Say whether a path, free of loops, leads through one such as /dev/stdout or /dev/fd/3."""
    folder = link.parent.resolve()
    if folder.name == "fd" and folder.parts[1] in ("dev", "proc"):
        return True
    return link.is_symlink() and _is_stream(folder / link.readlink())


def output_path(name: str, value: str | os.PathLike[str]) -> Path:
    """Return the `path` of a file to write, which must not be where a stream is going already."""
    target = path(name, value)
    taken = _is_stream(Path(value).expanduser())
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(OSError, ValueError):  # no such file yet, or a closed stream
            taken |= bool(stream and os.path.samestat(os.fstat(stream.fileno()), target.stat()))
    if taken:
        raise ValueError(
            f"{name} {str(value)!r} leads to an open stream, such as the standard output; "
            "name a file of its own"
        )
    return target


def memory(size: int, what: str, remedy: str) -> None:
    """Refuse a result of `size` bytes that the free memory cannot hold."""
    if size < 1 << 25:  # too small to be worth the question
        return
    free = machine.free_memory()
    if size > free:
        raise MemoryError(
            f"{what} needs {size / 1e9:,.2f} GB of memory, and {free / 1e9:,.2f} GB is free; "
            + remedy
        )


def amount(name: str, value: object) -> float:
    """Check a ridge or a noise."""
    return real(name, value, 0, 1e300)


def cube(dim: int, degree: int) -> None:
    whole("dim", dim, 2, limits.CUBE_DIM, past="; that is the limit for the cube")
    whole("degree", degree, 0, dim, past="; the cube has no degree above its dim")
