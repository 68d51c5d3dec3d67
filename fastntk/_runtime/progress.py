"""Long loops pass through `track`. The library itself shows only that it is compiling."""

import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

Step = TypeVar("Step")

COMPILING = "compiling for first use, which takes some seconds; `fastntk compile` does all at once"
is_quiet = False  # as the command speaks for itself

display: ContextVar[Callable[..., Iterable[Any]] | None] = ContextVar("display", default=None)


def track(steps: Iterable[Step], label: str, total: int | None = None) -> Iterable[Step]:
    """Yield the steps, through the progress display if one is set."""
    show = display.get()
    return show(steps, label, total) if show else steps


def tell_of_compiling() -> None:
    """Say so to a person at a terminal or in a notebook, and to no log."""
    if sys.stderr and not is_quiet and ("ipykernel" in sys.modules or sys.stderr.isatty()):
        print("fastntk:", COMPILING, file=sys.stderr, flush=True)
