"""How each family is drawn: from its whole range, with most weight where people work."""

import math
import random
from collections.abc import Callable
from typing import Any

from fastntk._arguments import limits, parameters
from fastntk.campaign import formulas
from fastntk.kernels.base import Kernel
from fastntk.kernels.exp_power import ExpPower, Laplace
from fastntk.kernels.formula import Formula
from fastntk.kernels.matern import Matern
from fastntk.kernels.networks import NNGP, NTK
from fastntk.kernels.networks.activations.catalogue import BY_NAME
from fastntk.kernels.networks.activations.closed import Closed
from fastntk.kernels.networks.activations.piecewise import PiecewiseLinear
from fastntk.kernels.polynomial import Polynomial

_AFFORDABLE_DIGITS = 400  # of the growth over all layers, which the reference has to carry


class Random(random.Random):
    def spread(self, low: float, high: float) -> float:
        """Draw with a uniform logarithm."""
        return min(max(math.exp(self.uniform(math.log(low), math.log(high))), low), high)

    def weighted(self, *options: tuple[float, Any]) -> Any:
        """Draw one of the values, each given after its weight."""
        return self.choices([value for _, value in options], [weight for weight, _ in options])[0]

    def within(self, allowed: parameters.Range) -> Any:
        if isinstance(allowed, parameters.Whole):
            return allowed.low + int(self.spread(1, allowed.high - allowed.low + 1)) - 1
        if not isinstance(allowed, parameters.Real):
            return self.choice(list(getattr(allowed, "options", (False, True))))
        is_spread = allowed.low > 0 and self.random() < 0.5
        return (self.spread if is_spread else self.uniform)(allowed.low, allowed.high)


def _uniform_network(draws: Random) -> dict[str, Any]:
    spread, usual = draws.spread, int(draws.spread(2, 30))
    depth = draws.weighted((1, 0), (3, 1), (14, usual), (3, int(spread(30, 1e5))), (0.3, 10**5))
    if draws.random() < 0.4:
        return {"depth": depth}
    # The reference takes longest for the activations with the least weight.
    weights = [
        6 if isinstance(x, PiecewiseLinear) else 3 if isinstance(x, Closed) else 1
        for x in BY_NAME.values()
    ]
    name = draws.choices(list(BY_NAME), weights)[0]
    drawn = {"activation": name, "residual": draws.random() < 0.4}
    is_closed = isinstance(BY_NAME[name], Closed)
    if not isinstance(BY_NAME[name], PiecewiseLinear):
        return drawn | {
            "depth": min(depth, int(spread(1, 16 if is_closed else 3))),
            "weight_var": draws.choice([None, spread(0.2, 5 if is_closed else 2)]),
            "bias_var": draws.choice(
                [0, spread(1e-3, 1), spread(1e-30 if is_closed else 1e-6, 1e-3)]
            ),
            "input_var": draws.choice([1, spread(0.03, 30 if is_closed else 2)]),
        }
    near_an_end = draws.choice([-1, 1]) * (1 - spread(1e-16, 0.3) ** draws.choice([1, 0.1]))
    slope = draws.choice([None, draws.uniform(-1, 1), min(near_an_end, math.nextafter(1, 0))])
    anywhere = limits.VARIANCE_MIN, limits.VARIANCE_MAX
    weight_var = draws.weighted((1, None), (4, spread(0.02, 8)), (1, spread(*anywhere)))
    most = _AFFORDABLE_DIGITS / max(abs(math.log10(weight_var or 1)), 1)
    return drawn | {
        "depth": min(depth, int(spread(2, min(most, 100)))),
        "slope": None if BY_NAME[name].slope is None else slope,
        "weight_var": weight_var,
        "bias_var": draws.weighted((2, 0), (3, spread(1e-4, 10)), (2, spread(1e-30, 1e12))),
        "input_var": draws.weighted((2, 1), (2, spread(1e-3, 10)), (1, spread(*anywhere))),
    }


def _network(draws: Random) -> dict[str, Any]:
    """Draw a uniform one, and for some, let its layers differ or give it further keywords."""
    drawn = _uniform_network(draws)
    if draws.random() < 0.7:
        return drawn
    depth = drawn["depth"] = min(drawn["depth"], int(draws.spread(1, 9)))

    def entries(name: str, draw: Callable[[], Any], count: int = depth) -> None:
        if draws.random() < 0.5:
            drawn[name] = [draw() for _ in range(count)]

    own = drawn.get("activation", "relu")
    if depth < 4:
        entries("activation", lambda: draws.choice([own, "relu", draws.choice(list(BY_NAME))]))
    if drawn.get("activation", "relu") == own and isinstance(BY_NAME[own], PiecewiseLinear):
        drawn["activation"] = "leaky_relu"
        entries("slope", lambda: draws.choice([0, -1, draws.uniform(-1, 0.9)]))
    else:
        drawn |= {"slope": None, "weight_var": None, "input_var": draws.spread(0.1, 2)}
        drawn["bias_var"] = draws.choice([0, draws.spread(1e-3, 1)])
    entries("weight_var", lambda: draws.spread(0.3, 2))
    entries("bias_var", lambda: draws.choice([0, draws.spread(1e-3, 1)]), depth + 1)
    if draws.random() < 0.3:
        eps = draws.choice([1e-5, draws.spread(1e-12, 1)])
        drawn |= {"layer_norm": True, "norm_eps": eps, "residual": False}
    if draws.random() < 0.4:
        drawn |= {"parameterization": "standard", "width": int(draws.spread(1, 1e4))}
        entries("width", lambda: int(draws.spread(1, 1e4)))
    return drawn


