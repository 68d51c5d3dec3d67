"""Private mpmath contexts. mpmath's own is never touched, as its precision leaks across threads."""

import threading
from typing import Any

_local = threading.local()


def context(bits: int, owner: str = "") -> Any:
    """Return this thread's context of a precision.

    Each takes milliseconds to make, so an `owner` of many precisions has one, which is reset.
    """
    contexts, key = vars(_local), owner or str(bits)
    if key not in contexts:
        import mpmath

        contexts[key] = mpmath.MPContext()
    found = contexts[key]
    found.prec = bits  # also in case Ctrl-C struck while mpmath had raised it
    return found
