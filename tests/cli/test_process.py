"""Life as a process: pipes, terminals, signals, full disks and streams."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import COMMAND, python, wait_for

import fastntk
from fastntk.campaign import journal

pytestmark = pytest.mark.slow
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


def shell(line, folder):
    line = line.replace("fastntk", shlex.join(COMMAND))
    done = subprocess.run(line, shell=True, cwd=folder, capture_output=True, text=True)
    return done.returncode, [x for x in done.stderr.splitlines() if "compiling" not in x]


@posix
@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("fastntk table laplace --order 5 >&-", 1, "standard output is closed"),
        ("fastntk paper 1</dev/null", 1, "standard output cannot be written"),
        ("NUMBA_DISABLE_JIT=1 fastntk table laplace --order 5", 2, "NUMBA_DISABLE_JIT"),
    ],
)
def test_a_hostile_start_gets_one_line(line, status, cause, tmp_path):
    found, (message,) = shell(line, tmp_path)
    assert found == status
    assert cause in message


@posix
def test_a_file_is_written_with_both_streams_closed(tmp_path):
    assert shell("fastntk table laplace --order 5 -o t.npy >&- 2>&-", tmp_path) == (0, [])
    assert (np.load(tmp_path / "t.npy") == fastntk.Laplace().taylor(5)).all()


@posix
@pytest.mark.parametrize(
    ("target", "line"),
    [
        ("/dev/stdout", "table laplace --order 5 -o link.csv >> log.txt"),
        ("/dev/fd/3", "table laplace --order 5 -o link.csv 3>> log.txt"),
        ("log.txt", "table laplace --order 5 -o link.csv >> log.txt"),
        ("/dev/stdout", "validate --random 1 -o link.csv >> log.txt"),
    ],
)
def test_a_link_to_a_stream_does_not_replace_its_file(target, line, tmp_path):
    (tmp_path / "link.csv").symlink_to(target)
    (tmp_path / "log.txt").write_text("earlier")
    status, (message,) = shell(f"fastntk {line}", tmp_path)
    assert (status, (tmp_path / "log.txt").read_text()) == (2, "earlier")
    assert "open stream" in message


INTERRUPTED = """
import signal, sys, fastntk
def interrupt(frame, event, _):
    if event == "call" and frame.f_code.co_name == "{function}":
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.setprofile(interrupt)
try:
    fastntk.multiplicities(3, 2, log=True)
except KeyboardInterrupt:
    print(fastntk.multiplicities(3, 2))
"""


@pytest.mark.parametrize("function", ["wrap", "stream_list"])
def test_python_goes_on_after_ctrl_c_while_numba_fills_its_registries(function, tmp_path):
    """Numba runs the first function as it is imported, and the second before it compiles."""
    cold = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    assert python(INTERRUPTED.format(function=function), env=cold) == "[1 3 5]\n"


@posix
def test_a_forked_worker_does_not_keep_a_killed_campaigns_file_locked(tmp_path):
    code = """
import multiprocessing, os, sys, time
from concurrent.futures import ProcessPoolExecutor
from fastntk.campaign import journal
fork = multiprocessing.get_context("fork")
with journal.resume(sys.argv[1], 0), ProcessPoolExecutor(1, fork) as pool:
    print(pool.submit(os.getpid).result(), flush=True)
    time.sleep(100)"""
    path = tmp_path / "c.jsonl"
    with subprocess.Popen([sys.executable, "-c", code, path], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        try:
            with pytest.raises(ValueError, match="in use"), journal.resume(path, 0):
                pass
            parent.terminate()
            parent.wait()
            with journal.resume(path, 0) as (records, _):
                assert records == []
        finally:
            parent.kill()
            os.kill(worker, signal.SIGKILL)


def test_a_pipe_without_greek_letters_gets_their_names():
    settings = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = subprocess.run([*COMMAND, "kernels"], capture_output=True, env=settings, check=True)
    assert "exp(-||x - y||/sigma)" in done.stdout.decode("cp1252")


@pytest.mark.parametrize(("is_watched", "lines"), [(True, 1), (False, 0)])
def test_python_tells_a_person_once_that_it_compiles(tmp_path, is_watched, lines):
    code = f"""
import io, sys, fastntk
sys.stderr = io.StringIO()
sys.stderr.isatty = lambda: {is_watched}
fastntk.multiplicities(30, 20, log=True), fastntk.Polynomial([1, 1])(0.5)
print(sys.stderr.getvalue().count("compiling"))"""
    assert int(python(code, env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)})) == lines
