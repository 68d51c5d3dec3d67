"""A campaign's file: one JSON line for each finished case, in the order of finishing."""

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeAlias

from fastntk._arguments import checks
from fastntk._runtime.version import __version__
from fastntk.validation import Check

Record: TypeAlias = dict[str, Any]


def check_origin(record: Record, seed: int, source: str) -> None:
    for name, expected in (("version", __version__), ("seed", seed)):
        if record[name] != expected:
            raise ValueError(
                f"{source} is from {name} {record[name]!r}, and this run has {name} {expected!r}"
            )


def _parse(line: str) -> Record | None:
    try:
        record: Record = json.loads(line)
        [Check(**check) for check in record["checks"]]
    except (ValueError, TypeError, KeyError):
        return None
    return record if {"version", "seed", "case", "kernel", "ok", "crash"} <= set(record) else None


def _read(content: bytes, seed: int, path: Path) -> tuple[list[Record], int]:
    """Return the records, and how many bytes at the end are a line that a kill cut short."""
    lines = content.decode("utf-8-sig", "replace").split("\n")
    records, opening = [], json.dumps({"version": __version__, "seed": seed})[:-1] + ","
    for number, line in enumerate(lines, 1):
        if record := _parse(line):
            check_origin(record, seed, f"output {path}")
            records.append(record)
        elif number == len(lines) and line[: len(opening)] == opening[: len(line)]:
            return records, len(line.encode())
        elif line.strip():
            raise ValueError(f"output {path} is not a campaign's file: line {number} is no record")
    return records, 0


@contextlib.contextmanager
def resume(
    output: str | os.PathLike[str] | None, seed: int
) -> Iterator[tuple[list[Record], Callable[[Record], object]]]:
    """Yield the records so far and a function that appends one. A refused file is not changed."""
    if output is None:
        yield [], lambda record: None
        return
    path = checks.path("output", output)
    if path.exists() and not path.is_file():
        raise ValueError(f"output {path} must be a file")
    try:
        file = path.open("a+b")
    except OSError as error:
        raise ValueError(f"output {path} cannot be written: {error.strerror}") from None
    with file:
        file.seek(0)
        content = file.read()
        records, torn = _read(content, seed, path)
        file.truncate(len(content) - torn)
        if records and not content[: len(content) - torn].endswith(b"\n"):
            file.write(b"\n")

        def append(record: Record) -> None:
            file.write(json.dumps(record).encode() + b"\n")
            file.flush()

        yield records, append
