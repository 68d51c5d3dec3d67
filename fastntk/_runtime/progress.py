"""Progress. The library has a `bar` for the longest work, and the command `track`s all loops."""

import sys
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

Step = TypeVar("Step")

# Takes the steps, a label and their number if it is known, and yields the steps again.
Display: TypeAlias = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

COMPILING = "compiling for first use, which takes some seconds; `fastntk compile` does all at once"

_LOG_SECONDS = 60

# The command sets both of these, as it speaks for itself.
display: ContextVar[Display | None] = ContextVar("display", default=None)
is_quiet = False


def track(steps: Iterable[Step], label: str, total: int | None = None) -> Iterable[Step]:
    """Yield the steps of a long loop, through the progress display if one is set."""
    show = display.get()
    return show(steps, label, total) if show else steps


def _is_watched() -> bool:
    """Say whether standard error goes to a terminal or to a notebook."""
    return "ipykernel" in sys.modules or sys.stderr.isatty()


def bar(total: float, layout: str, done: float = 0) -> Any:
    """Return a tqdm bar that shows after a second. A log gets a line a minute, after the first.

    A bar in any thread but the main one stays hidden, as there may be many.
    """
    from tqdm.auto import tqdm

    is_hidden = (
        is_quiet or not sys.stderr or threading.current_thread() is not threading.main_thread()
    )
    delay = 1 if is_hidden or _is_watched() else _LOG_SECONDS
    return tqdm(
        total=total,
        initial=done,
        bar_format=layout,
        delay=delay,
        mininterval=delay,
        smoothing=0.01,
        leave=False,
        disable=is_hidden,
    )


def tell_of_compiling() -> None:
    """Tell a person at a terminal or in a notebook that code is compiling. A log gets nothing."""
    if is_quiet or not sys.stderr:
        return
    if _is_watched():
        print("fastntk:", COMPILING, file=sys.stderr, flush=True)
