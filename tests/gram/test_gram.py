"""Gram matrices: accuracy on hard rows, every kind of input, and the network they come from."""

import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from scipy import sparse
from scipy.spatial.distance import cdist
from support import assert_against_mpmath, assert_entries, is_dear, kernel_of, load

from fastntk import NNGP, NTK, ExpPower, Laplace, gram, reference
from fastntk._runtime import allowance
from fastntk.campaign.draws import Draws
from fastntk.campaign.rows import for_gram

KERNELS = [NTK(3, 0.5), NNGP(2), ExpPower(0.1), Laplace(300)]
IMAGES = np.random.default_rng(0).integers(0, 256, (9, 6)) * (np.arange(54).reshape(9, 6) % 4 > 0)
IMAGES[4], IMAGES[7] = IMAGES[0], 0


def test_reference_values():
    for data in load("gram"):
        points = np.array(data["rows"])
        for case in data["cases"]:
            assert_entries(kernel_of(case).gram(points), case["value"])
            assert_entries(kernel_of(case).gram(points, points.copy()), case["value"])


def test_scikit_ntk_but_for_its_scale_and_its_half_precision():
    data = load("scikit_ntk")
    for case in data["cases"]:
        scale = (case["depth"] + 1) * (1 + case["bias"] ** 2)
        assert_entries(NTK(case["depth"], case["bias"]).gram(data["X"]) / scale, case["K"], 1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(30))
def test_random_kernels_on_hard_rows(seed):
    draws = Draws(f"gram {seed}")
    kernel = draws.kernel()
    while kernel.trace(log=True) > 600 or is_dear(kernel):
        kernel = draws.kernel()
    assert_against_mpmath(kernel, for_gram(draws, kernel))


@pytest.mark.parametrize(
    "kernel", [NTK(1), NTK(30, 1), NTK(10**5), ExpPower(0.02), Laplace()], ids=str
)
def test_across_the_change_to_recomputed_pairs(kernel):
    x, y = np.random.default_rng(1).random((2, 300))
    offsets = [0, 1e-16, 1e-9, 0.004, 0.03, 0.1, 0.2, 0.5]
    points = np.array([*(x + offset * (y - 0.5) * 2 for offset in offsets), 1e-7 * y - x])
    assert_against_mpmath(kernel, points)


@pytest.mark.parametrize("kernel", [NTK(2, 1e-100), ExpPower(0.004)], ids=str)
def test_rows_of_very_different_scales(kernel):
    x = np.random.default_rng(2).standard_normal((2, 3))
    points = np.vstack([x * scale for scale in (1e-145, 1e-100, 1, 1e100, 1e145, 1.0001e145)])
    points = np.vstack([points, [1e130, 0, 1e-200], [1e130, 0, 0]])
    assert_against_mpmath(kernel, points)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        lambda x: x.astype(np.uint8),
        lambda x: np.asfortranarray(x, np.float32),
        lambda x: np.broadcast_to(x.astype(">f8").repeat(2, axis=1)[:, ::2], x.shape),
        lambda x: pd.DataFrame(x).astype({0: "Int64", 1: float}),
        lambda x: sparse.csr_matrix(x.astype(np.uint8)),
        lambda x: pl.DataFrame(x).with_columns(pl.first().cast(pl.Decimal(9, 2))),
        lambda x: x.astype(ml_dtypes.bfloat16),
        xr.DataArray,
        sparse.coo_array,
        lambda x: sparse.csc_array(x.astype(float)),
        lambda x: sparse.csr_array(x.astype(float)),
    ],
)
def test_what_users_hold(kernel, convert):
    exact, data = reference.gram(kernel, IMAGES, 17), convert(IMAGES)
    for x, y in [(data, None), (data, convert(IMAGES)), (data, IMAGES), (IMAGES, data)]:
        assert_entries(kernel.gram(x, y), exact)
    np.testing.assert_allclose(kernel.diag(data), np.array(exact, float).diagonal(), rtol=1e-14)


