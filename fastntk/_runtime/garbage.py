"""Holding the garbage collector back while Numba is imported, loads code or compiles.

Each makes a great many lasting objects, and looking for garbage among them only takes time.
"""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
