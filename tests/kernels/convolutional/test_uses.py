"""Convolutional kernels take images as people have them, and work wherever a Gram matrix does."""

import pickle

import dask.array as da
import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.model_selection import GridSearchCV
from support import assert_entries

import fastntk
import fastntk.sklearn
from fastntk import ConvNNGP, ConvNTK, Laplace
from fastntk.kernels.convolutional.gram import ConvolutionalGram
from fastntk.layers import AvgPool, Conv, Dense, Flatten, GlobalAvgPool, Relu, myrtle
from fastntk.learning.solvers import choice

LAYERS = [Conv(bias_var=0.1), Relu(), Conv(), Relu(), GlobalAvgPool(), Dense()]
KERNEL = ConvNTK(LAYERS, (5, 6, 3))
BYTES = np.random.default_rng(0).integers(0, 256, (40, 5, 6, 3), dtype=np.uint8)
IMAGES = BYTES / 128 - 1
ROWS = IMAGES.reshape(40, -1)
LABELS = IMAGES[:, :, :, 0].mean(axis=(1, 2))


@pytest.fixture(scope="module")
def matrix():
    return KERNEL.gram(IMAGES)


def test_every_form_of_the_same_images(matrix):
    channels_first = ConvNTK(LAYERS, (3, 5, 6), channels_first=True)
    assert (channels_first.gram(np.moveaxis(IMAGES, -1, 1)) == matrix).all()
    for form in (ROWS, IMAGES.tolist(), IMAGES.astype(np.float32), np.asfortranarray(IMAGES)):
        assert (KERNEL.gram(form) == matrix).all()
    assert (KERNEL.gram(BYTES) == KERNEL.gram(BYTES.astype(float))).all()
    grey = ConvNTK(LAYERS, (5, 6, 1))
    assert (grey.gram(IMAGES[..., 0]) == grey.gram(IMAGES[..., :1])).all()
    assert KERNEL.gram(IMAGES[:0], IMAGES).shape == (0, 40)


