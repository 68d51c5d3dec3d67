"""Long loops pass through `track`; the library itself shows nothing."""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, TypeVar

Step = TypeVar("Step")

display: ContextVar[Callable[..., Iterable[Any]] | None] = ContextVar("display", default=None)


def track(steps: Iterable[Step], label: str, total: int | None = None) -> Iterable[Step]:
    """Yield the steps, through the progress display if one is set."""
    show = display.get()
    return show(steps, label, total) if show else steps
