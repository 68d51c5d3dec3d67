"""Calls from many threads, from forked children, and after the main thread has ended."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from support import python

import fastntk
from fastntk._runtime import allowance, threads

pytestmark = pytest.mark.slow
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork")


def work(_=None):
    kernel, points = fastntk.NTK(3, 1), np.random.default_rng(0).random((600, 4))
    tables = [kernel.taylor(3 * 10**5, "series"), kernel.taylor(10**6), kernel.gram(points)]
    tables += [kernel.eigenvalues(3, 300), fastntk.Laplace(0.01).taylor(300)]
    return [table.tobytes() for table in tables], fastntk.reference.taylor(kernel, 20)


def test_many_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [work()] * 4


@posix
def test_a_forked_child_has_threads_of_its_own():
    code = """
import fastntk, os, threading
from fastntk._runtime import threads
def table():
    both = threading.Barrier(2, timeout=20)
    threads.for_each(lambda _: both.wait(), range(2))
    return fastntk.NTK(3).taylor(10**6).tobytes()
before = table()
if not os.fork():
    os._exit(7 * (table() == before))
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert python(code, timeout=120, env=os.environ | {"NUMBA_NUM_THREADS": "2"}) == "7\n"


@posix
def test_a_fork_while_another_thread_compiles(tmp_path):
    code = """
import fastntk, os, signal, threading
from fastntk._runtime import jit
count, compiling = fastntk.multiplicities, threading.Event()
with jit.announcing(compiling.set):
    threading.Thread(target=count, args=(3, 2)).start()
    compiling.wait()
    if not os.fork():
        signal.alarm(60)
        os._exit(int(count(3, 2).sum()))
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert python(code, timeout=120, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}) == "9\n"


def test_a_thread_that_outlives_the_main_thread():
    code = """
import threading
import scipy  # whose newer versions cannot be imported once the main thread has ended
def late():
    threading.main_thread().join()
    import fastntk, numpy
    print(fastntk.NNGP(2).gram(numpy.ones((600, 1))).sum(), fastntk.Laplace().taylor(10**6).size)
threading.Thread(target=late).start()"""
    assert python(code, timeout=120) == "360000.0 1000001\n"


def test_work_goes_on_where_no_thread_can_start_and_a_helper_passes_its_error_on(monkeypatch):
    monkeypatch.setattr(allowance, "MOST", 2)
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    with mock.patch.object(threading.Thread, "start", side_effect=RuntimeError):
        threads.for_each((done := []).append, range(5))
    assert done == [*range(5)]
    both, caller = threading.Barrier(2, timeout=20), threading.current_thread()

    def fail_in_the_helper(_):
        both.wait()
        return 1 / (threading.current_thread() is caller)

    with pytest.raises(ZeroDivisionError):
        threads.for_each(fail_in_the_helper, range(2))
