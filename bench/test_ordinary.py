"""Ordinary requests, each on a new kernel"""

import random
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_iris

from fastntk import NNGP, NTK, ExpPower, Formula, Laplace, compare
from fastntk.kernels.networks.activations.catalogue import BY_NAME
from fastntk.kernels.networks.activations.general import General
from fastntk.kernels.networks.layers import variances

LINE, IRIS, PIXELS = np.linspace(-3, 3, 200)[:, None], load_iris().data, load_digits().data / 16
DATA = {
    "1-D": LINE[::2],
    "pixel": PIXELS[:100] / 8,
    "duplicated": np.vstack([IRIS[:40], IRIS[:30], IRIS[:30].astype(np.float32)]) / 4,
}
GENERAL = [name for name, row in BY_NAME.items() if isinstance(row, General)]
PARTICULAR = [name for name in BY_NAME if name not in GENERAL]  # with methods of their own
WIDE, NARROW = (2, 2), (2, 0.002)


def chaotic():
    return NTK(50, activation="tanh", weight_var=4, bias_var=0.05)


def weak(depth):
    return NTK(depth, weight_var=2 / depth**2, residual=True)


HARD = {
    "200 weak residual layers, 4 eigenvalues": lambda: weak(200).eigenvalues(3, 3),
    "1,000 such layers": lambda: weak(1000).eigenvalues(3, 3),
    "1,000 residual layers of weight 1e-3 on the 4-cube": lambda: NTK(
        1000, weight_var=1e-3, residual=True
    ).eigenvalues(4, 4, domain="cube"),
    "ReLU6 at input_var 1/64, 6 eigenvalues": lambda: NTK(
        1, activation="relu6", input_var=1 / 64
    ).eigenvalues(10, 5),
    "hard tanh at input_var 1/3072, 4 coefficients": lambda: NTK(
        2, activation="hard_tanh", input_var=1 / 3072
    ).taylor(3),
    "50 chaotic tanh layers, 3 eigenvalues": lambda: chaotic().eigenvalues(8, 2),
    "their value at the angle 1e-3": lambda: chaotic()(np.cos(1e-3)),
    "10 residual SiLU layers, 11 eigenvalues": lambda: NTK(
        10, activation="silu", residual=True
    ).eigenvalues(3, 10),
    "20 softplus layers, a remainder": lambda: NTK(
        20, activation="softplus", weight_var=3, bias_var=0.05
    ).remainder(100),
    "100 SiLU layers, one value": lambda: NTK(100, activation="silu")(0.5),
    "20 tanh layers on 200 points of a line": lambda: NTK(20, activation="tanh", weight_var=4).gram(
        LINE
    ),
    "20 SiLU layers on them": lambda: NTK(20, activation="silu", weight_var=4).gram(LINE),
    "30 GELU layers on the iris data": lambda: NTK(30, activation="gelu", weight_var=3).gram(IRIS),
    "`NNGP(1)**50`, 6 eigenvalues": lambda: (NNGP(1) ** 50).eigenvalues(3, 5),
    "a trace remainder of a product": lambda: (NTK(2) * Laplace()).remainder(20, dim=3),
    "a formula with a pole at 1.001, 20 eigenvalues": lambda: Formula(
        lambda u, m: 1 / (1.001 - u)
    ).eigenvalues(3, 19),
    "exp(900(u − 1)) as a formula, likewise": lambda: Formula(
        lambda u, m: m.exp(900 * (u - 1))
    ).eigenvalues(3, 19),
    "a formula with a bump at order 2,500, 61 eigenvalues": lambda: Formula(
        lambda u, m: m.exp(100 * (u - 1)) + m.exp(2500 * (u - 1))
    ).eigenvalues(3, 60),
    "a product with a late bump, a remainder": lambda: (
        NTK(2, activation="sigmoid") * (ExpPower(*WIDE) + 1e-3 * ExpPower(*NARROW))
    ).remainder(20),
    "a sum with one, compared with Laplace": lambda: (
        compare(NTK(2, activation="silu") + ExpPower(*NARROW), Laplace()).a_in_b
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_a_hard_request(race, name):
    def afresh():
        variances.exact_orbit.cache_clear()  # which outlives a kernel
        HARD[name]()

    race.alone(name, afresh)


def network(draws, names):
    name = draws.choice(names)
    return draws.choice([NTK, NTK, NNGP] if BY_NAME[name].jump() is None else [NNGP])(
        draws.choice([1, 2, 3, 5, 10, 20, 30, 50]),
        activation=name,
        weight_var=draws.uniform(0.5, 4),
        bias_var=draws.choice([0, draws.uniform(0, 0.1), draws.uniform(0, 1)]),
        residual=draws.random() < 0.3,
    )


def request(seed, names):
    """Return a call that a researcher would type, and its text."""
    draws = random.Random(seed)
    a, b = network(draws, names), draws.choice([network(draws, names), Laplace()])
    kernel = draws.choices([a, a + b, a * b], [6, 1, 1])[0]
    dim, degree = draws.choice([2, 3, 5, 8, 16, 32, 100, 784]), draws.randint(10, 50)
    name, arguments = draws.choice(
        [
            *[("eigenvalues", (dim, degree, True))] * 3,
            ("remainder", (degree, draws.choice([None, dim]), True)),
            *[("gram", (draws.choice(list(DATA)),))] * 2,
        ]
    )
    given = (DATA[arguments[0]],) if name == "gram" else arguments
    return lambda: getattr(kernel, name)(*given), f"({kernel!r}).{name}{arguments}"


def run(count, names):
    """Return the time of each request, its text, and its refusal if there is one."""
    outcomes = []
    for seed in range(count):
        call, text = request(seed, names)
        start, refusal = time.perf_counter(), ""
        try:
            call()
        except ValueError as error:
            refusal = str(error)
        outcomes.append((time.perf_counter() - start, text, refusal))
    return outcomes


@pytest.mark.parametrize(
    ("count", "names"), [(300, PARTICULAR), (40, GENERAL)], ids=["particular", "general"]
)
def test_seeded_requests(race, count, names):
    subprocess.run([sys.executable, "-m", "fastntk", "compile"], capture_output=True, check=True)
    outcomes = []
    race.once(lambda: outcomes.extend(run(count, names)))
    times, refused = [x[0] for x in outcomes], [x for x in outcomes if x[2]]
    reasons = "; ".join(sorted({re.split("[,;]", refusal)[0] for *_, refusal in refused}))
    race.record(
        f"{count} seeded requests to depth 50, of {', '.join(names)}: the share that is refused",
        100 * len(refused) / count,
        "%",
        reasons,
    )
    race.record("their median time", 1e3 * np.median(times), " ms")
    race.record("the slowest", max(times), " s", f"`{max(outcomes)[1]}`")
