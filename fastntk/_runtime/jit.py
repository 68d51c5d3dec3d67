"""The one place that knows Numba's flags and its lock."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler_lock, event
from numba.extending import overload

from fastntk._runtime import garbage, interrupts, progress
from fastntk._runtime.cache import Cache

if numba.config.DISABLE_JIT:
    raise ImportError("NUMBA_DISABLE_JIT is set, but fastntk runs only compiled; unset it")

_LOCK = compiler_lock.global_compiler_lock
if hasattr(os, "register_at_fork"):  # a child would wait for ever on a compilation left half done
    os.register_at_fork(
        before=_LOCK.acquire, after_in_parent=_LOCK.release, after_in_child=_LOCK.release
    )

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for compiled code. A callee is compiled anew for each literal argument, but once for all
# `plain` ones. An `unsigned` index needs no test for counting from the end, so its loop vectorises.
plain = cast(Callable[[int], int], np.int64)
unsigned = cast(Callable[[int], int], np.uint64)


# Threads come from `threads`, hence nogil: parallel=True survives neither a fork nor concurrent
# callers. fastmath is always stated, because a callee would otherwise inherit its caller's. The
# wrapper for C is never used, and takes a tenth of the time to compile.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": False, "no_cfunc_wrapper": True}
_HELPER = _OPTIONS | {"no_cpython_wrapper": True}
_INLINED = _HELPER | {"forceinline": True}


def _compile(function: Function, **options: Any) -> Function:
    dispatcher = numba.njit(**_OPTIONS | options)(function)
    dispatcher._cache = Cache(function)
    dispatcher._compile_for_args = interrupts.deferred()(
        garbage.uncollected()(dispatcher._compile_for_args)
    )
    return cast(Function, dispatcher)


def jit(function: Function) -> Function:
    """Compile with every operation rounded as written."""
    return _compile(function)


def jit_sums(function: Function) -> Function:
    """Compile, letting sums be reordered and fused so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inline(function: Function) -> Function:
    """Compile a helper that only compiled code calls, into the body of each caller."""
    return cast(Function, numba.njit(**_INLINED)(function))  # cached with its callers


def helper(function: Function) -> Function:
    """Compile a function that only compiled code calls, and that is too long to inline."""
    return cast(Function, numba.njit(**_HELPER)(function))


def when_compiled(twin: Any) -> Callable[[Function], Function]:
    """Make compiled code that calls the decorated Python function run `twin` in its place."""

    source = inspect.unwrap(twin)

    def register(function: Function) -> Function:
        overload(function, strict=False, jit_options=_HELPER)(lambda *types: source)
        return function

    return register


def jit_or_helper(function: Function) -> Function:
    """Compile a `helper` that Python calls too, though seldom; its entry waits for such a call."""
    compiled = jit(function)

    @when_compiled(function)
    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(*arguments)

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
    return bool(_LOCK.is_locked())


class _Listener(event.Listener):  # type: ignore[misc]
    """Calls a function when the first of ours that is not in the cache starts to compile."""

    def __init__(self, announce: Callable[[], None]) -> None:
        self._once = functools.cache(announce)

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("fastntk."):
            self._once()

    def on_end(self, _: Any) -> None:
        """Numba requires the method; the end is not announced."""


def announcing(announce: Callable[[], None]) -> contextlib.AbstractContextManager[Any]:
    """Call `announce` once, if something that is not in the cache compiles within the block."""
    return cast(Any, event.install_listener("numba:compile", _Listener(announce)))  # type: ignore[no-any-return]


event.register("numba:compile", _Listener(progress.tell_of_compiling))
