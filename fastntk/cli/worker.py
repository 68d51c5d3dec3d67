"""The start of a local worker process. It must come before NumPy's import, which starts BLAS."""

import multiprocessing
import os
import signal
import threading

from fastntk._runtime import progress

_THREAD_VARIABLES = (
    "NUMBA_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
)


def _end_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)


def start(threads: int) -> None:
    """Keep to a share of the cores, leave Ctrl-C to the parent, and do not outlive it."""
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
    progress.is_quiet = True
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()
