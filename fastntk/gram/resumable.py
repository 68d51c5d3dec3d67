"""A Gram matrix in a .npy file, whose computation can be continued after any interruption.

The file has a *record* after the matrix, which NumPy ignores: a digest of the kernel and the data,
and the number of tiles that are done. That number is raised only once those tiles are on the disk.
Until all are, the file's name ends in .partial, and it lacks the header that NumPy needs.
"""

import hashlib
import io
import math
import os
import struct
import time
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fastntk._arguments import paths
from fastntk._runtime import disk
from fastntk._runtime.version import __version__
from fastntk.gram.matrix import Tiling
from fastntk.gram.rows import Rows

_MARK = b"fastntk gram 1\n\0"
_RECORD = struct.Struct("<16s32sQ")  # the mark, the digest, and the tiles that are done
_HASHED_ENTRIES = 1 << 20  # in hand at a time
_WORK_PER_SYNC = 20  # times as long as the last wait for the disk, before there is another


def _digest(kernel: str, left: Rows, right: Rows, header: bytes, tiles: int) -> bytes:
    """Return what changes if any entry, or the order of the tiles, might."""
    digest = hashlib.sha256(f"{__version__} {kernel} {tiles} {left.width}".encode() + header)
    for points in [left] if right is left else [left, right]:
        for span in points.spans(_HASHED_ENTRIES // (points.width + 1) + 1):
            digest.update(points.array(span).data)
            digest.update(str(span.stop if not points.dense else "").encode())
    return digest.digest()


def _header(shape: tuple[int, int], dtype: np.dtype[Any]) -> bytes:
    text = io.BytesIO()
    fields = {"descr": dtype.str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(text, fields)  # type: ignore[no-untyped-call,unused-ignore]
    return text.getvalue()


def _tiles_done(file: BinaryIO, path: Path, digest: bytes, size: int) -> int:
    """Return the number in a file's record, or refuse a file that is not of this very matrix."""
    if os.fstat(file.fileno()).st_size == size:
        file.seek(size - _RECORD.size)
        mark, stored_digest, done = _RECORD.unpack(file.read(_RECORD.size))
        if (mark, stored_digest) == (_MARK, digest):
            return int(done)
    raise FileExistsError(
        f"out {str(path)!r} exists, and is not from this kernel, these rows, this dtype and this "
        "version of fastntk; name another file, or delete that one"
    )


class _Run:
    """An open .partial file."""

    def __init__(self, file: BinaryIO, digest: bytes, size: int) -> None:
        self._file = file
        self._digest = digest
        self._size = size
        self.matrix: Any = None
        self.done = 0
        self._next_sync = 0.0

    def write_record(self) -> None:
        start = time.monotonic()
        if self.matrix is not None:
            self.matrix.flush()
        self._file.seek(self._size - _RECORD.size)
        self._file.write(_RECORD.pack(_MARK, self._digest, self.done))
        disk.sync(self._file)
        self._next_sync = start + _WORK_PER_SYNC * (time.monotonic() - start)

    def report(self, done: int) -> None:
        self.done = done
        if time.monotonic() >= self._next_sync:
            self.write_record()


def fill(
    out: Any, kernel: str, left: Rows, right: Rows, tiling: Tiling, dtype: np.dtype[Any]
) -> Any:
    """Write what is missing of a matrix, and return it as a read-only memory map.

    `kernel` is a text that no other kernel has.
    """
    path = paths.for_output("out", out)
    partial = path.with_name(f"{path.name}.partial")
    shape = len(left), len(right)
    header = _header(shape, dtype)
    size = len(header) + math.prod(shape) * dtype.itemsize + _RECORD.size
    digest = _digest(kernel, left, right, header, len(tiling))
    if path.exists():
        with path.open("rb") as finished:
            _tiles_done(finished, path, digest, size)
        return np.load(path, mmap_mode="r")

    partial.touch()
    with partial.open("r+b") as file, disk.locked(file, f"out {str(path)!r}"):
        run = _Run(file, digest, size)
        if os.fstat(file.fileno()).st_size:
            run.done = _tiles_done(file, partial, digest, size)
        else:  # the record comes first, and gives the file its length
            disk.check_room(size, path.parent, "name a file on another disk")
            run.write_record()
        run.matrix = np.memmap(file, dtype, "r+", len(header), shape)
        try:
            tiling.fill(run.matrix, run.done, run.report)
        finally:
            run.write_record()
            run.matrix = None
        file.seek(0)
        file.write(header)
        disk.sync(file)
    partial.replace(path)
    disk.sync_name(path)
    return np.load(path, mmap_mode="r")