@pytest.mark.parametrize("kernel", [NTK(3), Laplace(4), Laplace(60)], ids=str)
@pytest.mark.parametrize("shared", [0.5, 0.97, 0.9999])
def test_long_sparse_rows_among_short_ones(kernel, shared):
    """Equal entries round the same way in every term, which is the worst case for a long sum."""
    width, kept = 200_000, int(200_000 * shared)
    pair = np.full((2, width), 0.1)
    pair[1, kept:] = 0
    rows = sparse.vstack([sparse.csr_array(pair), sparse.eye(300, width)])
    folded = 0.1 * np.sqrt([[kept, width - kept], [kept, 0]])  # the same geometry in two columns
    for matrix in (kernel.gram(rows), kernel.gram(rows, pair), kernel.gram(pair)):
        assert_entries(matrix[:2, :2], reference.gram(kernel, folded, 17))


def test_sparse_rows_in_uneven_tiles_and_a_huge_width(monkeypatch):
    monkeypatch.setattr(gram.rows, "_BLOCK_ENTRIES", 50)
    rng = np.random.default_rng(4)
    points = rng.standard_normal((90, 70)) * (rng.random((90, 70)) < rng.random((90, 1)) ** 3)
    narrow = sparse.csr_array(points)
    wide = sparse.csr_array(
        (narrow.data, narrow.indices.astype(np.int64) * 10**10, narrow.indptr), (90, 10**12)
    )
    matrix = Laplace().gram(wide)
    assert_entries(matrix, np.exp(-cdist(points, points)))
    assert (matrix == matrix.T).all()


def test_input_is_not_changed():
    points = 1e130 * (10 + IMAGES / 256)
    dense, compressed = points.copy(), sparse.csr_array(points)
    for kernel in KERNELS:
        kernel.gram(dense), kernel.gram(compressed)
    assert (dense == points).all()
    assert (compressed.toarray() == points).all()


@pytest.mark.parametrize("order", ["C", "F"])
def test_many_tiles_and_bands_into_a_memmap(order, tmp_path, monkeypatch):
    monkeypatch.setattr(gram.matrix, "_BATCH_TILES", 1)
    points = np.random.default_rng(3).standard_normal((700, 3))
    out = np.memmap(tmp_path / "gram", np.float64, "w+", shape=(700, 700), order=order)
    assert Laplace().gram(points, out=out) is out
    assert_entries(out, np.exp(-cdist(points, points)))
    assert (out == out.T).all()
    np.testing.assert_allclose(Laplace().gram(points[:300], points), out[:300], rtol=0, atol=1e-12)


@pytest.mark.parametrize("width", [63, 64, 1025, 2051])
@pytest.mark.parametrize("counts", [(1, 1), (1, 39), (4, 17), (5, 17), (38, 3), (3, 2)])
def test_inner_products_of_a_few_rows(width, counts):
    x, y = (np.random.default_rng(n).integers(-99, 99, (n, width)).astype(float) for n in counts)
    left, right = gram.rows.read(x, y)
    tile = gram.tile.Tile(left, slice(0, len(x)), right, slice(0, len(y)))
    assert (tile.products[:, : len(y)] == x @ y.T).all()


@pytest.mark.parametrize("width", [1, 3, 4, 255, 257, 784])
def test_inner_products_at_every_ragged_edge(width, monkeypatch):
    x, y = (np.random.default_rng(n).integers(-99, 99, (n, width)).astype(float) for n in (199, 37))
    left, right = gram.rows.read(x, y)
    tile = gram.tile.Tile(left, slice(0, 199), right, slice(0, 37))
    assert (tile.products[:, :37] == x @ y.T).all()
    matrices = []
    for count in (1, 3):
        monkeypatch.setattr(allowance, "MOST", count)
        matrices.append(NTK(3, 1).gram(x / 7))
    assert (matrices[0] == matrices[1]).all()


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_float32_is_rounded_once_with_no_float64_copy(kernel):
    points = np.random.default_rng(5).standard_normal((2000, 5))
    rounded = kernel.gram(points).astype(np.float32)
    assert (kernel.gram(points, out=np.empty((2000, 2000), np.float32, "F")) == rounded).all()
    tracemalloc.start()
    matrix = kernel.gram(points, dtype=np.float32)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert matrix.dtype == np.float32
    assert (matrix == rounded).all()
    assert peak < 1.2 * matrix.nbytes + 2e6 * allowance.MOST


