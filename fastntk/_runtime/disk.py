"""Waiting until what was written would survive a loss of power."""

import errno
import os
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
