"""The functions that a network's kernel can fit; `gram.space` says what that is for.

By Mehler's formula (DLMF §18.18), E[φφ] = Σ_j h_j(q) h_j(q′) Σ^j, where q and q′ are the variances
at x and at y. The sum has the even j up to the degree of φ's even part, and the odd j up to the
degree of its odd part. Each h_j(q) is some function of ‖x‖. It is a constant for the last j of a
parity, and a power of q if φ is homogeneous.

These terms then go through the recursion of `layers.network`, with spaces of functions in place of
numbers: a union stands for each sum, and a product of spaces for each product.
"""

import functools
import math
from typing import NamedTuple

from fastntk._numerics import multiprecision
from fastntk.gram import space
from fastntk.gram.space import CONSTANTS, EVEN, LINEAR, ODD, Space, Term
from fastntk.kernels.networks.activations.base import Nonlinearity
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.networks.activations.smooth import Smooth
from fastntk.kernels.networks.layers.network import Layer, LayerValues, Network

_NOTHING: Space = frozenset()
_SCALES = [2.0**k for k in range(-6, 7)]  # at which homogeneity is tried
_HIGHEST_POWER = 16  # that is tried; to miss one only makes the description too large
_ROUNDING = 1e-25  # of the values in `multiprecision.precise`, with some digits to spare


class _Form(NamedTuple):
    """What matters here of an activation. A degree is inf for no polynomial, and −inf for zero."""

    even_degree: float  # of φ's even part
    odd_degree: float
    power: float | None = None  # p, if φ(cx) = c^p·φ(x) for all c > 0

    def derivative(self) -> "_Form":
        """Return the form of φ′, whose even part comes from φ's odd part."""
        power = None if self.power is None else self.power - 1
        return _Form(self.odd_degree - 1, self.even_degree - 1, power)


def _homogeneity(activation: Nonlinearity) -> int | None:
    """Return the whole p, if any, with φ(cx) = c^p·φ(x) at some scales c on either side of 0."""
    big = multiprecision.precise()
    points = [1 / big.pi, -1 / big.pi]  # where no formula is likely to be special
    values = {(x, c): activation.function(big, c * x) for x in points for c in _SCALES}
    for power in range(_HIGHEST_POWER + 1):
        if all(
            abs(value - big.mpf(c) ** power * values[x, 1]) <= _ROUNDING * abs(value)
            for (x, c), value in values.items()
        ):
            return power
    return None


def _form(activation: Nonlinearity) -> _Form:
    if isinstance(activation, PiecewiseLinear):  # a multiple of |x| and a line
        is_even = activation.left_slope == -1
        return _Form(even_degree=math.inf, odd_degree=-math.inf if is_even else 1, power=1)
    if isinstance(activation, Smooth) and activation.linear:  # an even function and a line
        return _Form(even_degree=math.inf, odd_degree=1)
    if isinstance(activation, Smooth):  # an odd function and perhaps a constant
        has_constant = activation.mixture.constant != 0
        return _Form(even_degree=0 if has_constant else -math.inf, odd_degree=math.inf)
    even_degree, odd_degree = activation.shape.degrees
    return _Form(even_degree, odd_degree, _homogeneity(activation))


def _mehler_terms(parity: int, degree: float, covariance: Space) -> list[Term]:
    """Return the functions of Σ_j h_j h_j Σ^j, over the j of one parity up to a degree."""
    if degree == -math.inf:
        return []
    if degree == math.inf:
        parities = {term.parity for term in covariance}
        if parity == EVEN and len(parities) == 1:  # even powers of one parity are even
            parities = {EVEN}
        return [Term(reached, math.inf, None) for reached in parities]
    terms: list[Term] = []
    for j in range(parity, int(degree) + 1, 2):
        power = functools.reduce(space.product, [covariance] * j, CONSTANTS)
        terms += power if j == degree else space.with_radial(power, None)
    return terms


def _expectation(form: _Form, covariance: Space) -> Space:
    """Return the functions of E[φφ], given those of Σ."""
    terms = _mehler_terms(EVEN, form.even_degree, covariance)
    terms += _mehler_terms(ODD, form.odd_degree, covariance)
    inner_power = space.homogeneity(covariance)
    if form.power is None or inner_power is None:
        return space.union(terms)
    return space.with_radial(terms, space.norm_to(form.power * inner_power))


def _normalised(functions: Space, covariance: Space, norm_eps: float) -> Space:
    """Return some functions over √(q + ε), where q is the variance of that covariance."""
    power = space.homogeneity(covariance)
    if norm_eps or power is None:
        return space.with_radial(functions, None)
    return space.product(functions, frozenset({Term(EVEN, 0, space.norm_to(-power))}))


def _constants_if(factor: float) -> Space:
    return CONSTANTS if factor else _NOTHING


def _advance(network: Network, layer: Layer, form: _Form, before: LayerValues) -> LayerValues:
    """Return the functions of Σ_k and N_k, given those of Σ_{k−1} and N_{k−1}."""
    covariance, tangent = before
    if network.norm_eps is not None:
        tangent = _normalised(tangent, covariance, network.norm_eps)
        covariance = _normalised(covariance, covariance, network.norm_eps)
    dense = space.union(_expectation(form, covariance), _constants_if(layer.bias_var))
    inherited = space.product(_expectation(form.derivative(), covariance), tangent)
    skipped = before if layer.skip else LayerValues(_NOTHING, _NOTHING)
    trained = space.union(dense, _constants_if(network.beta)) if layer.gain else _NOTHING
    return LayerValues(
        covariance=space.union(dense, skipped.covariance),
        tangent=space.union(trained, inherited, skipped.tangent),
    )


def _through_layers(network: Network) -> Space:
    first = space.union(LINEAR, _constants_if(network.input_bias_var))
    trained = space.union(first, _constants_if(network.beta)) if network.input.gain else _NOTHING
    functions = LayerValues(first, trained)
    for layer, length in network.runs:
        form = _form(layer.activation)
        for _ in range(length):
            before = functions
            functions = _advance(network, layer, form, before)
            if functions == before:  # and so for all the later layers of the run
                break
    last: Space = functions.tangent if network.is_ntk else functions.covariance
    return last


def of_network(network: Network, diagonal: space.Factor) -> Space:
    """Return the functions of a network's kernel, whose K(x, x) is a multiple of `diagonal`."""
    if network.norm_eps and not network.runs[0].layer.skip:
        # Normalising the layers of a homogeneous network only multiplies each f(x) by one factor.
        plain = _through_layers(network._replace(norm_eps=None))
        if space.homogeneity(plain) is not None:
            return space.with_radial(plain, frozenset({(diagonal, 0.5)}))
    return _through_layers(network)
