"""The decorators that compile a function, and all that knows Numba's flags and its lock.

=================  ==========================================================================
`jit`              A function that Python calls. Each operation is rounded as it is written.
`jit_sums`         The same, but sums may be reordered and fused, so that they vectorise.
`inline`           A short function that only compiled code calls.
`uncounted`        The same, for a short loop over arrays that it only borrows.
`helper`           A long function that only compiled code calls.
`borrowing`        The same, if it only borrows its arrays.
`jit_or_helper`    A `helper` that Python calls too, though seldom.
`when_compiled`    A Python function that compiled code replaces by another.
=================  ==========================================================================

The ones that Python never calls compile sooner, because they need no wrapper that converts Python's
objects. They are stored in the cache as part of their callers.

`tests/_runtime/test_numba_hooks.py` names each private part of Numba that this folder leans on.
"""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler_lock, event
from numba.extending import overload

from fastntk._runtime import interrupts, progress
from fastntk._runtime.cache import Cache

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set, but fastntk runs only compiled; unset it")

Function = TypeVar("Function", bound=Callable[..., Any])

# Two casts for compiled code. Numba compiles a callee anew for each literal whole number that it is
# passed, but only once for all that are `plain`.
plain = cast(Callable[[int], int], np.int64)
# An `unsigned` index cannot count from the end, so it needs no test, and its loop vectorises.
unsigned = cast(Callable[[int], int], np.uint64)

_OPTIONS = {
    "nogil": True,  # for `threads`; parallel=True survives neither a fork nor concurrent callers
    "error_model": "numpy",  # a division by zero gives inf or NaN, so divisions vectorise
    "fastmath": False,  # stated, because a callee would otherwise inherit its caller's flags
    "no_cfunc_wrapper": True,  # nothing calls us from C, and it takes a tenth of the compile time
}
_SUMS_OPTIONS = _OPTIONS | {"fastmath": {"reassoc", "contract"}}
_HELPER_OPTIONS = _OPTIONS | {"no_cpython_wrapper": True}
_INLINE_OPTIONS = _HELPER_OPTIONS | {"forceinline": True}

_COMPILER_LOCK = compiler_lock.global_compiler_lock
if hasattr(os, "register_at_fork"):
    # A fork waits for any compilation to end, as the child would wait for ever on one half done.
    os.register_at_fork(
        before=_COMPILER_LOCK.acquire,
        after_in_parent=_COMPILER_LOCK.release,
        after_in_child=_COMPILER_LOCK.release,
    )


def _entry_point(function: Function, options: dict[str, Any]) -> Function:
    """Compile for calls from Python, with our own cache, and with Ctrl-C held back meanwhile."""
    dispatcher = numba.njit(**options)(function)
    dispatcher._cache = Cache(function)
    dispatcher._compile_for_args = interrupts.deferred()(dispatcher._compile_for_args)
    return cast(Function, dispatcher)


def jit(function: Function) -> Function:
    """Compile with every operation rounded as written."""
    return _entry_point(function, _OPTIONS)


def jit_sums(function: Function) -> Function:
    """Compile, letting sums be reordered and fused so that they vectorise."""
    return _entry_point(function, _SUMS_OPTIONS)


def inline(function: Function) -> Function:
    """Compile a function that only compiled code calls, into the body of each caller."""
    return cast(Function, numba.njit(**_INLINE_OPTIONS)(function))


def uncounted(function: Function) -> Function:
    """Compile `inline`, with no counting of references. It must make no array, and return none.

    Numba leaves that counting in around a loop, where it can take as long as a short one.
    """
    return cast(Function, numba.njit(**_INLINE_OPTIONS, _nrt=False)(function))


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that is too long to inline."""
    return cast(Function, numba.njit(**_HELPER_OPTIONS)(function))


def borrowing(function: Function) -> Function:
    """Compile a `helper` with no counting of references, which threads would contend for."""
    return cast(Function, numba.njit(**_HELPER_OPTIONS, _nrt=False)(function))


def when_compiled(twin: Any) -> Callable[[Function], Function]:
    """Make compiled code that calls the decorated Python function run `twin` in its place."""
    twin_source = inspect.unwrap(twin)

    def implementation(*argument_types: Any) -> Any:
        return twin_source

    def register(function: Function) -> Function:
        overload(function, strict=False, jit_options=_HELPER_OPTIONS)(implementation)
        return function

    return register


def jit_or_helper(function: Function) -> Function:
    """Compile as a `helper` for compiled callers, and with `jit` only once Python calls it."""
    entry_point = jit(function)

    @when_compiled(function)
    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return entry_point(*arguments)

    return cast(Function, call)


def interpreted(function: Function) -> Function:
    """Return the Python function behind a compiled one."""
    return cast(Function, cast(Any, function).py_func)


def thread_limit() -> int | None:
    """Return the limit that `numba.set_num_threads` has put on the calling thread, if any."""
    try:
        numba.threading_layer()
    except ValueError:  # Numba has started no threads, and asking for their number would start them
        return None
    return int(numba.get_num_threads())


def is_compiling() -> bool:
    """Say whether this thread is inside Numba's compiler, which may swallow an exception."""
    return bool(_COMPILER_LOCK.is_locked())


class _FirstCompilation(event.Listener):  # type: ignore[misc]
    """Calls `announce` once, when a function of ours is not in the cache and starts to compile."""

    def __init__(self, announce: Callable[[], None]) -> None:
        self._announce = announce
        self._has_announced = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__
        if str(module).startswith("fastntk.") and not self._has_announced:
            self._has_announced = True
            self._announce()

    def on_end(self, compilation: Any) -> None:
        """Do nothing. Numba requires the method."""


@contextlib.contextmanager
def announcing(announce: Callable[[], None]) -> Iterator[None]:
    """Call `announce` once, if something that is not in the cache compiles within the block."""
    with event.install_listener("numba:compile", _FirstCompilation(announce)):
        yield


event.register("numba:compile", _FirstCompilation(progress.tell_of_compiling))
