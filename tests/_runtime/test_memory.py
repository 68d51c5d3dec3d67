"""Each call asks for the memory that it will take, before it takes it."""

import sys
import tracemalloc

import numpy as np
import pytest
from support import python

import fastntk
from fastntk import NTK, Laplace, fit
from fastntk._arguments import checks
from fastntk._runtime import machine
from fastntk.learning.solvers import choice

X, KERNEL = np.random.default_rng(0).standard_normal((2500, 4)), NTK(2, bias_var=0.1)
UNCHECKED = 8e6  # bytes of tiles and other working arrays, whose size is bounded


def model(count, outputs=1):
    return fit(KERNEL, X[:count], np.tile(X[:count, :1], outputs), 1e-3)


CALLS = {
    "fit": lambda n: model(n).predict(X[:2]),
    "leaving out": lambda n: model(n).loo_error,
    "eigenvectors": lambda n: model(n // 2).predict(X[:2], time=1),
    "many times": lambda n: model(200, 8).predict(X[: n // 2], np.arange(1, n // 5)),
    "covariance": lambda n: model(100).covariance(X[:n]),
    "with a prior": lambda n: model(n // 3).covariance(X[: n // 3], [1, np.inf], KERNEL.nngp()),
    "wide rows": lambda n: fit(NTK(2), np.tile(X[:500], n), X[:500, 0]).predict(
        np.ones((1, 4 * n))
    ),
    "rank": lambda n: fit(NTK(0), np.resize(X, (n, 151)), X[:n, 0]).loo_error,
    "gram": lambda n: (KERNEL * Laplace() + 1).gram(X[:n]),
    "centring": lambda n: Laplace().gram(np.full((n, n), 1e6), np.full((1, n), 1e6 + 1)),
    "large integers": lambda n: KERNEL.diag(np.broadcast_to(2**60, (n, n))),
    "table": lambda n: NTK(3, 1).taylor(n * n, log=True),
    "series": lambda n: NTK(3, 1).taylor(60 * n, "series"),
    "gradient": lambda n: fastntk.sklearn.NTK(2, 1.0)(X[:n], eval_gradient=True),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_peak_is_what_was_checked_for(name, monkeypatch):
    CALLS[name](50)  # which imports and compiles
    promised = []

    def note(size, *_):
        promised.append(tracemalloc.get_traced_memory()[0] + size)
        return True

    monkeypatch.setattr(checks, "memory", note)
    monkeypatch.setattr(machine, "has_room", note)
    monkeypatch.setattr(choice, "_has_room_to_factorise", lambda _: True)
    tracemalloc.start()
    try:
        CALLS[name](len(X))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert max(promised) / 2.5 < peak < max(promised) + UNCHECKED


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not enforce these limits")
@pytest.mark.parametrize(("limit", "usage"), [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_ulimit(limit, usage):
    code = f"""
import resource, numpy, psutil, fastntk
X = numpy.random.default_rng(0).standard_normal((7000, 2))
kernel = fastntk.Laplace(0.01)
small = fastntk.fit(kernel, X[:500], X[:500, 0])
small.covariance(X[:500])
most = psutil.Process().memory_info().{usage} + 350 * 10**6
resource.setrlimit(resource.{limit}, (most, most))
print(fastntk.fit(kernel, X, X[:, 0], 1.0).steps > 0)
try:
    small.covariance(X)
except MemoryError as error:
    print(error)"""
    assert python(code, timeout=300).startswith("True\nthe covariance needs 0.5")
