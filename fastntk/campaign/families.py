"""How each family is drawn: from its whole range, with most weight where people work."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastntk._arguments import limits, parameters
from fastntk.campaign import formulas, networks
from fastntk.campaign.chance import Random
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power import ExpPower, Laplace
from fastntk.kernels.formula import Formula
from fastntk.kernels.matern import Matern
from fastntk.kernels.networks import NNGP, NTK
from fastntk.kernels.polynomial import Polynomial

_OUTSIDERS_WEIGHT = 2  # of a family from outside the package, beside those in `_RECIPES`


def _sigma(draws: Random) -> float:
    low, high = draws.weighted(
        (22, (0.01, 100)),
        (10, (1e-8, 0.01)),
        (5, (100, 1e12)),
        (2, (limits.SIGMA_MIN, 1e-8)),
        (1, (1e12, limits.SIGMA_MAX)),
    )
    return draws.log_uniform(low, high)


def _laplace(draws: Random) -> Kernel:
    return Laplace(_sigma(draws))


def _exp_power(draws: Random) -> Kernel:
    near_two = 2 - draws.log_uniform(3e-16, 0.1)
    small = draws.log_uniform(1e-8, 0.2)
    anywhere = 2 - draws.uniform(0, 2)  # which is never 0
    tiny = draws.log_uniform(limits.GAMMA_MIN, 1e-8)
    gamma = draws.weighted((14, anywhere), (10, near_two), (10, small), (5, 2), (1, tiny))
    return ExpPower(gamma, _sigma(draws))


def _matern(draws: Random) -> Kernel:
    halves = draws.randrange(1, 8) / 2
    nu = draws.weighted((1, halves), (2, draws.log_uniform(0.01, 100)))
    sigma = draws.weighted((4, draws.log_uniform(0.2, 10)), (1, draws.log_uniform(10, 1e12)))
    return Matern(nu, sigma)


def _polynomial(draws: Random) -> Kernel:
    degree = int(draws.log_uniform(1, 40))
    lower_terms = [draws.choice([0, 1, draws.log_uniform(1e-3, 10)]) for _ in range(degree)]
    return Polynomial([*lower_terms, draws.log_uniform(1e-3, 10)])


def _formula(draws: Random) -> Kernel:
    step = formulas.DeepStep(depth=draws.randrange(1, 4))
    cauchy = formulas.Cauchy(power=draws.uniform(0.1, 0.95), scale=draws.log_uniform(0.1, 10))
    pole = formulas.Pole(place=1 + draws.log_uniform(0.1, 3), rate=draws.log_uniform(0.1, 5))
    return Formula(draws.weighted((1, step), (2, cauchy), (1, pole)))


class _Recipe(NamedTuple):
    weight: float  # how often the family is drawn, relative to the others
    draw: Callable[[Random], Kernel]


_RECIPES: dict[type[Kernel], _Recipe] = {
    NTK: _Recipe(7, networks.draw_ntk),
    NNGP: _Recipe(3, networks.draw_nngp),
    Laplace: _Recipe(2, _laplace),
    ExpPower: _Recipe(8, _exp_power),
    Matern: _Recipe(1, _matern),
    Polynomial: _Recipe(1, _polynomial),
    Formula: _Recipe(0.5, _formula),
}


def _recipe(family: type[Kernel]) -> _Recipe:
    """Return how to draw a family. One from outside is drawn by its parameters' ranges."""

    def by_ranges(draws: Random) -> Kernel:
        declared = parameters.of(family)
        return family(**{parameter.name: draws.within(parameter.range) for parameter in declared})

    return _RECIPES.get(family, _Recipe(_OUTSIDERS_WEIGHT, by_ranges))


def draw(draws: Random, families: Sequence[type[Kernel]]) -> Kernel:
    """Draw one of some families, and then a kernel of it."""
    recipe: _Recipe = draws.weighted(*((x.weight, x) for x in map(_recipe, families)))
    return recipe.draw(draws)
