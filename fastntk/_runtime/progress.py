"""Progress of long work. The library shows only that it is compiling; the command adds a bar."""

import sys
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

Step = TypeVar("Step")

# Takes the steps, a label and their number if it is known, and yields the steps again.
Display: TypeAlias = Callable[[Iterable[Any], str, int | None], Iterable[Any]]

COMPILING = "compiling for first use, which takes some seconds; `fastntk compile` does all at once"

# The command sets both of these, as it speaks for itself.
display: ContextVar[Display | None] = ContextVar("display", default=None)
is_quiet = False


def track(steps: Iterable[Step], label: str, total: int | None = None) -> Iterable[Step]:
    """Yield the steps of a long loop, through the progress display if one is set."""
    show = display.get()
    return show(steps, label, total) if show else steps


def tell_of_compiling() -> None:
    """Tell a person at a terminal or in a notebook that code is compiling. A log gets nothing."""
    if is_quiet or not sys.stderr:
        return
    if "ipykernel" in sys.modules or sys.stderr.isatty():
        print("fastntk:", COMPILING, file=sys.stderr, flush=True)
