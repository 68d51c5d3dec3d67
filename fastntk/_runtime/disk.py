"""Room on a disk, and waiting until what was written would survive a loss of power."""

import contextlib
import errno
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# The errors with which Windows and some network disks decline to sync a folder.
_NOT_OFFERED = (errno.EACCES, errno.EINVAL, errno.ENOTSUP)


def sync(file: BinaryIO) -> None:
    """Wait until the content of an open file is on the disk."""
    file.flush()
    os.fsync(file.fileno())


def sync_name(path: Path) -> None:
    """Wait until the name of a new or renamed file is on the disk. Its folder holds that."""
    try:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        if error.errno not in _NOT_OFFERED:
            raise


def check_room(size: int, folder: Path, remedy: str) -> None:
    """Refuse a matrix that a disk has no room for, as its memory map would end the process."""
    free = shutil.disk_usage(folder).free
    if size > free:
        raise OSError(
            errno.ENOSPC,
            f"the Gram matrix needs {size / 1e9:.3g} GB in {folder}, where {free / 1e9:.3g} GB are "
            f"free; {remedy}",
        )


@contextlib.contextmanager
def locked(file: BinaryIO, what: str) -> Iterator[None]:
    """Keep other processes from locking an open file, or refuse one that is locked already.

    Closing the file would not do to unlock it, as a memory map of it shares the lock.
    """
    import portalocker

    try:
        portalocker.lock(file, portalocker.LOCK_EX | portalocker.LOCK_NB)
    except portalocker.AlreadyLocked:
        raise ValueError(
            f"{what} is in use by another run; wait for it, or name another file"
        ) from None
    except portalocker.LockException as error:
        raise ValueError(f"{what} must be on a disk that can lock: {error}") from None
    try:
        yield
    finally:
        portalocker.unlock(file)
