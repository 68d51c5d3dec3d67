"""The standard streams, which may be closed, full, or lose their reader."""

import codecs
import contextlib
import errno
import io
import os
import sys
import unicodedata
from collections.abc import Iterator
from typing import Any, TextIO

_SIGNS = {"−": "-", "‖": "||", "√": "sqrt", "≤": "<=", "≥": ">=", "ℓ": "l"}
_NO_READER = (errno.EPIPE, errno.EINVAL)  # Windows reports the second


class ReaderGoneError(Exception):
    """The pipe has closed, as after `| head`."""


class Output:
    """The standard output, with errors that cannot be taken for those of a file or a socket."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            with contextlib.suppress(OSError, AttributeError):  # or Python fails again at its exit
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if error.errno in _NO_READER:
                raise ReaderGoneError from None
            raise OSError(f"the standard output cannot be written: {error.strerror}") from None

    def write(self, text: str) -> int:
        with self._explaining():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._explaining():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def say(message: object) -> None:
    """Write one line to the standard error, if there is one."""
    if sys.stderr:
        with contextlib.suppress(OSError):
            print("fastntk:", *str(message).split(), file=sys.stderr, flush=True)


def _in_plain_letters(error: Any) -> tuple[str, int]:
    letter = error.object[error.start]
    words = unicodedata.name(letter, "").split()
    if words[:1] == ["GREEK"]:
        return words[-1].title() if letter.isupper() else words[-1].lower(), error.start + 1
    return _SIGNS.get(letter) or ascii(letter)[1:-1], error.start + 1


def spell_out_missing_letters() -> None:
    """A pipe on Windows has an encoding without Greek letters or a true minus."""
    codecs.register_error("fastntk", _in_plain_letters)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.encoding.lower() != "utf-8":
            stream.reconfigure(errors="fastntk")
