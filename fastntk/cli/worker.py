"""The start of a local worker process. It must come before NumPy's import, which starts BLAS."""

import multiprocessing
import os
import signal
import threading

from fastntk._runtime import progress

_THREAD_SETTINGS = ("NUMBA", "OMP", "OPENBLAS", "MKL")


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def start(threads: int) -> None:
    """Keep to a share of the cores, leave Ctrl-C to the parent, and do not outlive it."""
    os.environ.update({f"{library}_NUM_THREADS": str(threads) for library in _THREAD_SETTINGS})
    progress.is_quiet = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
