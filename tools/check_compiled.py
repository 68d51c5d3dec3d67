"""Check that, after `fastntk compile` with an empty cache, nothing is left to compile.

Every compiled function must have a file in the cache, and no example in the manual may compile.
"""

import contextlib
import doctest
import importlib
import pkgutil
import re
import shlex
import sys
import tempfile
from pathlib import Path

from numba.core import event

import fastntk
from fastntk import cli
from fastntk._runtime import cache

ROOT = Path(__file__).resolve().parent.parent


def never_compiled():
    """Yield a complaint for each compiled function that has no file in the cache."""
    for module in pkgutil.walk_packages(fastntk.__path__, "fastntk."):
        part = module.name.split(".")[1]
        if {part, f"{part}.py"} & set(cache.NEVER_COMPILED):
            continue
        for name, value in vars(importlib.import_module(module.name)).items():
            if isinstance(getattr(value, "_cache", None), cache.Cache):
                _, path = value._cache._locate(None, value.targetctx.codegen())
                if not any(path.parent.glob(f"{value.__name__}-*.nbc")):
                    yield f"{module.name}.{name} is in no rehearsal"


def run_examples(page):
    """Run a page's Python examples and its commands, and discard what they print."""
    shell_blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
    commands = re.findall(r"fastntk (?!compile)(.*)", "".join(shell_blocks))
    with open("output", "w", encoding="utf-8") as output, contextlib.redirect_stdout(output):
        doctest.testfile(str(page), module_relative=False, encoding="utf-8")
        for command in commands:
            cli.main(shlex.split(command))


def compiled_by(page):
    """Yield a complaint for each of the package's functions that a page's examples compile."""
    with event.install_recorder("numba:compile") as recorder:
        run_examples(page)
    for _, compilation in recorder.buffer:
        dispatcher = compilation.data["dispatcher"]
        if compilation.is_start and isinstance(dispatcher._cache, cache.Cache):
            yield f"{page.name} compiles {dispatcher.py_func}{compilation.data['args']}"


def main():
    complaints = list(never_compiled())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
            complaints += compiled_by(page)
    if complaints:
        sys.exit("\n".join(complaints))


if __name__ == "__main__":
    main()
