"""Private mpmath contexts. mpmath's own is never touched, as its precision leaks across threads."""

import threading
from typing import Any

_this_thread = threading.local()


def context(bits: int, owner: str = "") -> Any:
    """Return an mpmath context of this precision, which belongs to the calling thread.

    A context takes milliseconds to make, so one is kept for each precision. A caller that goes
    through many precisions names itself as the `owner`. It then has just one context, whose
    precision changes with each call.
    """
    contexts = vars(_this_thread)
    key = owner or str(bits)
    if key not in contexts:
        import mpmath

        contexts[key] = mpmath.MPContext()
    # This also mends a precision that mpmath had raised for a moment when Ctrl-C struck.
    contexts[key].prec = bits
    return contexts[key]
