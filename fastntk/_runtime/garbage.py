"""Holding the garbage collector back while Numba is imported, loads code or compiles.

Each makes a great many lasting objects, and looking for garbage among them only takes time.
"""

import contextlib
import gc
from collections.abc import Iterator


def _skip_young_generations() -> None:
    """Count all objects as old, or the next allocation would start a search through them.

    What the compiler has left then waits for the next full collection.
    """
    if not gc.get_freeze_count():  # what the program has frozen must stay so
        gc.freeze()
        gc.unfreeze()


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            _skip_young_generations()
            gc.enable()
