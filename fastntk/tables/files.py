"""Output files that appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from fastntk._arguments import checks

_partials: set[Path] = set()


def abandon() -> None:
    """Remove the files being written, before leaving the process without unwinding."""
    for partial in _partials:
        partial.unlink(missing_ok=True)


def suffix(name: str, path: Path, allowed: Collection[str]) -> str:
    if path.suffix.lower() not in allowed:
        raise ValueError(f"{name} must have the suffix {' or '.join(allowed)}, not {str(path)!r}")
    return path.suffix.lower()


@contextlib.contextmanager
def atomic(name: str, path: Path, size: int = 0) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once all of it is on the disk.

    Whatever can be known to go wrong is refused on entry, a `size` that the disk lacks included.
    """
    target = checks.path(name, path)
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise ValueError(f"{name} {str(path)!r} exists, and is not a file that can be written")
        if size > (free := shutil.disk_usage(target.parent).free):
            raise ValueError(
                f"{name} {str(path)!r} would take about {size / 1e9:,.3f} GB, "
                f"and its disk has {free / 1e9:,.3f} GB free"
            )
        file = partial.open("xb")
    except OSError as error:
        raise ValueError(
            f"{name} {str(path)!r} must be in a folder that can be written: {error.strerror}"
        ) from None
    _partials.add(partial)
    try:
        with file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
        _partials.remove(partial)
