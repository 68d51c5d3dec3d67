"""Gram matrices of Dask arrays, on the local schedulers and on a real cluster."""

import os
import sys

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastntk import NTK, Formula, Laplace

POINTS = np.random.default_rng(0).standard_normal((250, 6))
POINTS[200], POINTS[3] = POINTS[7], 0


def assert_bound(matrix, kernel, x, y):
    sizes = np.sqrt(np.outer(kernel.diag(x), kernel.diag(y)))
    assert (abs(matrix - kernel.gram(x, y)) <= 1e-13 * sizes).all()


@pytest.mark.parametrize("kernel", [NTK(3, 0.5), Laplace()], ids=str)
def test_the_result_is_lazy_and_chunked_like_the_rows(kernel):
    read, rows = [], (100, 0, 1, 149)
    x = da.from_array(POINTS, (rows, 4)).map_blocks(lambda b: read.append(1) or b, meta=POINTS[:0])
    matrix, diagonal = kernel.gram(x), kernel.diag(x)
    assert (matrix.chunks, diagonal.chunks, read) == ((rows, rows), (rows,), [])
    found = matrix.compute(scheduler="threads")
    assert_bound(found, kernel, POINTS, POINTS)
    assert (found == found.T).all()
    assert (diagonal.compute() == kernel.diag(POINTS)).all()
    rounded = kernel.gram(x, dtype=np.float32)
    assert rounded.dtype == rounded.compute().dtype == np.float32
    for other in (POINTS[:170].tolist(), sparse.csr_array(POINTS[:170]), x[:170]):
        assert_bound(kernel.gram(x, other).compute(), kernel, POINTS, POINTS[:170])
        assert_bound(kernel.gram(other, x).compute(), kernel, POINTS[:170], POINTS)


def test_two_kernels_do_not_share_a_graph():
    x = da.from_array(POINTS, 100)
    found = (NTK(2).gram(x) - NTK(3).gram(x)).compute()
    np.testing.assert_allclose(found, NTK(2).gram(POINTS) - NTK(3).gram(POINTS), atol=1e-12)


def test_refusals():
    x, frame = da.from_array(POINTS, 100), pd.DataFrame(POINTS, columns=[*"abcdef"])
    lazy_frame = dd.from_pandas(frame, 2)
    assert_bound(NTK(2).gram(lazy_frame).compute(), NTK(2), POINTS, POINTS)
    for arguments, options, message in [
        ((x,), {"out": np.empty((250, 250))}, "out must be None"),
        ((x[0],), {}, "X must have 2 axes"),
        ((x, x[:, :5]), {}, "equally wide"),
        ((x[x[:, 0] > 0],), {}, "compute_chunk_sizes"),
        ((x * 1j,), {}, "complex"),
        ((lazy_frame.astype({"a": str}),), {}, "real numbers, not str.* column 'a'"),
        ((lazy_frame * 1j,), {}, "real numbers, not complex"),
        ((lazy_frame.assign(g=2**53 + 1),), {}, "holds the integer"),
        ((lazy_frame, frame.iloc[:, ::-1]), {}, "columns in one order"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            NTK(2).gram(*arguments, **options)
    for spoiled, message in [(da.ma.masked_equal(x, 0), "masked"), (x + np.nan, "rows 0.* NaN")]:
        with pytest.raises(ValueError, match=message):
            NTK(2).gram(spoiled)[:100, :100].compute()


@pytest.mark.slow
def test_thirty_thousand_rows_on_two_workers(cluster):
    def peak():
        with open("/proc/self/status") as status:
            return next(int(line.split()[1]) * 1024 for line in status if line.startswith("VmHWM"))

    cluster.start(workers=2)
    rng, kernel = np.random.default_rng(1), NTK(3, 0.5)
    points, vector = rng.standard_normal((30_000, 16)), rng.standard_normal(30_000)
    matrix = kernel.gram(da.from_array(points, (2000, -1)))
    product = cluster.client.compute(matrix @ vector).result()
    if sys.platform == "linux":
        assert max(cluster.client.run(peak).values()) < 1e9
    some = rng.choice(30_000, 50)
    np.testing.assert_allclose(product[some], kernel.gram(points[some], points) @ vector, atol=1e-8)
    block = cluster.client.compute(matrix[1900:2100, 27900:28100]).result()
    assert_bound(block, kernel, points[1900:2100], points[27900:28100])


@pytest.mark.slow
def test_the_advice_on_filling_a_memmap_works_on_a_cluster(cluster, tmp_path):
    cluster.start(workers=1)
    x, out = da.from_array(POINTS, 100), np.memmap(tmp_path / "K", "f8", "w+", shape=(250, 250))
    with pytest.raises(ValueError, match="out must be None") as refusal:
        NTK(2).gram(x, out=out)
    assert str(refusal.value).endswith("out[i : i + 2000] = K[i : i + 2000].compute()")
    with cluster.client.as_current():
        K = NTK(2).gram(x)
        for i in range(0, len(out), 2000):
            out[i : i + 2000] = K[i : i + 2000].compute()
    assert cluster.client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1]
    assert_bound(out, NTK(2), POINTS, POINTS)


@pytest.mark.slow
def test_a_worker_examines_a_formula_once(cluster):
    def counted(u, m):
        if u == 1:
            os.environ["EXAMINED"] = os.environ.get("EXAMINED", "") + "x"
        return m.exp(u)

    cluster.start(workers=1)
    unit = np.column_stack([np.cos(np.arange(40)), np.sin(np.arange(40))])
    matrix = cluster.client.compute(Formula(counted).gram(da.from_array(unit, 10))).result()
    np.testing.assert_allclose(matrix, np.exp(unit @ unit.T), rtol=1e-13)
    assert cluster.client.run(os.getenv, "EXAMINED").popitem()[1] == "x"
