"""A campaign's file: one JSON line for each finished case, in the order of finishing."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import portalocker

from fastntk._arguments import paths
from fastntk._runtime import disk
from fastntk._runtime.version import __version__
from fastntk.campaign.summary import Record, Summary, checks_of

_FIELDS = {"version": str, "seed": int, "case": int, "kernel": str, "ok": bool, "crash": object}
_OPENING = '{"version": "?", "seed": '

_held: set[int] = set()  # the descriptors of the files that this process writes


def _let_go() -> None:
    """A forked worker shares its parent's locks, and would keep them if the parent were killed."""
    while _held:
        with open(os.devnull, "rb") as nothing:  # the descriptor stays valid for its file object
            os.dup2(nothing.fileno(), _held.pop(), inheritable=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_let_go)


class OtherVersionError(ValueError):
    """The file cannot be continued, as a seed stands for other cases in another version."""

    def __init__(self, message: str, summary: Summary | None = None) -> None:
        super().__init__(message)
        self.summary = summary


def check_origin(record: Record, seed: int, source: str) -> None:
    for name, expected in (("version", __version__), ("seed", seed)):
        if record[name] != expected:
            raise ValueError(
                f"{source} is from {name} {record[name]!r}, and this run has {name} {expected!r}"
            )


def _parse(line: str) -> Record | None:
    try:
        record: Record = json.loads(line)
        whole = all(isinstance(record[name], kind) for name, kind in _FIELDS.items())
        whole &= all(c.count >= 0 and c.error >= 0 and c.bound > 0 for c in checks_of(record))
    except (ValueError, TypeError, KeyError):
        return None
    return record if whole else None


def _is_torn(line: str) -> bool:
    """Say whether a line that is no record is the start of one. A power cut may add zeros."""
    start = re.sub(r'^(\{"version": ")[^"]*', r"\1?", line.rstrip("\0"))
    return start[: len(_OPENING)] == _OPENING[: len(start)]


def _records(content: bytes, source: str) -> tuple[list[Record], int]:
    """Return the records, and how many bytes at the end are a line that a kill cut short."""
    lines, records = re.split(r"\r\n?|\n", content.decode("utf-8-sig", "replace")), []
    for number, line in enumerate(lines, 1):
        if record := _parse(line):
            records.append(record)
        elif number == len(lines) and _is_torn(line):
            return records, len(line.encode())
        elif line.strip():
            raise ValueError(f"{source} is not a campaign's file: line {number} is no record")
    return records, 0


def _summary(records: list[Record]) -> Summary:
    cases = {(record["version"], record["seed"], record["case"]): record for record in records}
    return Summary([cases[key] for key in sorted(cases)])


def read(path: str | os.PathLike[str]) -> Summary:
    """Return the `Summary` of a campaign's file from any version, and leave the file as it is.

    Examples
    --------
    >>> summary = fastntk.campaign.run(1, seed=2, output="campaign.jsonl")
    >>> fastntk.campaign.read("campaign.jsonl") == summary
    True
    """
    records, _ = _records(paths.resolved("path", path).read_bytes(), f"path {path}")
    return _summary(records)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[BinaryIO]:
    """Open the file for this writer alone. The system frees the lock if the process is killed."""
    if path.exists() and not path.is_file():
        raise ValueError(f"output {path} must be a file")
    try:
        file = path.open("a+b")
    except OSError as error:
        raise ValueError(f"output {path} cannot be written: {error.strerror}") from None
    with file:
        file.seek(0)
        try:
            portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
        except portalocker.AlreadyLocked:
            raise ValueError(
                f"output {path} is in use by another campaign; wait for it, or name another file"
            ) from None
        except portalocker.LockException as error:
            raise ValueError(f"output {path} must be on a disk that can lock: {error}") from None
        _held.add(file.fileno())
        try:
            yield file
        finally:
            portalocker.unlock(file)
            _held.discard(file.fileno())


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
        content, source = file.read(), f"output {path}"
        records, torn = _records(content, source)
        if others := sorted({record["version"] for record in records} - {__version__}):
            raise OtherVersionError(
                f"{source} is from version {others[0]!r}, and version {__version__!r} draws other "
                "cases; name a new file",
                _summary(records),
            )
        for record in records:
            check_origin(record, seed, source)
        kept = content[: len(content) - torn]
        file.truncate(len(kept))
        if records and not kept.endswith(b"\n"):
            file.write(b"\n")
        disk.sync_name(path)

        def append(record: Record) -> None:
            file.write(json.dumps(record).encode() + b"\n")
            disk.sync(file)

        yield records, append
