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
    for module in pkgutil.walk_packages(fastntk.__path__, "fastntk."):
        if module.name.split(".")[1] + ".py" in cache.NEVER_COMPILED:
            continue
        for name, value in vars(importlib.import_module(module.name)).items():
            if isinstance(getattr(value, "_cache", None), cache.Cache):
                _, path = value._cache._locate(None, value.targetctx.codegen())
                if not any(path.parent.glob(f"{value.__name__}-*.nbc")):
                    yield f"{module.name}.{name} is in no rehearsal"


def compiled_by_the_manual():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
            blocks = re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
            with (
                event.install_recorder("numba:compile") as found,
                open("output", "w", encoding="utf-8") as output,
                contextlib.redirect_stdout(output),
            ):
                doctest.testfile(str(page), module_relative=False, encoding="utf-8")
                for line in re.findall(r"fastntk (?!compile)(.*)", "".join(blocks)):
                    cli.main(shlex.split(line))
            for data in (x.data for _, x in found.buffer if x.is_start):
                if isinstance(data["dispatcher"]._cache, cache.Cache):
                    yield f"{page.name} compiles {data['dispatcher'].py_func}{data['args']}"


if __name__ == "__main__":
    sys.exit("\n".join([*never_compiled(), *compiled_by_the_manual()]) or 0)
