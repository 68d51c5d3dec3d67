"""A campaign's file: one JSON line for each finished case, in the order of finishing.

Each line is on the disk before the next is written, so a kill or a power cut can spoil only the
last. Such a *torn* line is dropped, and its case runs again. Any other line that is no record shows
that the file is not ours, and then it is refused and left as it is. A lock keeps out a second
writer.
"""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fastntk._arguments import paths
from fastntk._runtime import disk
from fastntk._runtime.version import __version__
from fastntk.campaign.summary import Record, Summary, checks_of

_FIELD_TYPES = {
    "version": str,
    "seed": int,
    "case": int,
    "kernel": str,
    "ok": bool,
    "crash": object,
}
_OPENING = '{"version": "?", "seed": '  # of every line, with ? for the version

_locked_descriptors: set[int] = set()  # of the files that this process writes


def _release_in_child() -> None:
    """Drop a forked worker's share of the locks, or they would outlive a parent that is killed."""
    while _locked_descriptors:
        # Closing the descriptor would leave its file object dangling, so it is pointed elsewhere.
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), _locked_descriptors.pop(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_in_child)


class OtherVersionError(ValueError):
    """The file cannot be continued, as a seed stands for other cases in another version."""

    def __init__(self, message: str, summary: Summary | None = None) -> None:
        super().__init__(message)
        self.summary = summary  # of the file, which the command prints before it refuses


def check_origin(record: Record, seed: int, source: str) -> None:
    """Refuse a record of another version or seed. `source` says in the error where it is from."""
    for name, expected in (("version", __version__), ("seed", seed)):
        if record[name] != expected:
            raise ValueError(
                f"{source} is from {name} {record[name]!r}, and this run has {name} {expected!r}"
            )


def _parse(line: str) -> Record | None:
    """Return the record in a line, or None if the line is not a whole and sound one."""
    try:
        record: Record = json.loads(line)
        if not all(isinstance(record[name], type_) for name, type_ in _FIELD_TYPES.items()):
            return None
        for check in checks_of(record):
            if not (check.count >= 0 and check.error >= 0 and check.bound > 0):
                return None
    except (ValueError, TypeError, KeyError):
        return None
    return record


def _is_torn(line: str) -> bool:
    """Say whether a line that is no record is the start of one. A power cut may add zeros."""
    start = re.sub(r'^(\{"version": ")[^"]*', r"\1?", line.rstrip("\0"))
    return start.startswith(_OPENING) or _OPENING.startswith(start)


class _Contents(NamedTuple):
    records: list[Record]
    torn_bytes: int  # the length of a torn last line, or 0


def _contents(data: bytes, source: str) -> _Contents:
    """Parse a file. An editor may have added a byte order mark, blank lines or other line ends."""
    lines = re.split(r"\r\n?|\n", data.decode("utf-8-sig", "replace"))
    records = []
    for number, line in enumerate(lines, 1):
        record = _parse(line)
        if record is not None:
            records.append(record)
        elif number == len(lines) and _is_torn(line):
            return _Contents(records, len(line.encode()))
        elif line.strip():
            raise ValueError(f"{source} is not a campaign's file: line {number} is no record")
    return _Contents(records, 0)


def _summary(records: list[Record]) -> Summary:
    """Sort the records, and keep just the last of any case that occurs twice."""
    by_case = {(record["version"], record["seed"], record["case"]): record for record in records}
    return Summary([by_case[key] for key in sorted(by_case)])


def read(path: str | os.PathLike[str]) -> Summary:
    """Return the `Summary` of a campaign's file from any version, and leave the file as it is.

    Examples
    --------
    >>> summary = fastntk.campaign.run(1, seed=2, output="campaign.jsonl")
    >>> fastntk.campaign.read("campaign.jsonl") == summary
    True
    """
    data = paths.resolved("path", path).read_bytes()
    return _summary(_contents(data, f"path {path}").records)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    """Open the file for this writer alone. The system frees the lock if the process is killed."""
    if path.exists() and not path.is_file():
        raise ValueError(f"output {path} must be a file")
    try:
        file = path.open("a+b")
    except OSError as error:
        raise ValueError(f"output {path} cannot be written: {error.strerror}") from None
    file.seek(0)
    with file, disk.locked(file, f"output {path}"):
        _locked_descriptors.add(file.fileno())
        try:
            yield file
        finally:
            _locked_descriptors.discard(file.fileno())


def _check_continuable(records: list[Record], seed: int, source: str) -> None:
    other_versions = {record["version"] for record in records} - {__version__}
    if other_versions:
        raise OtherVersionError(
            f"{source} is from version {min(other_versions)!r}, and version {__version__!r} draws "
            "other cases; name a new file",
            _summary(records),
        )
    for record in records:
        check_origin(record, seed, source)


@contextlib.contextmanager
def resume(
    output: str | os.PathLike[str] | None, seed: int
) -> Iterator[tuple[list[Record], Callable[[Record], object]]]:
    """Yield the records so far and a function that appends one. A refused file is not changed."""
    if output is None:
        yield [], lambda record: None
        return
    path = paths.for_output("output", output)
    with _locked(path) as file:
        source = f"output {path}"
        data = file.read()
        records, torn_bytes = _contents(data, source)
        _check_continuable(records, seed, source)
        kept = data[: len(data) - torn_bytes]
        file.truncate(len(kept))
        if records and not kept.endswith(b"\n"):  # the last record lacks only its line end
            file.write(b"\n")
        disk.sync_name(path)

        def append(record: Record) -> None:
            file.write(json.dumps(record).encode() + b"\n")
            disk.sync(file)

        yield records, append
