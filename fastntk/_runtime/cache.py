"""Compiled code on the disk. Whatever is wrong with a file or its folder is a cache miss.

Numba's own cache watches only the file of the function itself, so it goes on running a callee or a
constant that has changed in another file. It also numbers its files through a shared index, in
which two processors can be handed each other's code. This cache has no index:

- A file's *name* is a hash of all that its code is specific to: the function, the types of its
  arguments, the processor, and the versions of Python, Numba and llvmlite.
- A file starts with a *seal*, which is a hash of its name, of its content, and of all the source
  that compiled code can see. So a damaged file and a stale one are both found out.

`tests/_runtime/test_numba_hooks.py` names each private part of Numba that is used here.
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

# The parts of the package that hold no compiled code, and that no compiled code imports. An edit to
# one of these leaves the cache fresh.
NEVER_COMPILED = (
    "__main__.py",
    "asymptotic.py",
    "campaign",
    "cli",
    "estimators.py",
    "extend.py",
    "layers.py",
    "paper.py",
    "plots",
    "proof",
    "reference",
    "rehearsals.py",
    "rkhs",
    "sklearn.py",
    "tables",
    "torch",
    "validation.py",
)

_SEAL_BYTES = hashlib.sha256().digest_size
_NAME_DIGITS = 20  # hexadecimal digits of the hash in a name; 80 bits do not collide by chance
_NO_CACHE = (OSError, RuntimeError, ValueError)  # Numba raises the last two if it finds no folder


def _sources(folder: Traversable, skipped: tuple[str, ...] = ()) -> Iterator[Traversable]:
    """Yield the source files in and below a folder, in a fixed order. It may lie in a zip file."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name in skipped:
            continue
        if entry.name.endswith((".py", ".pyc")):
            yield entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry)


def _fingerprint() -> bytes:
    """Return a hash of all the source that compiled code can see, as it is on the disk."""
    digest = hashlib.sha256()
    for source in _sources(importlib.resources.files("fastntk"), NEVER_COMPILED):
        digest.update(source.name.encode() + source.read_bytes())
    return digest.digest()


_FINGERPRINT_AT_IMPORT = _fingerprint()


@functools.lru_cache(maxsize=1)
def _is_unedited(module_count: int) -> bool:
    """Say whether the source on the disk is as it was when the package was first imported.

    An edit can reach this process only through a later import. So `module_count` serves as the key
    of the cache, and the files are read again only once more modules have been imported.
    """
    return _fingerprint() == _FINGERPRINT_AT_IMPORT


def _seal(name: str, content: bytes) -> bytes:
    return hashlib.sha256(_FINGERPRINT_AT_IMPORT + name.encode() + content).digest()


def _write_whole(path: Path, data: bytes) -> None:
    """Write under another name and then rename, so that no other process reads half a file."""
    partial = path.with_suffix(f".{secrets.token_hex(8)}")
    try:
        partial.write_bytes(data)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


class Cache(caching.NullCache):  # type: ignore[misc]
    """The cache of one function. Numba calls it for each *overload*, or set of argument types."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _locate(self, signature: Any, codegen: Any) -> tuple[Any, Path]:
        """Return Numba's packer of compiled code, and our file in the folder that Numba picks."""
        packer = caching.CompileResultCacheImpl(self._function)
        processor = codegen.magic_tuple()
        versions = (sys.version, numba.__version__, llvmlite.__version__)
        specifics = repr((self._function.__module__, signature, processor, versions))
        digest = hashlib.sha256(specifics.encode()).hexdigest()[:_NAME_DIGITS]
        name = f"{self._function.__name__}-{digest}.nbc"
        return packer, Path(packer.locator.get_cache_path(), name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Return the stored code, or None to have Numba compile it."""
        # Compiled code needs only Numba's runtime. Its own cache loads the whole compiler here.
        rtsys.initialize(context)
        try:
            packer, path = self._locate(signature, context.codegen())
            stored = path.read_bytes()
        except _NO_CACHE:
            return None
        content = stored[_SEAL_BYTES:]
        if stored[:_SEAL_BYTES] != _seal(path.name, content):
            return None
        return packer.rebuild(context, pickle.loads(content))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Store code that was just compiled, if that can be done."""
        with contextlib.suppress(*_NO_CACHE):
            packer, path = self._locate(signature, compiled.codegen)
            # A module imported after an edit must not be stored under the earlier source's seal.
            if not packer.check_cachable(compiled) or not _is_unedited(len(sys.modules)):
                return
            packer.locator.ensure_cache_path()
            # The last item lists the callees' environments. They go unused, and loading them would
            # import much of the compiler, so an empty list is stored in their place.
            *items, _environments = packer.reduce(compiled)
            content = serialize.dumps((*items, ()))
            _write_whole(path, _seal(path.name, content) + content)