def test_zero_rows_keep_it_positive_semidefinite_and_no_rows_give_no_entries():
    for kernel in KERNELS:
        matrix = kernel.gram(np.vstack([IMAGES / 256, np.zeros(6)]))
        assert np.linalg.eigvalsh(matrix)[0] > -1e-13
        assert kernel.gram([]).shape == kernel.gram(np.empty((0, 3))).shape == (0, 0)
        assert kernel.gram(IMAGES, np.empty((0, 6))).shape == (9, 0)
        assert kernel.diag([]).shape == (0,)
        assert (kernel.gram(np.empty((2, 0))) == kernel.gram(np.zeros((2, 1)))).all()


SQUARE, FRAME = np.eye(3), pd.DataFrame({"p": [1.0, 2], "q": [3.0, 4]})
DAYS, ROUNDED = np.array(["2020-01-01", "2020-01-02"], "M8[D]"), 2**53 + 1
NAMED = xr.DataArray(SQUARE, dims=["point", "feature"])


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([[1, 2], [3, np.nan], [np.inf, 1]], {}, "X .* row 1"),
        ([[1, 2]], {"Y": sparse.csr_array([[1, 2], [0, 0], [np.inf, 1]])}, "Y .* row 2"),
        ([[1, 2], [3, None]], {}, "X .* row 1"),
        (np.ma.masked_equal(SQUARE, 0), {}, "X has masked"),
        (list(np.ma.masked_equal(SQUARE, 0)), {}, "X has masked"),
        (SQUARE, {"Y": ([1, 2, 3], [1, np.ma.masked, 3])}, "Y has masked"),
        ([FRAME.iloc[0], FRAME.iloc[1, ::-1]], {}, "rows of X .* one order"),
        ([[1j, 2]], {}, "X .* complex"),
        (sparse.csr_array([[1j]]), {}, "X .* complex"),
        ([["1", "2"]], {}, "X .* text"),
        ([[1, 2], [3]], {}, "X .* differ in length"),
        ([1, 2], {}, "X .* 2 axes"),
        (np.ones((2, 2, 2)), {}, "X .* 2 axes"),
        ([[1e150, 1e-300]], {}, "X .* row 0"),
        (FRAME.assign(r=pd.array([1, None], "Int64")), {}, "X .* row 1"),
        (FRAME.assign(r=["1", "2"]), {}, "X must hold real"),
        (pl.DataFrame({"p": DAYS, "q": [3.0, 4]}), {}, "X must hold real"),
        (
            pl.DataFrame({"p": (DAYS - DAYS[0]).astype("m8[ms]"), "q": [3, 4]}),
            {},
            "X must hold real",
        ),
        (pa.table({"p": DAYS, "q": [3.0, 4]}), {}, "X must hold real"),
        ([[np.timedelta64(1, "s"), 1.5]], {}, "X must hold real"),
        ([[ROUNDED, 0.5]], {}, f"X holds the integer {ROUNDED}"),
        ([[10**30 + 1]], {}, "X holds the integer"),
        (np.array([[-ROUNDED]]), {}, "X holds the integer"),
        (FRAME.assign(r=[1, ROUNDED]), {}, "X holds the integer"),
        (pl.DataFrame({"p": [ROUNDED], "q": [0.5]}), {}, "X holds the integer"),
        ([[1]], {"Y": sparse.csr_array([[ROUNDED]])}, "Y holds the integer"),
        (NAMED, {"Y": NAMED.T}, "transpose one"),
        (NAMED, {"Y": NAMED.T.rename(point="other")}, "transpose one"),
        ([[1e200]], {}, "X .* row 0"),
        ([[1], [1e-160]], {}, "underflows at row 1"),
        ([[0], [1e-20]], {"dtype": np.float32}, "float32.* underflows at row 1; use float64"),
        ([[1, 2]], {"Y": [[1]]}, "2 and 1 columns"),
        (FRAME, {"Y": FRAME[["q", "p"]]}, "columns in one order"),
        (SQUARE, {"out": np.empty((3, 2))}, "out .* shape"),
        (SQUARE, {"out": np.empty((3, 3), np.float16)}, "out .* float64"),
        (SQUARE, {"dtype": int}, "dtype must be float64 or float32"),
        (SQUARE, {"dtype": "fast"}, "dtype must be float64 or float32"),
        (SQUARE, {"dtype": "float32", "out": np.empty((3, 3))}, "out must be a float32"),
        ([[1], [1e20]], {"dtype": np.float32}, "float32.* row 1"),
        (SQUARE, {"out": np.broadcast_to(0.0, (3, 3))}, "out .* writable"),
        (SQUARE, {"out": SQUARE}, "out .* overlap"),
        (np.ones((3 * 10**6, 1)), {}, "out="),
    ],
)
def test_refusals(x, options, message):
    with pytest.raises((ValueError, TypeError, MemoryError), match=message):
        NTK(2).gram(x, **options)


