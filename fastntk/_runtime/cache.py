"""Compiled code on the disk. Whatever is wrong with a file or its folder is a cache miss.

Numba's own cache watches only the file of the function itself, so it goes on running a callee or a
constant that has changed in another file. It also numbers its files through a shared index, in
which two processors can be handed each other's code. Here a file is named after all that its code
is specific to, and is sealed with a hash of its content and of all the source that compiled code
can see.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import pickle
import secrets
import sys
from collections.abc import Callable, Iterator
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys

_SEAL_BYTES = 32
NEVER_COMPILED = (  # and imported by nothing that is
    *("campaign", "cli", "reference", "rkhs", "tables"),
    *("__main__.py", "extend.py", "paper.py", "plots.py"),
    *("rehearsals.py", "sklearn.py", "validation.py"),
)


def _sources(folder: Traversable, skipped: tuple[str, ...] = ()) -> Iterator[Traversable]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name in skipped:
            continue
        if entry.name.endswith((".py", ".pyc")):
            yield entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


def _fingerprint() -> bytes:
    digest = hashlib.sha256()
    for source in _sources(importlib.resources.files("fastntk"), NEVER_COMPILED):
        digest.update(source.name.encode() + source.read_bytes())
    return digest.digest()


_AS_IMPORTED = _fingerprint()


@functools.lru_cache(maxsize=1)
def _is_unedited(modules: int) -> bool:
    """Say whether the source is as it was; that matters anew when more `modules` are imported."""
    return _fingerprint() == _AS_IMPORTED


def _seal(name: str, content: bytes) -> bytes:
    return hashlib.sha256(_AS_IMPORTED + name.encode() + content).digest()


class Cache(caching.NullCache):  # type: ignore[misc]
    """The cache of one function, as Numba's dispatcher calls it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _locate(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        """Return Numba's packer of compiled code, and the file in the folder that Numba picks."""
        packer, function = caching.CompileResultCacheImpl(self._function), self._function
        versions = sys.version, numba.__version__, llvmlite.__version__
        specifics = repr((function.__module__, signature, codegen.magic_tuple(), versions))
        name = f"{function.__name__}-{hashlib.sha256(specifics.encode()).hexdigest()[:20]}.nbc"
        return packer, Path(packer.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)  # Numba's own cache also loads its compiler, which takes long
        try:
            packer, path = self._locate(signature, context.codegen())
            stored = path.read_bytes()
        except (OSError, RuntimeError, ValueError):  # the last two: Numba has no folder to offer
            return None
        seal, content = stored[:_SEAL_BYTES], stored[_SEAL_BYTES:]
        if seal != _seal(path.name, content):
            return None
        return packer.rebuild(context, pickle.loads(content))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError, RuntimeError, ValueError):
            packer, path = self._locate(signature, compiled.codegen)
            # A module imported after an edit must not be stored under the earlier source's seal.
            if not packer.check_cachable(compiled) or not _is_unedited(len(sys.modules)):
                return
            packer.locator.ensure_cache_path()
            # The callees' environments go unused, and loading them imports much of the compiler.
            *parts, _environments = packer.reduce(compiled)
            content = serialize.dumps((*parts, ()))
            partial = path.with_suffix(f".{secrets.token_hex(8)}")
            try:
                partial.write_bytes(_seal(path.name, content) + content)
                partial.replace(path)
            finally:
                partial.unlink(missing_ok=True)
