"""A Gram matrix in a file is continued after any interruption, and never with other data."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import wait_for

from fastntk import NTK, ConvNTK
from fastntk.gram import matrix
from fastntk.kernels.convolutional import gram
from fastntk.layers import myrtle

KERNEL = ConvNTK(myrtle(5), (4, 4, 1))
IMAGES = np.random.default_rng(0).standard_normal((40, 4, 4, 1))
TILES = 6

LONG_RUN = """
import sys, numpy, fastntk
kernel = fastntk.ConvNTK(fastntk.layers.myrtle(5), (16, 16, 1))
images = numpy.random.default_rng(0).standard_normal((int(sys.argv[2]), 256))
kernel.gram(images[:2])
kernel.gram(images, out=sys.argv[1])
"""


@pytest.fixture
def written(monkeypatch):
    """The tiles that have been written. If it starts with a number, one fails at that length."""
    tiles = []
    write = matrix.Tiling._write

    def recorded(self, target, spans):
        if tiles and tiles[0] == len(tiles):
            raise KeyboardInterrupt
        write(self, target, spans)
        tiles.append(spans)

    monkeypatch.setattr(matrix.Tiling, "_write", recorded)
    monkeypatch.setattr(gram, "_LONGEST_SIDE", 16)
    return tiles


@pytest.fixture
def unfinished(written, tmp_path):
    """The path of a run that was interrupted after two tiles."""
    written.append(3)
    with pytest.raises(KeyboardInterrupt) as caught:
        KERNEL.gram(IMAGES, out=tmp_path / "K.npy")
    written.clear()
    yield tmp_path / "K.npy"
    del caught  # whose frames have held the memory map until now, as they do in a notebook


def test_a_run_continues_where_it_stopped(unfinished, written):
    (partial,) = unfinished.parent.iterdir()
    assert partial.name == "K.npy.partial"
    with pytest.raises(ValueError, match="pickled"):  # which is NumPy's word for no header
        np.load(partial)
    result = KERNEL.gram(IMAGES, out=unfinished)
    again = KERNEL.gram(IMAGES.reshape(40, -1), out=str(unfinished))
    assert len(written) == TILES - 2
    assert list(unfinished.parent.iterdir()) == [unfinished]
    assert not result.flags.writeable
    for found in result, again, np.load(unfinished):
        assert (found == KERNEL.gram(IMAGES)).all()


@pytest.mark.parametrize("is_finished", [False, True])
def test_other_data_or_another_kernel_is_refused(unfinished, is_finished):
    if is_finished:
        KERNEL.gram(IMAGES, out=unfinished)
    (path,) = unfinished.parent.iterdir()
    before = path.read_bytes()
    changed = IMAGES.copy()
    changed[-1, -1, -1] += 1e-15
    for kernel, arguments, options in [
        (KERNEL, [changed], {}),
        (KERNEL, [IMAGES[::-1]], {}),
        (KERNEL, [IMAGES, changed], {}),
        (KERNEL, [IMAGES], {"dtype": np.float32}),
        (KERNEL.nngp(), [IMAGES], {}),
        (2 * KERNEL, [IMAGES], {}),
    ]:
        with pytest.raises(FileExistsError, match="not from this kernel"):
            kernel.gram(*arguments, out=unfinished, **options)
    assert path.read_bytes() == before


def test_a_file_of_someone_elses_is_kept(tmp_path):
    np.save(tmp_path / "K.npy", np.eye(40))
    with pytest.raises(FileExistsError):
        KERNEL.gram(IMAGES, out=tmp_path / "K.npy")
    assert (np.load(tmp_path / "K.npy") == np.eye(40)).all()


def test_any_kernel_writes_a_file(tmp_path):
    X, Y = np.random.default_rng(0).standard_normal((2, 500, 3))
    found = NTK(2).gram(X, Y[:300], out=tmp_path / "K.npy", dtype=np.float32)
    assert (found == NTK(2).gram(X, Y[:300], dtype=np.float32)).all()


def has_tiles(partial):
    return partial.exists() and any(partial.read_bytes()[-8:])


@pytest.mark.slow
def test_a_killed_run_is_continued(tmp_path):
    path = tmp_path / "K.npy"
    with subprocess.Popen([sys.executable, "-c", LONG_RUN, path, "200"]) as process:
        wait_for(lambda: has_tiles(tmp_path / "K.npy.partial"))
        process.kill()
    assert not path.exists()
    kernel = ConvNTK(myrtle(5), (16, 16, 1))
    images = np.random.default_rng(0).standard_normal((200, 256))
    found = kernel.gram(images, out=path)
    np.testing.assert_allclose(found[::40], kernel.gram(images[::40], images), rtol=1e-13)


@pytest.mark.slow
def test_ctrl_c_stops_a_run_that_would_take_minutes(tmp_path):
    line = [sys.executable, "-c", LONG_RUN, tmp_path / "K.npy", "2000"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        wait_for((tmp_path / "K.npy.partial").exists)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=30)[1]
    assert not (tmp_path / "K.npy").exists()
