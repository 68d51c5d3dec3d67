"""Every way of limiting threads is obeyed."""

import os
import threading
import time

import dask.array as da
import numba
import numpy as np
import pytest
import threadpoolctl
from support import python

from fastntk import Laplace, fit
from fastntk._runtime import allowance, machine, threads
from fastntk.learning.solvers import cholesky

ROWS = np.random.default_rng(0).standard_normal((600, 3))


def threads_used():
    used = set()

    def work(_):
        used.add(threading.get_ident())
        time.sleep(0.005)

    threads.for_each(work, range(20))
    return len(used)


def blas_threads():
    return {x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"}


@pytest.fixture
def _two_threads(monkeypatch):
    monkeypatch.setattr(allowance, "MOST", 2)
    monkeypatch.setattr(allowance, "_blas_threads_at_start", lambda: 2)
    fit(Laplace(), ROWS[:2], [0, 1]).predict(ROWS[:2])  # which loads SciPy's BLAS
    with threadpoolctl.threadpool_limits(2):
        yield


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"OMP": "1"}, 1),
        ({"OMP": "3,2"}, 3),
        ({"OMP": "99"}, 8),
        ({"OMP": ""}, 8),
        ({"OMP": "1", "NUMBA": "4"}, 4),
    ],
)
def test_the_environment(variables, count, monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    for library, value in variables.items():
        monkeypatch.setenv(f"{library}_NUM_THREADS", value)
    assert machine.thread_count() == count


@pytest.mark.usefixtures("_two_threads")
def test_threadpoolctl():
    assert threads_used() == 2
    with threadpoolctl.threadpool_limits(1):
        assert threads_used() == 1
    assert threads_used() == 2


@pytest.mark.slow
def test_numba():
    code = """
import numba
from fastntk._runtime import allowance
before = allowance.threads()
numba.set_num_threads(2)
print(before, allowance.threads())"""
    assert python(code, env=os.environ | {"NUMBA_NUM_THREADS": "3"}) == "3 2\n"


@pytest.mark.usefixtures("_two_threads")
def test_blas_keeps_to_a_limit_that_it_does_not_know_of(monkeypatch):
    seen, factorise = [], cholesky._factorise
    monkeypatch.setattr(
        cholesky, "_factorise", lambda *x: seen.append(blas_threads()) or factorise(*x)
    )
    monkeypatch.setattr(numba, "threading_layer", lambda: "workqueue")
    monkeypatch.setattr(numba, "get_num_threads", lambda: 1)
    fit(Laplace(), ROWS, ROWS[:, 0]).predict(ROWS)
    assert seen == [{1}]
    assert blas_threads() == {2}


@pytest.mark.usefixtures("_two_threads")
def test_a_block_of_a_dask_matrix_takes_one_thread(monkeypatch):
    offers = []
    monkeypatch.setattr(threads._pool, "offer", lambda *call: offers.append(call))
    Laplace().gram(da.from_array(ROWS)).compute()
    assert not offers
    Laplace().gram(ROWS)
    assert offers


@pytest.mark.slow
def test_a_task_on_a_dask_worker_takes_one_thread(cluster):
    cluster.start(workers=1, worker={"NUMBA_NUM_THREADS": "3"})
    assert cluster.client.submit(allowance.threads).result() == 1
