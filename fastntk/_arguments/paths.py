"""Checks on the paths that users name. Each error names the argument, as those of `checks` do."""

import contextlib
import os
import sys
from pathlib import Path

from fastntk._arguments.checks import shown


def resolved(name: str, value: object) -> Path:
    """Return the absolute path of a file, through any symbolic links."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path, not {shown(value)}")
    try:
        return Path(value).expanduser().resolve()
    except RuntimeError as error:  # an unknown ~user, or a loop of links
        raise ValueError(f"{name} {str(value)!r} leads nowhere: {error}") from None


def for_output(name: str, value: str | os.PathLike[str]) -> Path:
    """Return the `resolved` path of a file to write, unless an open stream goes there already."""
    target = resolved(name, value)
    if _leads_through_a_descriptor(Path(value).expanduser()) or _takes_a_standard_stream(target):
        raise ValueError(
            f"{name} {str(value)!r} leads to an open stream, such as the standard output; "
            "name a file of its own"
        )
    return target


def _leads_through_a_descriptor(path: Path) -> bool:
    """Say whether a path, free of loops, leads through one such as /dev/stdout or /dev/fd/3."""
    folder = path.parent.resolve()
    if folder.name == "fd" and folder.parts[1] in ("dev", "proc"):
        return True
    return path.is_symlink() and _leads_through_a_descriptor(folder / path.readlink())


def _takes_a_standard_stream(target: Path) -> bool:
    """Say whether the standard output or error has been redirected to this file."""
    for stream in (sys.__stdout__, sys.__stderr__):
        with contextlib.suppress(OSError, ValueError):  # no such file yet, or a closed stream
            if stream and os.path.samestat(os.fstat(stream.fileno()), target.stat()):
                return True
    return False
