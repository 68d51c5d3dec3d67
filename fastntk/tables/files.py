"""Output files that appear whole or not at all."""

import contextlib
import functools
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from fastntk._arguments import paths
from fastntk._runtime import disk

_partials: dict[Path, BinaryIO] = {}


def _discard(partial: Path, file: BinaryIO) -> None:
    with contextlib.suppress(OSError):  # a full disk refuses the last bytes once more
        file.close()  # first, as Windows removes no open file
    partial.unlink(missing_ok=True)


def abandon() -> None:
    """Remove the files being written, before leaving the process without unwinding."""
    for partial, file in _partials.items():
        _discard(partial, file)


def suffix(name: str, path: Path, allowed: Collection[str]) -> str:
    if path.suffix.lower() not in allowed:
        raise ValueError(f"{name} must have the suffix {' or '.join(allowed)}, not {str(path)!r}")
    return path.suffix.lower()


@contextlib.contextmanager
def atomic(name: str, path: Path, size: int = 0) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once all of it is on the disk.

    Whatever can be known to go wrong is refused on entry, a `size` that the disk lacks included.
    """
    target = paths.for_output(name, path)
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
            raise ValueError(f"{name} {str(path)!r} exists, and is not a file that can be written")
        if size > (free := shutil.disk_usage(target.parent).free):
            raise ValueError(
                f"{name} {str(path)!r} would take about {size / 1e9:,.3f} GB, "
                f"and its disk has {free / 1e9:,.3f} GB free"
            )
        # The file that is replaced may be private, so until the end only the owner reads this one.
        opener = functools.partial(os.open, mode=0o600 if target.exists() else 0o666)
        file = open(partial, "xb", opener=opener)  # noqa: SIM115
    except OSError as error:
        raise ValueError(
            f"{name} {str(path)!r} must be in a folder that can be written: {error.strerror}"
        ) from None
    _partials[partial] = file
    try:
        yield file
        disk.sync(file)
        file.close()
    except BaseException:
        _discard(partial, file)
        raise
    finally:
        del _partials[partial]
    _publish(partial, target)


def _publish(finished: Path, target: Path) -> None:
    with contextlib.suppress(OSError, AttributeError):  # no earlier file, or no such group to join
        os.chown(finished, -1, target.stat().st_gid)
    with contextlib.suppress(OSError):  # no earlier file, or a disk without permissions
        shutil.copymode(target, finished)
    try:
        finished.replace(target)
    except OSError as error:  # as on Windows, while another program has the target open
        raise OSError(
            f"{target} cannot be replaced ({error.strerror or error}); "
            f"the finished file is kept as {finished}"
        ) from None
    disk.sync_name(target)
