"""Writing a table, a few rows at a time, as aligned text, CSV, .npy or Parquet."""

import csv
import io
import itertools
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TextIO

import numpy as np

from fastntk._runtime import disk, extras
from fastntk._runtime.progress import track
from fastntk._runtime.version import __version__
from fastntk.tables import files

SUFFIXES = (".csv", ".npy", ".parquet")
_TEXT_CELLS, _BINARY_CELLS = 1 << 16, 1 << 21  # in hand at a time
FLOAT_DIGITS = 17
_UNSYNCED = 1 << 26  # bytes; waiting for the disk once at the end would leave Ctrl-C unanswered


@dataclass(frozen=True)
class Table:
    """Named columns, of which the first counts the rows. No work is done until `rows` is called."""

    names: list[str]
    count: int
    rows: Callable[[int, int], list[Any]]  # columns for a range of rows: arrays, or lists of text
    metadata: dict[str, Any]
    index_width: int
    cell_width: int = FLOAT_DIGITS + 6  # with the point, the exponent and the separator
    npy_index: bool = True  # whether a .npy file holds the first column

    def chunks(self, cells: int) -> Iterator[list[Any]]:
        size = max(1, cells // len(self.names))
        for start in track(range(0, self.count, size), "rows"):
            yield self.rows(start, min(start + size, self.count))


def is_binary(path: Path | None) -> bool:
    return path is not None and files.suffix("output", path, SUFFIXES) != ".csv"


def _cells(table: Table) -> Iterator[list[list[str]]]:
    """Yield columns of text. A float's `repr` is the shortest text that gives its bits back."""
    for columns in table.chunks(_TEXT_CELLS):
        yield [c if isinstance(c, list) else list(map(repr, c.tolist())) for c in columns]


def _write_aligned(table: Table, stream: TextIO) -> None:
    widths = [len(name) for name in table.names]
    heading = [table.names]
    for columns in _cells(table):
        widths = [max(width, *map(len, c)) for width, c in zip(widths, columns, strict=True)]
        widths[0] = max(widths[0], table.index_width)
        for index, *cells in itertools.chain(heading, zip(*columns, strict=True)):
            line = "  ".join([index.rjust(widths[0]), *map(str.ljust, cells, widths[1:])])
            stream.write(line.rstrip() + "\n")
        heading = []


def _csv(table: Table) -> Iterator[str]:
    heading = io.StringIO()
    csv.writer(heading, lineterminator="\n").writerow(table.names)
    pending = heading.getvalue()  # held back, so that a failure at the start prints nothing
    for columns in _cells(table):
        yield pending + "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"
        pending = ""


def _write_csv(table: Table, file: BinaryIO) -> Iterator[None]:
    for lines in _csv(table):
        file.write(lines.encode())
        yield


def _write_npy(table: Table, file: BinaryIO) -> Iterator[None]:
    first = 0 if table.npy_index else 1
    width = len(table.names) - first
    shape = (table.count, width) if width > 1 else (table.count,)
    header = {"descr": np.dtype(np.float64).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for columns in table.chunks(_BINARY_CELLS):
        file.write(np.column_stack(columns[first:]).data if width > 1 else columns[first].data)
        yield


def _write_parquet(table: Table, file: BinaryIO) -> Iterator[None]:
    arrow, parquet = (extras.require(name, "parquet") for name in ("pyarrow", "pyarrow.parquet"))
    index, *names = table.names
    if len(set(names)) < len(names):
        raise ValueError("each kernel must be named once for a .parquet output")
    about = {"format": "1", "version": __version__, **table.metadata}
    schema = arrow.schema(
        [(index, arrow.int64()), *((name, arrow.float64()) for name in names)],
        {f"fastntk.{k}": v if isinstance(v, str) else json.dumps(v) for k, v in about.items()},
    )
    encodings = {index: "DELTA_BINARY_PACKED"} | dict.fromkeys(names, "BYTE_STREAM_SPLIT")
    with parquet.ParquetWriter(
        file, schema, use_dictionary=False, column_encoding=encodings
    ) as out:
        for columns in table.chunks(_BINARY_CELLS):
            out.write_table(arrow.table(columns, schema=schema))
            yield


def write(table: Table, path: Path | None) -> None:
    """Write to a file by its suffix, or else to the terminal or the pipe."""
    if path is None:
        if sys.stdout.isatty():
            _write_aligned(table, sys.stdout)
        else:
            for lines in _csv(table):
                sys.stdout.write(lines)
        return
    suffix, values = files.suffix("output", path, SUFFIXES), len(table.names) - 1
    writer, row_size = {
        ".csv": (_write_csv, table.index_width + 1 + table.cell_width * values),
        ".npy": (_write_npy, 8 * (values + table.npy_index)),
        ".parquet": (_write_parquet, 8 * values),
    }[suffix]
    with files.atomic("output", path, row_size * table.count) as file:
        synced, steps = 0, writer(table, file)
        try:
            for _ in steps:
                if file.tell() - synced > _UNSYNCED:
                    disk.sync(file)
                    synced = file.tell()
        finally:
            steps.close()  # type: ignore[attr-defined]  # while the file is still open
