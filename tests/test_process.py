"""Life as a process: pipes, terminals, signals, full disks, threads, forks, read-only installs."""

import contextlib
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, python, wait_for

import fastntk

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, fork and terminals")


@pytest.fixture(autouse=True)
def _signals_are_heard():
    """A background job or nohup ignores some, and the commands started here would inherit that."""
    ignored = [
        number
        for number in (signal.SIGINT, getattr(signal, "SIGHUP", signal.SIGINT))
        if signal.getsignal(number) == signal.SIG_IGN
    ]
    for number in ignored:
        signal.signal(number, lambda *_: None)
    yield
    for number in ignored:
        signal.signal(number, signal.SIG_IGN)


def test_help_loads_no_numba():
    code = "import sys, fastntk.cli\ntry: fastntk.cli.main(['table', '--help'])\n"
    assert python(code + "finally: print({'numba', 'numpy'} & set(sys.modules))").endswith(
        "set()\n"
    )


def test_head_ends_quietly():
    fastntk.Laplace().taylor(100)
    line = [*COMMAND, "table", "laplace", "--order", "1e12"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"n,laplace:sigma=1\n"
        process.stdout.close()
        assert b"Error" not in process.stderr.read()
    assert process.returncode == 0


def test_validate_does_not_pass_for_want_of_a_reader():
    line = [*COMMAND, "validate", "laplace", "--order", "5"]
    with subprocess.Popen(line, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 141


@posix
def test_a_terminal_gets_a_table_and_a_progress_bar():
    import pty
    import termios

    def on_terminal(line, until):
        ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 80))
        shown = b""
        with subprocess.Popen(COMMAND + line.split(), stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            while until not in shown:
                shown += os.read(ours, 1000)
            process.send_signal(signal.SIGINT)
            start = time.monotonic()
            with contextlib.suppress(OSError):
                while more := os.read(ours, 1000):
                    shown += more
        os.close(ours)
        assert time.monotonic() - start < 10, "Ctrl-C was not heard"
        return shown, process.returncode

    assert b" 1  0.5\r\n" in on_terminal("table nngp:depth=1 --order 10", b"\n10  ")[0]
    shown, status = on_terminal("table ntk:depth=1e5 --order 1e6 --method series", b"%|")
    assert status == 130
    assert b"Traceback" not in shown


@posix
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"])
def test_a_stopped_run_leaves_the_earlier_file(name, tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("earlier")
    with subprocess.Popen([*COMMAND, "table", "laplace", "--order", "2e7", "-o", path]) as process:
        wait_for(lambda: any(p.stat().st_size > 1000 for p in tmp_path.iterdir()))
        process.send_signal(getattr(signal, name))
    assert process.returncode != 0
    assert path.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == (2 if name == "SIGKILL" else 1)


@posix
@pytest.mark.parametrize("delay", [0.1, 0.7])
def test_ctrl_c_during_the_first_compilation(delay, tmp_path):
    line = [*COMMAND, "table", "ntk:depth=4", "--order", "100", "-o", tmp_path / "t.npy"]
    fresh = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen(line, stderr=subprocess.PIPE, env=fresh) as process:
        assert b"compiling" in process.stderr.readline()
        time.sleep(delay)
        process.send_signal(signal.SIGINT)
        assert not process.stderr.read()
    assert process.returncode == 130
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]


@posix
@pytest.mark.parametrize("suffix", ["npy", "csv", "parquet"])
def test_a_disk_that_fills_leaves_no_file(suffix, tmp_path):
    limit = "import resource as r, sys, fastntk.cli; r.setrlimit(r.RLIMIT_FSIZE, (10**6, 10**6))"
    line = ["table", "laplace", "--order", "1e6", "-o", f"t.{suffix}"]
    out = python(f"{limit}; sys.stderr = sys.stdout; print(fastntk.cli.main({line}))", cwd=tmp_path)
    assert out.endswith("File too large\n1\n")
    assert not list(tmp_path.iterdir())


def work(_=None):
    kernel, points = fastntk.NTK(3, 1), np.random.default_rng(0).random((600, 4))
    tables = [kernel.taylor(3 * 10**5, "series"), kernel.taylor(10**6), kernel.gram(points)]
    tables += [kernel.eigenvalues(3, 300), fastntk.Laplace(0.01).taylor(300)]
    return [table.tobytes() for table in tables], fastntk.reference.taylor(kernel, 20)


def test_many_threads_at_once():
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [work()] * 4


@posix
def test_after_a_fork():
    code = """
import fastntk, os
table = lambda: fastntk.NTK(3).taylor(10**6).tobytes()
before = table()
if not os.fork():
    os._exit(7 * (table() == before))
print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert python(code, timeout=120) == "7\n"


def test_with_nowhere_to_cache(tmp_path):
    """Permissions do not bind root, so files stand where the folders of the cache would go."""
    package = tmp_path / "fastntk"
    shutil.copytree(Path(fastntk.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    for module in list(package.rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    blocked = dict.fromkeys(
        ["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(package / "py.typed")
    )
    line = [*COMMAND, "table", "nngp:depth=1", "--order", "1"]
    done = subprocess.run(line, cwd=tmp_path, env=os.environ | blocked, capture_output=True)
    assert done.stdout.splitlines()[-1] == b"1,0.5"
    assert done.stderr.count(b"compiling") == 1
    assert not list(tmp_path.rglob("*.nbi"))
