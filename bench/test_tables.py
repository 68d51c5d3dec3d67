"""Tables and single coefficients, by the default method"""

import copy
import functools
import os
import subprocess
import sys

import numpy as np
import peers
import pytest
from scipy import special

from fastntk import NNGP, NTK, ExpPower
from fastntk._runtime import allowance

FAMILIES = {
    "NTK(4, 1)": (lambda: NTK(4, 1), lambda n: peers.flint_network(n, 4, 1), 10**5),
    "NNGP(4)": (lambda: NNGP(4), lambda n: peers.flint_network(n, 4, tangent=False), 10**4),
    "ExpPower(1, 1)": (lambda: ExpPower(1, 1), lambda n: peers.flint_exp_power(n, 1, 1), 10**5),
    "ExpPower(0.5, 1)": (
        lambda: ExpPower(0.5, 1),
        lambda n: peers.flint_exp_power(n, 0.5, 1),
        10**5,
    ),
    "ExpPower(2, 1)": (lambda: ExpPower(2, 1), lambda n: peers.flint_exp_power(n, 2, 1), 10**5),
}


@pytest.mark.parametrize("order", [100, 250, 1000, 10**4, 10**5, 10**6])
@pytest.mark.parametrize("name", FAMILIES)
def test_against_flint(race, name, order):
    make, flint, reach = FAMILIES[name]
    measure, theirs = f"`{name}`, order {order:,}", []
    if order > reach:
        race.alone(measure, lambda: make().taylor(order), "python-flint was not run this far")
        return
    times = race.faster(
        f"{measure}, against python-flint",
        lambda: make().taylor(order),
        lambda: theirs.append(flint(order)),
    )
    np.testing.assert_allclose(theirs[0], make().taylor(order), rtol=1e-13 * order, atol=1e-300)
    if name == "NTK(4, 1)":
        race.point("python-flint", order, times[1])


@pytest.mark.parametrize("kernel", [NTK(4, 1), NTK(1000, 1), ExpPower(1, 1)], ids=str)
def test_against_filling_memory(race, kernel, monkeypatch):
    ours, full = lambda: copy.copy(kernel).taylor(10**8), functools.partial(np.full, 10**8 + 1, 1.0)
    measure = f"`{kernel!r}`, order 1e8, over `numpy.full`"
    race.over(measure, ours, full, f"{allowance.MOST} threads against one")
    if kernel == NTK(4, 1):
        monkeypatch.setattr(allowance, "MOST", 1)
        race.over("the same, on one thread each", ours, full)


def test_single_orders(race):
    far, near = lambda: NTK(4, 1).coefficient(10**12), lambda: NTK(4, 1).coefficient(10**3)
    race.over("`coefficient(10**12)` over `coefficient(10**3)`", far, near)
    kernel, orders = NTK(4, 1), range(1000, 2000)
    ours, peer = race.both(
        lambda: [kernel.coefficient(n) for n in orders],
        lambda: [special.binom(0.5, n) for n in orders],
    )
    measure = "a repeated scalar `coefficient(n)`, over a scalar `scipy.special.binom`"
    race.over(measure, ours / 1000, peer / 1000, "one kernel, whose kept panels serve the calls")


def test_scattered_orders(race):
    exponents = np.random.default_rng(0).uniform(0, np.log(1e15), 10**6)
    orders = np.exp(exponents).astype(np.int64)
    measure = "a million scattered orders, over `numpy.exp`"
    race.over(measure, lambda: NTK(4, 1).coefficient(orders), lambda: np.exp(exponents))


def test_memory(race):
    idle, peak = race.peak("fastntk.NTK(4, 1).taylor(10**6)", "fastntk.NTK(4, 1).taylor(10**8)")
    race.record("peak memory of `taylor(10**8)` over its result", (peak - idle) / 8e8, "×")


@pytest.mark.parametrize("suffix", [".npy", ".parquet"])
def test_memory_of_the_command(race, tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    words = ["table", str(NTK(4, 1)), "--order", "3e8", "-o", str(path)]
    _, peak = race.peak("import fastntk.cli", f"assert fastntk.cli.main({words}) == 0")
    path.unlink()
    race.record(f"peak memory of the command, 3e8 rows to {suffix}", peak / 1e6, " MB")


def test_the_command_of_the_readme(race, tmp_path):
    line = ["table", "ntk:depth=4,beta=1", "--order", "1e6", "-o", tmp_path / "n4.npy"]

    def run(cache):
        settings = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache)}
        subprocess.run(
            [sys.executable, "-m", "fastntk", *line], env=settings, capture_output=True, check=True
        )

    cold = min(race.once(functools.partial(run, cache)) for cache in "ab")
    race.alone("the README's command, with its first compilation", cold)
    race.alone("the README's command, afterwards", lambda: run("a"))
