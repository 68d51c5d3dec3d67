"""Writing a table, a few rows at a time, as aligned text, CSV, .npy or Parquet.

docs/command.md describes the formats, which later releases must go on reading.
"""

import contextlib
import csv
import io
import json
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TextIO, TypeAlias

import numpy as np

from fastntk._runtime import disk, extras
from fastntk._runtime.progress import track
from fastntk._runtime.version import __version__
from fastntk.tables import files

Column: TypeAlias = Any  # an array of numbers, or a list of texts
# A writer puts a table into a file, and yields after each chunk of rows.
_Writing: TypeAlias = Generator[None, None, None]

FLOAT_DIGITS = 17  # that the text of a float64 may need
_CHARACTERS_BESIDE_DIGITS = 6  # in a cell of CSV: the point, the exponent and the separator
_FLOAT_BYTES = 8
_TEXT_CELLS = 1 << 16  # in a chunk of text
_BINARY_CELLS = 1 << 21  # in a chunk of floats
_UNSYNCED_BYTES = 1 << 26  # at most; one long wait for the disk would leave Ctrl-C unanswered
_PARQUET_FORMAT = "1"


@dataclass(frozen=True)
class Table:
    """Columns under headings. The first is the *index*, such as the order, and the others values.

    No work is done until `columns` is called, so a table may be far larger than the memory.
    """

    headings: list[str]
    row_count: int
    columns: Callable[[slice], list[Column]]  # for a range of rows
    metadata: dict[str, Any]  # for Parquet
    index_width: int  # in characters
    digits: int = FLOAT_DIGITS  # of a value as text, from which the size of a file is estimated
    has_index_in_npy: bool = True
    has_whole_index: bool = True  # which the times of a flow are not

    def chunks(self, cell_count: int) -> Iterator[list[Column]]:
        """Yield the columns of one range of rows after another, each of about so many cells."""
        size = max(1, cell_count // len(self.headings))
        for start in track(range(0, self.row_count, size), "rows"):
            yield self.columns(slice(start, min(start + size, self.row_count)))


def is_binary(path: Path | None) -> bool:
    """Say whether the output will hold floats, and not text. A wrong suffix is refused."""
    return path is not None and files.suffix("output", path, _WRITERS) != ".csv"


def write(table: Table, path: Path | None) -> None:
    """Write to a file by its suffix, or else to the terminal or the pipe."""
    if path is not None:
        _write_file(table, path)
    elif sys.stdout.isatty():
        _write_aligned(table, sys.stdout)
    else:
        for lines in _csv_chunks(table):
            sys.stdout.write(lines)


def _write_file(table: Table, path: Path) -> None:
    suffix = files.suffix("output", path, _WRITERS)
    size = table.row_count * _bytes_per_row(table, suffix)
    with (
        files.atomic("output", path, size) as file,
        # After an error the writer must be closed first, while the file is still open.
        contextlib.closing(_WRITERS[suffix](table, file)) as writing,
    ):
        synced_bytes = 0
        for _ in writing:
            if file.tell() - synced_bytes > _UNSYNCED_BYTES:
                disk.sync(file)
                synced_bytes = file.tell()


def _bytes_per_row(table: Table, suffix: str) -> int:
    """Estimate what a row takes on the disk. Parquet packs its index into next to nothing."""
    value_count = len(table.headings) - 1
    if suffix == ".csv":
        return table.index_width + 1 + (table.digits + _CHARACTERS_BESIDE_DIGITS) * value_count
    if suffix == ".npy" and table.has_index_in_npy:
        return _FLOAT_BYTES * (value_count + 1)
    return _FLOAT_BYTES * value_count


# Text.


def _as_text(column: Column) -> list[str]:
    """Return a column's cells. A float's `repr` is the shortest text that gives its bits back."""
    return column if isinstance(column, list) else list(map(repr, column.tolist()))


def _text_chunks(table: Table) -> Iterator[list[list[str]]]:
    for columns in table.chunks(_TEXT_CELLS):
        yield [_as_text(column) for column in columns]


def _write_aligned(table: Table, stream: TextIO) -> None:
    """Write for a terminal. A column widens if a later chunk has a longer cell."""
    widths = [len(heading) for heading in table.headings]
    widths[0] = max(widths[0], table.index_width)

    def write_row(cells: Sequence[str]) -> None:
        index = cells[0].rjust(widths[0])
        values = map(str.ljust, cells[1:], widths[1:])
        stream.write("  ".join([index, *values]).rstrip() + "\n")

    for number, columns in enumerate(_text_chunks(table)):
        for i, column in enumerate(columns):
            widths[i] = max(widths[i], *map(len, column))
        if number == 0:
            write_row(table.headings)
        for cells in zip(*columns, strict=True):
            write_row(cells)


def _csv_chunks(table: Table) -> Iterator[str]:
    """Yield lines of CSV. The headings wait for the first rows, so a refusal prints nothing."""
    headings = io.StringIO()
    csv.writer(headings, lineterminator="\n").writerow(table.headings)  # only these need quotes
    for number, columns in enumerate(_text_chunks(table)):
        lines = "\n".join(map(",".join, zip(*columns, strict=True))) + "\n"
        yield headings.getvalue() + lines if number == 0 else lines


# Files.


def _write_csv(table: Table, file: BinaryIO) -> _Writing:
    for lines in _csv_chunks(table):
        file.write(lines.encode())
        yield


def _write_npy(table: Table, file: BinaryIO) -> _Writing:
    """Write a matrix of floats, or a vector if there is just one column to write."""
    first_column = 0 if table.has_index_in_npy else 1
    width = len(table.headings) - first_column
    shape = (table.row_count, width) if width > 1 else (table.row_count,)
    header = {"descr": np.dtype(np.float64).str, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file, header)
    for columns in table.chunks(_BINARY_CELLS):
        block = np.column_stack(columns[first_column:]) if width > 1 else columns[first_column]
        file.write(block.data)
        yield


def _write_parquet(table: Table, file: BinaryIO) -> _Writing:
    arrow = extras.require("pyarrow", "parquet")
    parquet = extras.require("pyarrow.parquet", "parquet")
    index, *values = table.headings
    if len(set(values)) < len(values):
        raise ValueError("each kernel must be named once for a .parquet output")
    metadata = {"format": _PARQUET_FORMAT, "version": __version__, **table.metadata}
    metadata_as_text = {
        f"fastntk.{key}": entry if isinstance(entry, str) else json.dumps(entry)
        for key, entry in metadata.items()
    }
    # Whole numbers go up in small steps, and neighbouring floats share their leading bytes.
    types = dict.fromkeys(table.headings, arrow.float64())
    encodings = dict.fromkeys(table.headings, "BYTE_STREAM_SPLIT")
    if table.has_whole_index:
        types[index] = arrow.int64()
        encodings[index] = "DELTA_BINARY_PACKED"
    schema = arrow.schema(list(types.items()), metadata_as_text)
    writer = parquet.ParquetWriter(file, schema, use_dictionary=False, column_encoding=encodings)
    with writer:
        for columns in table.chunks(_BINARY_CELLS):
            writer.write_table(arrow.table(columns, schema=schema))
            yield


_WRITERS = {".csv": _write_csv, ".npy": _write_npy, ".parquet": _write_parquet}