def _ntk(draws: Random) -> Kernel:
    drawn = _network(draws)
    rows = (untrained := NNGP(**drawn))._activations
    if any(row.jump() is not None for row in rows):
        return untrained
    most = limits.BETA if all(isinstance(row, PiecewiseLinear) for row in rows) else 1e6
    usual, extreme = draws.spread(0.01, 100), draws.spread(1 / most, most)
    return NTK(beta=draws.weighted((2, 0), (1, 1), (5, usual), (2, extreme)), **drawn)


def _sigma(draws: Random) -> float:
    ranges = (22, (0.01, 100)), (10, (1e-8, 0.01)), (5, (100, 1e12))
    return draws.spread(*draws.weighted(*ranges, (2, (1e-300, 1e-8)), (1, (1e12, 1e300))))


def _exp_power(draws: Random) -> Kernel:
    near_two, small = 2 - draws.spread(3e-16, 0.1), draws.spread(1e-8, 0.2)
    anywhere, tiny = 2 - draws.uniform(0, 2), draws.spread(limits.GAMMA_MIN, 1e-8)
    gamma = draws.weighted((14, anywhere), (10, near_two), (10, small), (5, 2), (1, tiny))
    return ExpPower(gamma, _sigma(draws))


def _matern(draws: Random) -> Kernel:
    nu = draws.weighted((1, draws.randrange(1, 8) / 2), (2, draws.spread(0.01, 100)))
    return Matern(nu, draws.weighted((4, draws.spread(0.2, 10)), (1, draws.spread(10, 1e12))))


def _polynomial(draws: Random) -> Kernel:
    terms = [draws.choice([0, 1, draws.spread(1e-3, 10)]) for _ in range(int(draws.spread(1, 40)))]
    return Polynomial([*terms, draws.spread(1e-3, 10)])


def _formula(draws: Random) -> Kernel:
    step = formulas.DeepStep(draws.randrange(1, 4))
    cauchy = formulas.Cauchy(draws.uniform(0.1, 0.95), draws.spread(0.1, 10))
    pole = formulas.Pole(1 + draws.spread(0.1, 3), draws.spread(0.1, 5))
    return Formula(draws.weighted((1, step), (2, cauchy), (1, pole)))


_BUILT_IN: dict[type[Kernel], tuple[float, Callable[[Random], Kernel]]] = {  # with their weights
    NTK: (7, _ntk),
    NNGP: (3, lambda draws: NNGP(**_network(draws))),
    Laplace: (2, lambda draws: Laplace(_sigma(draws))),
    ExpPower: (8, _exp_power),
    Matern: (1, _matern),
    Polynomial: (1, _polynomial),
    Formula: (0.5, _formula),
}


def draw(draws: Random, families: list[type[Kernel]]) -> Kernel:
    """Draw from one of some families. One from outside is drawn by its parameters' ranges."""
    family: type[Kernel] = draws.weighted(*((_BUILT_IN.get(x, (2,))[0], x) for x in families))
    if family in _BUILT_IN:
        return _BUILT_IN[family][1](draws)
    return family(**{p.name: draws.within(p.range) for p in parameters.of(family)})


def on_sphere_only(kernel: Kernel) -> bool:
    parts = getattr(kernel, "parts", ())
    return type(kernel)._diagonal is Kernel._diagonal or any(map(on_sphere_only, parts))


def log_length_scale(kernel: Kernel) -> float | None:
    """Return log₁₀ of the distance over which K changes, if the kernel has one."""
    if parts := getattr(kernel, "parts", ()):
        return min(log_length_scale(part) or 0.0 for part in parts)
    if isinstance(kernel, ExpPower | Matern):
        return math.log10(kernel.sigma) / getattr(kernel, "gamma", 1.0)
    return None


def longest_row(kernel: Kernel) -> float:
    """A product's values soon leave float64, and a smooth network's reference gets slow."""
    if isinstance(kernel, NTK | NNGP):
        kinds = PiecewiseLinear, PiecewiseLinear | Closed, object
        most = next(
            variance
            for kind, variance in zip(kinds, (math.inf, 1e8, 2), strict=True)
            if all(isinstance(row, kind) for row in kernel._activations)
        )
        return math.sqrt(most / kernel.input_var)
    parts = getattr(kernel, "parts", ())
    return (
        min([10.0, *map(longest_row, parts)])
        if parts or isinstance(kernel, Polynomial)
        else math.inf
    )
