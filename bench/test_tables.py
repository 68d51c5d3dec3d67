"""Long tables and far coefficients"""

import numpy as np
import pytest

import fastntk

KERNEL = fastntk.NTK(4, 1)


@pytest.mark.parametrize(
    ("kernel", "target"),
    [(KERNEL, 1.1), (fastntk.NTK(1000, 1), 2), (fastntk.Laplace(), 2)],
    ids=str,
)
def test_against_filling_memory(race, kernel, target):
    exact = float(fastntk.reference.coefficient(kernel, 10**8, 17))
    assert kernel.taylor(10**8)[-1] == pytest.approx(exact, rel=1e-13, abs=0)
    ours = race.ours(lambda: kernel.taylor(10**8))
    peer = race.peer(lambda: np.full(10**8 + 1, 1.0))
    race.compare(f"`taylor(10**8)` of `{kernel}`, over `numpy.full`", ours, peer, most=target)


def test_far_against_near(race):
    far = race.ours(lambda: KERNEL.coefficient(10**12))
    near = race.peer(lambda: KERNEL.coefficient(10**3))
    race.compare("`coefficient(10**12)` over `coefficient(10**3)`", far, near, most=2)


def test_scattered_orders(race):
    exponents = np.random.default_rng(0).uniform(0, np.log(1e15), 10**6)
    orders = np.exp(exponents).astype(np.int64)
    ours = race.ours(lambda: KERNEL.coefficient(orders))
    peer = race.peer(lambda: np.exp(exponents))
    race.compare("a million scattered orders, over `numpy.exp`", ours, peer, most=100)


def test_memory(race):
    idle, peak = race.peak("k = fastntk.NTK(4, 1); k.taylor(10**6)", "k.taylor(10**8)")
    race.record(
        "peak memory of `taylor(10**8)` over its result", (peak - idle) / 8e8, "×", most=1.1
    )


@pytest.mark.parametrize("suffix", [".npy", ".parquet"])
def test_memory_of_the_command(race, tmp_path, suffix):
    path = tmp_path / f"table{suffix}"
    words = ["table", str(KERNEL), "--order", "3e8", "-o", str(path)]
    _, peak = race.peak("import fastntk.cli", f"assert fastntk.cli.main({words}) == 0")
    path.unlink()
    race.record(f"peak memory of the command, 3e8 rows to {suffix}", peak / 1e6, " MB", most=400)
