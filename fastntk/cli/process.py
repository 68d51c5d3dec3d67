"""One run of the command, from its arguments to its exit status."""

import contextlib
import contextvars
import gc
import io
import os
import signal
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from fastntk._runtime import progress
from fastntk.cli import parser, streams

# Exit statuses.
_DONE = 0
_FAILED = 1
_BAD_INPUT = 2
_BY_SIGNAL = 128  # plus the signal's number, as a shell reports it
_LOST_PIPE = _BY_SIGNAL + 13  # SIGPIPE

_STOPPING_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")  # Windows lacks the last
_BAR_DELAY = 1  # seconds; shorter work shows no progress bar
_BAR_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
_ALLOCATIONS_PER_COLLECTION = 200_000  # Python's own default is 700 or 2000


def script() -> NoReturn:
    """Run the command as the whole of this process."""
    for name in _STOPPING_SIGNALS:
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) != signal.SIG_IGN:  # nohup has one ignored
            signal.signal(number, _stop)
    streams.spell_out_missing_letters()
    # Numba makes a great many lasting objects. Looking for garbage among them, on the way in and
    # again on the way out, would take a third of a short run.
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        sys.exit(main())
    finally:
        gc.freeze()


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        # In a copy of the context, so that the progress display does not outlast the command.
        return contextvars.copy_context().run(_run, argv)
    except (ValueError, TypeError, ImportError, MemoryError) as error:
        _report(error)
        return _BAD_INPUT
    except (OSError, ArithmeticError) as error:
        _report(error)
        return _FAILED


def _report(error: Exception) -> None:
    streams.say(f"error: {str(error) or type(error).__name__}")


def _run(argv: Sequence[str] | None) -> int:
    args = parser.build().parse_args(argv)
    if sys.stdout is None and not getattr(args, "output", None):
        raise OSError("the standard output is closed, so the result would be lost")
    # These load Numba, so they come after the parser, which has answered --help by now.
    from fastntk._runtime import jit
    from fastntk.cli import commands

    command = getattr(commands, args.command.replace("-", "_"))
    if sys.stderr and sys.stderr.isatty():
        progress.display.set(_progress_bar)
    progress.is_quiet = True  # the notice below takes the place of the library's, also in a log
    stdout: Any = streams.Output(sys.stdout or io.StringIO())
    try:
        with (
            contextlib.redirect_stdout(stdout),
            jit.announcing(lambda: streams.say(progress.COMPILING)),
        ):
            status: int | None = command(args)
        stdout.flush()
    except streams.ReaderGoneError:
        # The reader has all that it wants. But from `validate`, 0 would mean that it had passed.
        return _LOST_PIPE if args.command == "validate" else _DONE
    return status or _DONE


def _progress_bar(steps: Iterable[Any], label: str, total: int | None) -> Iterable[Any]:
    from tqdm import tqdm

    bar: Iterable[Any] = tqdm(
        steps, label, total, delay=_BAR_DELAY, leave=False, bar_format=_BAR_LAYOUT
    )
    return bar


def _stop(number: int, frame: object) -> NoReturn:
    """End the process on a signal, and leave no partial file.

    `sys.exit` raises an exception, on whose way up the files are removed. Numba's compiler may
    swallow it, so within the compiler the files are removed here, and the process ends at once.
    """
    # A signal can come at any time, also before or during the import of these two.
    is_compiling = getattr(sys.modules.get("fastntk._runtime.jit"), "is_compiling", None)
    abandon_files = getattr(sys.modules.get("fastntk.tables.files"), "abandon", None)
    if is_compiling and abandon_files and is_compiling():
        abandon_files()
        os._exit(_BY_SIGNAL + number)
    sys.exit(_BY_SIGNAL + number)
