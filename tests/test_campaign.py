"""Campaigns: resuming, refusing, failing, and running in processes and on a real Dask cluster."""

import contextlib
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import COMMAND, wait_for

import fastntk
from fastntk import campaign, cli

SEED, COUNT = 3, 8
ARGUMENTS = ["validate", "--random", str(COUNT), "--seed", str(SEED)]


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    path = tmp_path_factory.mktemp("campaign") / "local.jsonl"
    summary = campaign.run(COUNT, SEED, path)
    assert summary.ok
    return summary, path.read_bytes()


@pytest.mark.parametrize("cut", [0, 1, 2, 200])
def test_a_rerun_continues_after_a_kill(local, cut, tmp_path, monkeypatch):
    (summary, content), path, ran = local, tmp_path / "c.jsonl", []
    path.write_bytes(content[: len(content) - cut])
    monkeypatch.setattr(campaign, "run_case", lambda _, i: ran.append(i) or summary.records[i])
    assert campaign.run(COUNT, SEED, path) == summary
    assert ran == [COUNT - 1] * (cut > 1)
    assert path.read_bytes() == content


def test_a_file_saved_by_an_editor_still_counts(local, tmp_path):
    path = tmp_path / "c.jsonl"
    path.write_bytes(b"\xef\xbb\xbf" + local[1].replace(b"\n", b"\r\n\r\n"))
    assert campaign.run(COUNT, SEED, path) == local[0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text.replace(b'"seed": 3', b'"seed": 4')[:-9], "seed 4"),
        (lambda text: text.replace(fastntk.__version__.encode(), b"0.0"), "version '0.0'"),
        (lambda text: text[:50] + b"\n" + text, "line 1"),
        (lambda text: b"my notes", "not a campaign"),
        (lambda text: b'{"version": 2, "name": "another program"}', "not a campaign"),
    ],
)
def test_another_file_is_refused_and_kept(local, change, message, tmp_path):
    path = tmp_path / "c.jsonl"
    path.write_bytes(change(local[1]))
    with pytest.raises(ValueError, match=message):
        campaign.run(COUNT, SEED, path)
    assert path.read_bytes() == change(local[1])


@pytest.mark.parametrize("method", ["taylor", "gram", "eigenvalues"])
def test_a_failure_comes_with_the_command_that_repeats_it(method, monkeypatch, capsys):
    right = getattr(fastntk.Kernel, method)
    monkeypatch.setattr(fastntk.Kernel, method, lambda *a, **k: right(*a, **k) * (1 + 1e-8))
    summary = campaign.run(1, SEED, first=1)
    assert not summary.ok
    assert cli.main(str(summary).splitlines()[-1].split()[1:]) == 1
    assert capsys.readouterr().out == f"{summary}\n"


def test_any_executor_and_local_jobs(local, capsys):
    with ThreadPoolExecutor(2) as pool:
        assert campaign.run(2, SEED, executor=pool).records == local[0].records[:2]
    assert cli.main([*ARGUMENTS, "--jobs", "2"]) == 0
    assert capsys.readouterr().out == f"{local[0]}\n"


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"tcp://127.0.0.1:{server.getsockname()[1]}"


def test_a_dask_cluster_that_loses_a_worker(local, tmp_path):
    from distributed import Client

    address, path = free_address(), tmp_path / "c.jsonl"
    with contextlib.ExitStack() as stack:

        def start(*line, **options):
            process = stack.enter_context(subprocess.Popen(line, cwd=tmp_path, **options))
            stack.callback(process.kill)
            return process

        dask, loopback = [sys.executable, "-m", "dask"], ["--dashboard-address", "127.0.0.1:0"]
        start(*dask, "scheduler", "--host", address, "--no-dashboard", *loopback)
        alone = [
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
            *loopback,
        ]
        workers = [start(*dask, "worker", address, *alone) for _ in range(2)]
        client = stack.enter_context(Client(address, timeout=60, set_as_default=False))
        client.wait_for_workers(2, timeout=60)
        run = start(
            *COMMAND, *ARGUMENTS, "--scheduler", address, "-o", path, stdout=subprocess.PIPE
        )
        wait_for(lambda: all(client.processing().values()))
        workers[0].kill()  # with cases in hand
        assert run.communicate(timeout=240)[0].decode().splitlines() == str(local[0]).splitlines()
    records = sorted(map(json.loads, path.read_text().splitlines()), key=lambda r: r["case"])
    assert records == local[0].records


def test_an_unreachable_scheduler_gets_one_line():
    line = [*COMMAND, *ARGUMENTS, "--scheduler", free_address()]
    done = subprocess.run(line, capture_output=True, text=True, timeout=60)
    (message,) = done.stderr.splitlines()
    assert done.returncode == 2
    assert "cannot be reached" in message
