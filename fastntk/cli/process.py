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


def _bar(steps: Iterable[Any], label: str, total: int | None) -> Iterable[Any]:
    from tqdm import tqdm

    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    bar: Iterable[Any] = tqdm(steps, label, total, delay=1, leave=False, bar_format=layout)
    return bar


def _run(argv: Sequence[str] | None) -> int:
    arguments = parser.build().parse_args(argv)
    if sys.stdout is None and not getattr(arguments, "output", None):
        raise OSError("the standard output is closed, so the result would be lost")
    from fastntk._runtime import jit
    from fastntk.cli import commands

    if sys.stderr and sys.stderr.isatty():
        progress.display.set(_bar)
    output: Any = streams.Output(sys.stdout or io.StringIO())
    notice, progress.is_quiet = progress.COMPILING, True
    try:
        with contextlib.redirect_stdout(output), jit.announcing(lambda: streams.say(notice)):
            command = getattr(commands, arguments.command.replace("-", "_"))
            status: int | None = command(arguments)
        output.flush()
    except streams.ReaderGoneError:
        return 141 if arguments.command == "validate" else 0  # for which 0 would mean "passed"
    return status or 0


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    try:
        return contextvars.copy_context().run(_run, argv)
    except (ValueError, TypeError, ImportError, MemoryError) as error:
        streams.say(f"error: {str(error) or type(error).__name__}")
        return 2
    except (OSError, ArithmeticError) as error:
        streams.say(f"error: {str(error) or type(error).__name__}")
        return 1


def _stop(number: int, _: object) -> NoReturn:
    """Answer a signal, and leave no partial file."""
    jit, files = sys.modules.get("fastntk._runtime.jit"), sys.modules.get("fastntk.tables.files")
    if jit and files and hasattr(files, "abandon") and jit.is_compiling():  # both are imported
        files.abandon()
        os._exit(128 + number)
    sys.exit(128 + number)


def script() -> NoReturn:
    """Run the command as the whole of this process."""
    for stop in (getattr(signal, name, signal.SIGTERM) for name in ("SIGINT", "SIGTERM", "SIGHUP")):
        if signal.getsignal(stop) != signal.SIG_IGN:  # as under nohup
            signal.signal(stop, _stop)
    streams.spell_out_missing_letters()
    # Numba makes a great many lasting objects. Collecting among them, on the way in and again on
    # the way out, would take a third of a short run.
    gc.set_threshold(200_000)
    try:
        sys.exit(main())
    finally:
        gc.freeze()
