"""The public functions, which check their arguments and hand on to a family's model."""

import math
import pkgutil
from typing import Any, cast

import numpy as np

from fastntk._arguments import checks, exact, limits
from fastntk._runtime.types import Big
from fastntk.kernels.base import Kernel, check_kernel
from fastntk.kernels.gram_kernel import GramKernel, check_gram_kernel
from fastntk.reference import quadrature, tables
from fastntk.reference.model import GramModel, Model
from fastntk.reference.rational import for_mpmath
from fastntk.reference.tools import bits_of, context, digits_below, export

_NEIGHBOURS = 1.02  # orders within this ratio share one contour
_MPMATH_LIMIT = "; that is mpmath's limit"


def model_of(kernel: Kernel) -> Model:
    """Return the model of a function of the cosine."""
    return cast(Model, _gram_model_of(check_kernel("kernel", kernel)))


def _gram_model_of(kernel: GramKernel) -> GramModel:
    """Return any kernel's model. Its family gives what makes that, or its "module:name"."""
    maker = type(kernel).reference
    if maker is None:
        raise TypeError(
            f"kernel must be of a family that has a reference in mpmath, not {kernel!r}"
        )
    if isinstance(maker, str):
        maker = pkgutil.resolve_name(maker)
    arguments = {name: _for_model(value) for name, value in kernel._model_arguments().items()}
    model: GramModel = maker(**arguments)
    return model


def _for_model(parameter: Any) -> Any:
    """Return a kernel's parameter as a model takes it: kernels as models, and numbers exactly."""
    if isinstance(parameter, tuple):
        return tuple(map(_for_model, parameter))
    if isinstance(parameter, GramKernel):
        return _gram_model_of(parameter)
    return for_mpmath(parameter)


def check_order(kernel: Kernel, order: int, past: str) -> int:
    """Return the order of a table, or refuse it. The words `past` end a refusal of a high one."""
    if tables.has_series(model_of(kernel)):
        return checks.whole("order", order, 0, limits.REFERENCE_ORDER_BY_SERIES, past=past)
    past += " for a kernel that has no asymptotic series"
    return checks.whole("order", order, 0, limits.REFERENCE_ORDER, past=past)


def reader(kernel: Kernel, order: int, digits: int) -> tables.Reader:
    """Return what reads ranges of a table. If there is a tail, the table is never held whole."""
    model = model_of(kernel)
    if tables.has_series(model):
        return tables.reader(model, order, bits_of(digits))
    table = [export(value, digits) for value in model.taylor(order, digits)]
    return lambda first, stop: table[first:stop]


def taylor(kernel: Kernel, order: int, digits: int = 50) -> list[Big]:
    """Return a_0 … a_order, to at most 1,000 digits.

    The order may be up to 1e6 for a kernel that has an `asymptotic_series`, and else up to 10,000.

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.taylor(fastntk.NTK(2), 3)[3], 20)
    '0.18399293160271740919'
    """
    order = check_order(kernel, order, _MPMATH_LIMIT)
    return reader(kernel, order, checks.digits(digits))(0, order + 1)


def _groups_of_neighbours(orders: list[int]) -> list[list[int]]:
    """Sort the distinct orders into groups that are close enough to share their work."""
    groups: list[list[int]] = []
    for order in sorted(set(orders)):
        if groups and order <= _NEIGHBOURS * groups[-1][0] + 1:
            groups[-1].append(order)
        else:
            groups.append([order])
    return groups


def coefficient(kernel: Kernel, n: Any, digits: int = 50) -> Big:
    """Return a_n for an order up to 1e15, or a list for a list of orders.

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.coefficient(fastntk.Laplace(), 10**15), 20)
    '1.2615662610100798664e-23'
    """
    model = model_of(kernel)
    digits = checks.digits(digits)
    requested = checks.wholes("n", n, limits.ORDER)
    orders = [int(order) for order in requested.flat]
    by_order: dict[int, Big] = {}
    for group in _groups_of_neighbours(orders):
        by_order.update(zip(group, model.coefficients(group, digits), strict=True))
    values = [export(by_order[order], digits) for order in orders]
    return np.array(values, object).reshape(requested.shape).tolist()