@pytest.mark.parametrize(
    ("images", "message"),
    [
        (np.moveaxis(IMAGES, -1, 1), r"channels come first.*shape=\(3, 5, 6\)"),
        (IMAGES[:, :, :4], "axis 2 is the width, and is 4"),
        (IMAGES[0], r"X\[None\]"),
        (ROWS[:, :80], "flattened to 90"),
        (IMAGES * np.nan, "NaN"),
    ],
)
def test_images_of_another_shape_are_refused(images, message):
    with pytest.raises(ValueError, match=message):
        KERNEL.gram(images)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([Conv(), Relu()], "must have a readout"),
        ([Relu(), Flatten(), Dense()], r"layers\[0\] = Relu\(\).*no Conv or Dense"),
        ([Conv(), Flatten(), Conv()], r"layers\[2\].*no pixels"),
        ([Conv(), Flatten(), Relu()], r"layers\[2\].*before Flatten"),
        ([Conv(), AvgPool(3), AvgPool(), Flatten()], r"layers\[2\].*height has shrunk to 1"),
        ([Conv, Flatten()], r"call it, as in Conv\(\)"),
        ([Conv(trainable=False), Flatten()], "that is trained"),
    ],
)
def test_layers_that_do_not_fit_are_named(layers, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ConvNTK(layers, (5, 6, 3))


def test_images_too_large_for_the_memory_are_refused(monkeypatch):
    monkeypatch.setattr("fastntk._runtime.machine.free_memory", lambda: 2e8)
    kernel = ConvNTK([Conv(), Relu()] * 6 + [Flatten(), Dense()], (512, 512, 1))
    with pytest.raises(MemoryError, match="use smaller images"):
        kernel.gram(np.ones((1, 512, 512), np.uint8))


def test_it_is_a_value():
    names = {name: getattr(fastntk.layers, name) for name in fastntk.layers.__all__}
    assert repr(ConvNNGP([Conv((3, 3), 2), Flatten()], [4, 1])) == (
        "ConvNNGP([Conv(stride=2), Flatten()], shape=(4, 1))"
    )
    assert set(names) >= {type(layer).__name__ for layer in myrtle(10)}
    assert b"fastntk.kernels" not in pickle.dumps(KERNEL)
    assert {pickle.loads(pickle.dumps(KERNEL))} == {KERNEL}
    assert KERNEL.nngp() != KERNEL


def test_out_float32_and_dask(matrix):
    out = np.empty((40, 40), np.float32)
    assert KERNEL.gram(IMAGES, out=out) is out
    assert (out == matrix.astype(np.float32)).all()
    lazy = da.from_array(IMAGES, (15, 2, 6, 3))
    assert_entries(KERNEL.gram(lazy).compute(), matrix, 1e-14)
    np.testing.assert_allclose(KERNEL.diag(lazy).compute(), matrix.diagonal(), rtol=1e-14)


def test_the_algebra(matrix):
    total = 2 * matrix * Laplace(9).gram(ROWS) + matrix**2 + 1
    kernel = 2 * KERNEL * Laplace(9) + KERNEL**2 + 1
    assert_entries(kernel.gram(IMAGES), total, 1e-14)
    for of, exact in (KERNEL, matrix), (kernel, total):
        roots = np.sqrt(exact.diagonal())
        assert_entries(of.normalized().gram(IMAGES), exact / np.outer(roots, roots), 1e-14)


@pytest.mark.parametrize("form", [np.asarray, da.from_array])
def test_a_fit(form, matrix):
    model = fastntk.fit(KERNEL, form(IMAGES[:30]), LABELS[:30], ridge=1e-3)
    exact = matrix[30:, :30] @ np.linalg.solve(matrix[:30, :30] + 1e-3 * np.eye(30), LABELS[:30])
    for copy in model, pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(copy.predict(IMAGES[30:]), exact, atol=1e-7)
    with pytest.raises(ValueError, match="no gradient"):
        model.gradient(IMAGES[30:])


@pytest.fixture
def entries(monkeypatch):
    """The sizes of the tiles that have been computed."""
    sizes = []
    of_tile = ConvolutionalGram._of_tile

    def counted(self, tile):
        sizes.append(tile.height * tile.width)
        return of_tile(self, tile)

    monkeypatch.setattr(ConvolutionalGram, "_of_tile", counted)
    return sizes


@pytest.mark.parametrize(
    "job",
    [
        lambda: fastntk.fit(KERNEL, IMAGES, LABELS, ridge="auto").loo_error,
        lambda: fastntk.fit(KERNEL, da.from_array(IMAGES), LABELS, ridge=1e-3).weights,
        lambda: fastntk.data_curve(KERNEL, IMAGES, LABELS, [5, 20]),
    ],
)
def test_no_entry_is_computed_twice(job, entries):
    job()
    assert sum(entries) == 40 * 40


def test_without_memory_conjugate_gradients_read_a_file(matrix, entries, monkeypatch):
    monkeypatch.setattr("fastntk.gram.kept._MATRICES_IN_MEMORY", 1e30)
    monkeypatch.setattr(choice, "_has_room_to_factorise", lambda operator: False)
    weights = fastntk.fit(KERNEL, IMAGES, LABELS, ridge=1e-3).weights
    np.testing.assert_allclose(matrix @ weights + 1e-3 * weights, LABELS, atol=1e-7)
    assert sum(entries) == 40 * 40


def test_scikit_learn(matrix):
    adapter = fastntk.sklearn.ConvNTK(LAYERS, (5, 6, 3))
    process = GaussianProcessRegressor(adapter, alpha=1e-3).fit(ROWS[:30], LABELS[:30])
    regressor = fastntk.sklearn.Regressor(KERNEL, ridge=1e-3).fit(IMAGES[:30], LABELS[:30])
    np.testing.assert_allclose(
        regressor.predict(IMAGES[30:]), process.predict(ROWS[30:]), atol=1e-9
    )
    flat = [Conv(), Relu(), Flatten(), Dense()]
    search = GridSearchCV(fastntk.sklearn.Classifier(KERNEL), {"kernel__layers": [flat, LAYERS]})
    assert search.fit(IMAGES, LABELS > 0).best_params_ == {"kernel__layers": LAYERS}
