"""The public functions, which check their arguments and hand on to a family's model."""

import math
import pkgutil
from typing import Any

import numpy as np

from fastntk._arguments import checks, exact, limits
from fastntk._runtime.types import Big
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.reference import quadrature
from fastntk.reference.model import Model
from fastntk.reference.rational import for_mpmath
from fastntk.reference.tools import context, export


def model_of(kernel: Kernel) -> Model:
    make = type(check_kernel("kernel", kernel)).reference
    if make is None:
        raise TypeError(
            f"kernel must be of a family that has a reference in mpmath, not {kernel!r}"
        )
    arguments = {name: _modelled(value) for name, value in kernel._model_arguments().items()}
    model: Model = (pkgutil.resolve_name(make) if isinstance(make, str) else make)(**arguments)
    return model


def _modelled(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_modelled, value))
    return model_of(value) if isinstance(value, Kernel) else for_mpmath(value)


def taylor(kernel: Kernel, order: int, digits: int = 50) -> list[Big]:
    """Return a_0 … a_order, for an order up to 10,000 and up to 1,000 digits.

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.taylor(fastntk.NTK(2), 3)[3], 20)
    '0.18399293160271740919'
    """
    model, digits = model_of(kernel), checks.digits(digits)
    order = checks.whole("order", order, 0, limits.REFERENCE_ORDER, past="; that is mpmath's limit")
    return [export(value, digits) for value in model.taylor(order, digits)]


def coefficient(kernel: Kernel, n: Any, digits: int = 50) -> Big:
    """Return a_n for an order up to 1e15, or a list for a list of orders.

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.coefficient(fastntk.Laplace(), 10**15), 20)
    '1.2615662610100798664e-23'
    """
    model, digits = model_of(kernel), checks.digits(digits)
    given = checks.wholes("n", n, limits.ORDER)
    orders = [int(order) for order in given.flat]
    groups: list[list[int]] = []  # neighbours share their work
    for order in sorted(set(orders)):
        if groups and order <= 1.02 * groups[-1][0] + 1:
            groups[-1].append(order)
        else:
            groups.append([order])
    found = {
        order: export(value, digits)
        for group in groups
        for order, value in zip(group, model.coefficients(group, digits), strict=True)
    }
    return np.array([found[order] for order in orders], object).reshape(given.shape).tolist()


def eigenvalues(
    kernel: Kernel, dim: int, degree: int, digits: int = 50, *, domain: str = "sphere"
) -> list[Big]:
    """Return λ_0 … λ_degree by quadrature, or on the cube by a sum, for a degree up to 1,000.

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.eigenvalues(fastntk.NTK(4, 1), 3, 0, digits=20)[0], 20)
    '4.5275452647720522329'
    """
    model, digits, dim = model_of(kernel), checks.digits(digits), checks.dim(dim)
    degree = checks.whole(
        "degree", degree, 0, limits.REFERENCE_DEGREE, past="; that is mpmath's limit"
    )
    kernel._require("eigenvalues")
    if on_cube := checks.choice("domain", domain, limits.SPECTRA) == "cube":
        checks.cube(dim, degree)
    zeros = [model.vanishes(n) for n in range(degree + 1)]
    found = quadrature.eigenvalues(model.value, zeros, dim, digits, on_cube)
    return [export(x, digits) for x in found]


def remainder(kernel: Kernel, n: int, dim: int | None = None, digits: int = 50) -> Big:
    """Return K(1) less the terms up to order n, or with `dim` up to degree n, within their limits.

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.remainder(fastntk.NTK(4, 1), 100, digits=20), 15)
    '0.508241669164104'
    """
    model, digits, lost = model_of(kernel), checks.digits(digits), 3.0
    n = checks.whole("n", n, 0, limits.REFERENCE_ORDER if dim is None else limits.REFERENCE_DEGREE)
    if model.vanishes(n + 1) and model.vanishes(n + 2):
        return export(context(digits).mpf(0), digits)
    while (working := math.ceil(digits + lost + 3)) <= limits.REFERENCE_DIGITS:
        terms = taylor(kernel, n, working) if dim is None else eigenvalues(kernel, dim, n, working)
        top, big = gram(kernel, [[1]], working)[0][0], context(working + 5)
        rest = rests(big, top, terms, dim)[-1]
        if (found := float(big.log10(top / max(rest, top * big.eps)))) <= lost:
            return export(rest, digits)
        lost = found + 1 if found < working - 3 else 2 * found
    raise ValueError(f"n must be lower, as this remainder would take over {working:,} digits")


def rests(big: Any, top: Big, terms: list[Big], dim: int | None) -> list[Big]:
    """Return what is left of K(1) after each coefficient, or with `dim` after each eigenvalue."""
    left, found = big.convert(top), []
    for k, term in enumerate(terms):
        count = math.comb(k + dim - 1, k) - math.comb(k + dim - 3, dim - 1) if dim and k else 1
        found.append(left := left - count * big.convert(term))
    return found


def _cell(big: Any, number: Any) -> Big:
    held = checks.parameter("each entry of X", number, -math.inf, math.inf)
    return big.mpf(for_mpmath(exact.value(held)))


def gram(kernel: Kernel, X: Any, digits: int = 50) -> list[list[Big]]:
    """Return the Gram matrix of a few dense rows, each entry to `digits` of √(K_ii K_jj).

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.gram(fastntk.NNGP(1), [[1, 0], [0, 1]])[0][1], 20)
    '0.31830988618379067154'
    """
    model, digits = model_of(kernel), checks.digits(digits)
    points = checks.numeric("X", X, booleans=True).astype(np.float64)
    if points.ndim != 2 or not np.isfinite(points).all():
        raise ValueError("X must be finite and have 2 axes, one point to a row")
    big = context(2 * digits + 20)  # an inverse cosine near ±1 keeps half of them
    rows = [[_cell(big, x) for x in row] for row in checks.unrounded("X", X, booleans=True)]
    lower = [
        [export(model.entry(big, x, y), digits) for y in rows[: i + 1]] for i, x in enumerate(rows)
    ]
    return [[lower[max(i, j)][min(i, j)] for j in range(len(rows))] for i in range(len(rows))]
