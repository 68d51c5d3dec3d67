"""Reference data, and comparisons in which every value counts."""

import json
import math
import socket
import subprocess
import sys
import time
from pathlib import Path

import mpmath
import numpy as np

import fastntk

ROOT = Path(__file__).resolve().parent.parent
EPS = np.finfo(float).eps
COMMAND = [sys.executable, "-m", "fastntk"]


def softsign(x, m):
    """Stored pickles name this function."""
    return x / (1 + abs(x))


def load(name):
    return json.loads((ROOT / "tests" / "data" / f"{name}.json").read_text())


def kernel_of(case):
    return getattr(fastntk, case["kernel"])(**case["parameters"])


def case_name(case):
    return str(kernel_of(case))


def assert_relative(values, exact, bound):
    """Hold each value to its own size. Zeros must be exact, and subnormals right to two places."""
    values, exact = np.asarray(values), np.array(exact, float)
    assert values.shape == exact.shape
    assert exact.size, "nothing is compared"
    assert np.isfinite(exact).all(), "an infinite reference would allow any value"
    allowed = bound * abs(exact) + np.where(exact != 0, 1e-323, 0)
    wrong = np.flatnonzero(~(abs(values - exact) <= allowed))
    assert not len(wrong), f"at {wrong[:5]}: {values.flat[wrong[:5]]} for {exact.flat[wrong[:5]]}"


def assert_logs(logs, exact, bound):
    """Hold logarithms to an absolute bound, or to four spacings where that is more."""
    assert np.size(logs) == np.size(exact) > 0
    with mpmath.workdps(50):
        for log, value, most in np.broadcast(logs, np.array(exact, object), bound):
            true = mpmath.log(mpmath.mpf(value))
            assert log == true or abs(true - log) <= max(most, 4 * math.ulp(true)) < math.inf


def assert_entries(matrix, exact, bound=1e-12):
    exact = np.array(exact, float).reshape(matrix.shape)
    assert np.isfinite(exact).all(), "an infinite reference would allow any value"
    sizes = np.sqrt(exact.diagonal())
    assert (abs(matrix - exact) <= bound * np.outer(sizes, sizes) + 1e-320).all()


def assert_against_mpmath(kernel, points):
    distinct, copies = np.unique(points, axis=0, return_inverse=True)  # the reference is slow
    exact = np.array(fastntk.reference.gram(kernel, distinct, 17), float)
    exact = exact[np.ix_(copies.ravel(), copies.ravel())]
    assert_entries(kernel.gram(points), exact, 1e-12)
    assert_entries(kernel.gram(points, points.copy()), exact, 1e-12)


def coefficient_bound(kernel, orders, method="auto"):
    """Networks but the default one may add a little for each layer, and for each composed order."""
    orders, seam = np.asarray(orders), kernel._expansion.source.seam
    name = getattr(kernel, "activation", "relu") if getattr(kernel, "depth", 0) else "relu"
    if name not in ("relu", "leaky_relu", "abs"):
        by_contour = name in ("erf", "gelu") and method == "auto"
        return 1e-12 if by_contour else 1e-14 * np.maximum(orders, 100)
    if not hasattr(kernel, "depth") or kernel in (
        fastntk.NNGP(kernel.depth),
        fastntk.NTK(kernel.depth, getattr(kernel, "beta", 0)),
    ):
        return series_bound(orders) if method == "series" else 1e-13
    composed = method == "series" or (seam > 128) & (orders < seam)
    return 1e-13 + 2e-16 * kernel.depth + 5e-16 * orders * composed


def series_bound(orders):
    return 1e-14 + 5e-16 * np.asarray(orders)


def python(code, **options):
    """Run code in a new interpreter, and return what it prints."""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_for(condition, patience=120):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


def assert_known_eigenvalues(case):
    logs = kernel_of(case).eigenvalues(case["dim"], max(case["degree"]), log=True)
    assert_logs(logs[case["degree"]], case["value"], 1e-11)


def assert_known_entries(case, points, diagonal_bound):
    kernel = kernel_of(case)
    assert_entries(kernel.gram(points), case["value"], 1e-12)
    assert_entries(kernel.gram(points, points.copy()), case["value"], 1e-12)
    assert_relative(kernel.diag(points), kernel.gram(points).diagonal(), diagonal_bound)


def is_dear(kernel):
    """Say whether the reference takes seconds; such kernels have chosen cases instead."""
    return getattr(kernel, "activation", "") in ("tanh", "sigmoid", "silu", "softplus")


def assert_known_coefficients(case, composed_to):
    kernel, n, exact = kernel_of(case), np.array(case["n"]), np.array(case["value"])
    assert_logs(kernel.coefficient(n, log=True), exact, coefficient_bound(kernel, n))
    assert_relative(kernel.coefficient(n), exact, coefficient_bound(kernel, n))
    near = n[n <= composed_to]
    composed = kernel.taylor(near.max(), "series", log=True)[near]
    assert_logs(composed, exact[: len(near)], coefficient_bound(kernel, near, "series"))


def assert_digits(values, exact, digits):
    """Assert that each value has so many digits of itself right. A zero must be met exactly."""
    with mpmath.workdps(2 * digits + 20):
        for value, true in zip(values, map(mpmath.mpf, exact), strict=True):
            assert abs(value - true) <= abs(true) * mpmath.mpf(10) ** -digits
