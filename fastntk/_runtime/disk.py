"""Waiting until what was written would survive a loss of power."""

import errno
import os
from pathlib import Path
from typing import BinaryIO

_NOT_OFFERED = (errno.EACCES, errno.EINVAL, errno.ENOTSUP)  # by Windows and some network disks


def sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def sync_name(path: Path) -> None:
    """A new or renamed file is on the disk only once its folder is."""
    try:
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        if error.errno not in _NOT_OFFERED:
            raise