def eigenvalues(
    kernel: Kernel, dim: int, degree: int, digits: int = 50, *, domain: str = "sphere"
) -> list[Big]:
    """Return λ_0 … λ_degree by quadrature, or on the cube by a sum, for a degree up to 1,000.

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.eigenvalues(fastntk.NTK(4, 1), 3, 0, digits=20)[0], 20)
    '4.5275452647720522329'
    """
    model = model_of(kernel)
    digits = checks.digits(digits)
    dim = checks.dim(dim)
    degree = checks.whole("degree", degree, 0, limits.REFERENCE_DEGREE, past=_MPMATH_LIMIT)
    kernel._require("eigenvalues")
    domain = checks.choice("domain", domain, limits.SPECTRA)
    if domain == "cube":
        checks.cube(dim, degree)
    values = quadrature.eigenvalues(model, dim, degree, digits, domain)
    return [export(value, digits) for value in values]


def remainder(kernel: Kernel, n: int, dim: int | None = None, digits: int = 50) -> Big:
    """Return K(1) less the terms up to order n, or with `dim` up to degree n, within their limits.

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.remainder(fastntk.NTK(4, 1), 100, digits=20), 15)
    '0.508241669164104'
    """
    model = model_of(kernel)
    digits = checks.digits(digits)
    n = checks.whole("n", n, 0, limits.REFERENCE_ORDER if dim is None else limits.REFERENCE_DEGREE)
    if model.vanishes(n + 1) and model.vanishes(n + 2):
        return export(context(digits).mpf(0), digits)

    lost = 3.0  # a first guess of the digits that the subtraction cancels
    while True:
        working = math.ceil(digits + lost + 3)
        if working > limits.REFERENCE_DIGITS:
            raise ValueError(
                f"n must be lower, as this remainder would take over {working:,} digits"
            )
        terms = taylor(kernel, n, working) if dim is None else eigenvalues(kernel, dim, n, working)
        top = value_at_one(kernel, working)
        big = context(working + 5)
        difference = remainders_after(big, top, terms, dim)[-1]
        measured = digits_below(big, top, [max(difference, 0)])
        if measured <= lost:
            return export(difference, digits)
        had_digits_left = measured < working - 3
        lost = measured + 1 if had_digits_left else 2 * measured


def value_at_one(kernel: Kernel, digits: int) -> Big:
    """Return K(1)."""
    return gram(kernel, [[1]], digits)[0][0]


def _multiplicity(dim: int, degree: int) -> int:
    """Return the count of the spherical harmonics of a degree on the sphere of R^dim."""
    if degree == 0:
        return 1
    return math.comb(degree + dim - 1, degree) - math.comb(degree + dim - 3, dim - 1)


def remainders_after(big: Any, top: Big, terms: list[Big], dim: int | None) -> list[Big]:
    """Return what is left of K(1) = top after each coefficient, or with `dim` each eigenvalue."""
    difference = big.convert(top)
    differences = []
    for k, term in enumerate(terms):
        count = _multiplicity(dim, k) if dim else 1
        difference -= count * big.convert(term)
        differences.append(difference)
    return differences


def _coordinate(big: Any, number: Any) -> Big:
    """Return an entry of X in a context, without a detour through float64."""
    checked = checks.parameter("each entry of X", number, -math.inf, math.inf)
    return big.mpf(for_mpmath(exact.value(checked)))


def gram(kernel: GramKernel, X: Any, digits: int = 50) -> list[list[Big]]:
    """Return the Gram matrix of a few dense rows, each entry to `digits` of √(K_ii K_jj).

    Examples
    --------
    >>> mpmath.nstr(fastntk.reference.gram(fastntk.NNGP(1), [[1, 0], [0, 1]])[0][1], 20)
    '0.31830988618379067154'
    """
    kernel = check_gram_kernel("kernel", kernel)
    model = _gram_model_of(kernel)
    digits = checks.digits(digits)
    flattened = kernel._flattened("X", X)
    if flattened is not X:  # which has rounded any exact entries
        X = checks.unrounded("X", X, booleans=True).reshape(flattened.shape)
    points = checks.numeric("X", X, booleans=True).astype(np.float64)
    if points.ndim != 2 or not np.isfinite(points).all():
        raise ValueError("X must be finite and have 2 axes, one point to a row")
    big = context(2 * digits + 20)  # an inverse cosine near ±1 keeps half of them
    rows = [[_coordinate(big, x) for x in row] for row in checks.unrounded("X", X, booleans=True)]
    matrix: list[list[Big]] = [[None] * len(rows) for _ in rows]
    for i, x in enumerate(rows):
        for j, y in enumerate(rows[: i + 1]):
            matrix[i][j] = matrix[j][i] = export(model.entry(big, x, y), digits)
    return matrix
