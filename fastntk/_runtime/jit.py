"""The one place that knows Numba's flags and its cache."""

import contextlib
import functools
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import compiler_lock, event
from numba.extending import overload

Function = TypeVar("Function", bound=Callable[..., Any])

# Casts for compiled code. A callee is compiled anew for each literal argument, but once for all
# `plain` ones. An `unsigned` index needs no test for counting from the end, so its loop vectorises.
plain = cast(Callable[[int], int], np.int64)
unsigned = cast(Callable[[int], int], np.uint64)


@functools.cache
def _fingerprint(module_name: str) -> int:
    """Checksum a module's source together with that of the package's modules it takes names from.

    Numba's cache watches only the file of the function itself, and would go on running a callee
    that has since changed in another file.
    """
    module = sys.modules[module_name]
    sources = {
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        for value in vars(module).values()
    }
    checksum = zlib.crc32(Path(str(module.__file__)).read_bytes())
    if hasattr(module, "__path__"):  # a package's names grow as its submodules are imported
        return checksum
    for name in sorted(str(name) for name in sources - {module_name}):
        if name.startswith("fastntk."):
            checksum = zlib.crc32(_fingerprint(name).to_bytes(4), checksum)
    return checksum


def _compile(function: Function, **options: Any) -> Function:
    # Threads come from threads, hence nogil: parallel=True survives neither a fork nor concurrent
    # callers. fastmath is always stated, because a callee would otherwise inherit its caller's.
    options = {"nogil": True, "error_model": "numpy", "fastmath": False, **options}
    options["no_cfunc_wrapper"] = True  # never used, and a tenth of the time to compile
    function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"  # names the cache's files
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # no folder to cache in, as in a read-only install with no home
        return cast(Function, numba.njit(**options)(function))


def jit(function: Function) -> Function:
    """Compile with every operation rounded as written."""
    return _compile(function)


def jit_sums(function: Function) -> Function:
    """Compile, letting sums be reordered and fused so that they vectorise."""
    return _compile(function, fastmath={"reassoc", "contract"})


def inline(function: Function) -> Function:
    """Compile a helper that only compiled code calls, into the body of each caller."""
    return _compile(function, forceinline=True, no_cpython_wrapper=True)


def when_compiled(twin: Any) -> Callable[[Function], Function]:
    """Make compiled code that calls the decorated Python function run `twin` in its place."""

    def register(function: Function) -> Function:
        overload(function, strict=False)(lambda *types: lambda *values: twin(*values))
        return function

    return register


def interpreted(function: Function) -> Function:
    """Return the Python function behind a compiled one."""
    return cast(Function, cast(Any, function).py_func)


def is_compiling() -> bool:
    """Say whether this thread is inside Numba's compiler, which may swallow an exception."""
    return bool(compiler_lock.global_compiler_lock.is_locked())


def announcing(announce: Callable[[], None]) -> contextlib.AbstractContextManager[Any]:
    """Call `announce` once, if something that is not in the cache compiles within the block."""
    once = functools.cache(announce)

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _: Any) -> None:
            once()

        def on_end(self, _: Any) -> None:
            """Numba requires the method; the end is not announced."""

    return cast(Any, event.install_listener("numba:compile", Listener()))  # type: ignore[no-any-return]
