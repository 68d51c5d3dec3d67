"""Whatever happens to the cache of compiled code, results come and are right."""

import math
import os
import shutil
from pathlib import Path

import pytest
from support import python

import fastntk

pytestmark = pytest.mark.slow

# Prints a value that passes through three files of compiled code, and whether anything compiled.
PROBE = """
import fastntk
from fastntk._runtime import jit
compiled = []
with jit.announcing(lambda: compiled.append(1)):
    print(round(float(fastntk.multiplicities(30, 20, log=True)[-1]), 9), bool(compiled))"""
EXACT = math.log(math.comb(49, 20) - math.comb(47, 18))
COMPILED, LOADED = (f"{round(EXACT, 9)} {compiled}\n" for compiled in (True, False))


@pytest.fixture
def package(tmp_path):
    source = Path(fastntk.__file__).parent
    return shutil.copytree(source, tmp_path / "fastntk", ignore=lambda *_: ["__pycache__"])


def probe(package, before="", **settings):
    cache = str(package.parent / "cache")
    settings = {
        "NUMBA_CACHE_DIR": cache,
        "XDG_CACHE_HOME": cache,
        "PYTHONPATH": str(package.parent),
    } | settings
    return python(before + PROBE, cwd=package.parent, env=os.environ | settings)


def test_damaged_files_are_a_miss_and_are_mended(package):
    assert [probe(package), probe(package)] == [COMPILED, LOADED]
    files = sorted(package.parent.rglob("*.nbc"))
    for damage in (
        lambda _: b"",
        lambda content: content[:5000] + bytes([content[5000] ^ 1]) + content[5001:],
        lambda _: files[0].read_bytes() + b"!",
    ):
        for path in files:
            path.write_bytes(damage(path.read_bytes()))
        assert probe(package) == COMPILED
    assert probe(package) == LOADED


def test_an_edit_to_a_callee_in_another_file_is_seen(package):
    assert probe(package) == COMPILED
    weights = package / "_numerics" / "stirling.py"
    weights.write_text(weights.read_text("utf-8").replace("2 * math.pi", "3 * math.pi"), "utf-8")
    assert probe(package) == f"{round(EXACT - math.log(1.5) / 2, 9)} True\n"


def test_two_processors_keep_apart(package):
    assert probe(package) == COMPILED
    ours = {path: path.read_bytes() for path in package.parent.rglob("*.nbc")}
    assert probe(package, NUMBA_CPU_NAME="generic") == COMPILED
    assert len(list(package.parent.rglob("*.nbc"))) == 2 * len(ours)
    assert all(path.read_bytes() == content for path, content in ours.items())


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
def test_a_folder_that_takes_no_more_bytes(package):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    assert probe(package, limit, PYTHONDONTWRITEBYTECODE="1") == COMPILED
    assert not [path for path in (package.parent / "cache").rglob("*") if path.is_file()]


def test_with_nowhere_to_cache(package):
    """Permissions do not bind root, so files stand where the folders of the cache would go."""
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    places = ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"]
    assert probe(package, **dict.fromkeys(places, str(package / "py.typed"))) == COMPILED
    assert not list(package.parent.rglob("*.nbc"))


@pytest.mark.parametrize("name", ["packed.zip", "packed.whl"])
def test_from_a_zip_file(package, name):
    archive = Path(shutil.make_archive(str(package), "zip", package.parent, "fastntk"))
    archive = archive.rename(archive.with_name(name))
    check = f"import sys; sys.path.insert(0, {str(archive)!r}); import fastntk\n"
    assert probe(package, check + f"assert {name!r} in fastntk.__file__") == COMPILED


def test_an_edit_to_the_command_or_the_pictures_leaves_the_code_fresh(package):
    assert probe(package) == COMPILED
    for path in (package / "cli" / "parser.py", package / "plots" / "common.py"):
        path.write_text(path.read_text("utf-8") + "# edited\n", "utf-8")
    assert probe(package) == LOADED