@pytest.mark.parametrize(
    "labels",
    [
        [0, 1],
        [2020, 2021],
        [0.5, np.nan],
        [b"p", b"q"],
        pd.array([7, None], "Int64"),
        pd.date_range("2020", periods=2),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]),
    ],
    ids=lambda labels: type(labels[1]).__name__,
)
def test_labelled_columns_must_come_in_one_order(labels):
    frame = pd.DataFrame([[1.0, 2.0]], columns=labels)
    texts = frame.set_axis(list(map(str, frame.columns)), axis=1)
    for convert in (
        lambda x: x,
        lambda x: [x.iloc[0]],
        lambda x: pa.table(dict(zip(map(str, x.columns), x.to_numpy().T, strict=True))),
        lambda x: pl.DataFrame(x.to_numpy(), list(map(str, x.columns)), orient="row"),
    ):
        for other in (frame, texts, frame.to_numpy(), pd.DataFrame(frame.to_numpy())):
            assert Laplace().gram(convert(frame), other).tolist() == [[1]]
        for other in (frame, convert(frame)):
            with pytest.raises(ValueError, match="same columns in one order"):
                Laplace().gram(other, convert(frame.iloc[:, ::-1]))


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_repeated_sparse_entries_count_as_in_the_dense_matrix(dtype):
    entries, columns = np.array([200, 100.1, 1]).astype(dtype), [0, 0, 1]
    for points in (
        sparse.coo_array((entries, ([0, 0, 1], columns))),
        sparse.csr_matrix((entries, columns, [0, 2, 3])),
    ):
        assert (NTK(2).gram(points) == NTK(2).gram(points.toarray())).all()
        assert points.nnz == 3


def test_large_integers_that_float64_holds_are_taken():
    assert NTK(0).gram([[2**60, 0]]).tolist() == [[2.0**120]]


@pytest.mark.parametrize(("depth", "dtype"), [(200, "f4"), (1100, "f8")])
def test_a_diagonal_that_underflows_is_refused_unless_it_is_brought_back(depth, dtype):
    kernel = NTK(depth, weight_var=1)
    with pytest.raises(ValueError, match=r"underflows at row 0.*normalized"):
        kernel.gram(np.eye(2), dtype=dtype)
    exact = NTK(depth).gram(np.eye(2))
    assert_entries(kernel.normalized().gram(np.eye(2), dtype=dtype), exact / (depth + 1), 1e-7)
    assert_entries((2.0**199 * kernel).gram(np.eye(2)), np.ldexp(exact, 199 - depth))
    assert_entries(
        (kernel * NNGP(depth, weight_var=4)).gram(np.eye(2)), exact * NNGP(depth).gram(np.eye(2))
    )
    assert (2.0**199 * kernel)(1.0) == pytest.approx(np.ldexp(depth + 1, 199 - depth), 1e-13, 0)


def test_scalars_of_other_libraries_are_parameters():
    class Tensor:
        shape = ()

        def item(self):
            return 0.5

    assert NTK(2, Tensor(), weight_var=ml_dtypes.bfloat16(1.5)) == NTK(2, 0.5, weight_var=1.5)


def test_out_must_be_an_array():
    with pytest.raises(
        TypeError, match="out must be a float64 or float32 array, or a path, not list"
    ):
        NTK(1).gram([[1, 2]], out=[[0.0]])


def test_the_fields_of_a_named_tuple_are_labels():
    frame = pd.DataFrame([[1.0, 2.0]], columns=["p", "q"])
    swapped = next(frame[["q", "p"]].itertuples(index=False))
    with pytest.raises(ValueError, match="columns in one order"):
        NTK(1).gram(frame, [swapped])
