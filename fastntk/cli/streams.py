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
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            # Python flushes once more as it exits, and would print a second error.
            with contextlib.suppress(OSError, AttributeError):
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if error.errno in _NO_READER:
                raise ReaderGoneError from None
            raise OSError(f"the standard output cannot be written: {error.strerror}") from None

    def write(self, text: str) -> int:
        with self._translating_errors():
            return self._stream.write(text)

    def flush(self) -> None:
        with self._translating_errors():
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def say(message: object) -> None:
    """Write one line to the standard error, if there is one."""
    if sys.stderr:
        with contextlib.suppress(OSError):
            print("fastntk:", *str(message).split(), file=sys.stderr, flush=True)


def _in_plain_letters(error: Any) -> tuple[str, int]:
    """Return a stand-in for a character that cannot be encoded, and where to go on from."""
    character = error.object[error.start]
    unicode_name = unicodedata.name(character, "")  # such as GREEK SMALL LETTER BETA
    if unicode_name.startswith("GREEK "):
        letter = unicode_name.split()[-1]
        stand_in = letter.title() if character.isupper() else letter.lower()
    else:
        escape = ascii(character).strip("'")
        stand_in = _SIGNS.get(character, escape)
    return stand_in, error.start + 1


def spell_out_missing_letters() -> None:
    """Write β as beta and − as - to a stream whose encoding lacks them, as a pipe on Windows."""
    codecs.register_error("fastntk", _in_plain_letters)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and stream.encoding.lower() != "utf-8":
            stream.reconfigure(errors="fastntk")
