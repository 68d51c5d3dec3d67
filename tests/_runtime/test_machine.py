"""The limits of a container or a Slurm job, and what Windows does differently, on mock-ups."""

import errno
import io
import os
import sys

import numpy as np
import psutil
import pytest

import fastntk
from fastntk import cli
from fastntk._runtime import machine

MB = 10**6
SECOND_VERSION = {
    "membership": "0::/job/step",
    "job/memory.max": 300 * MB,
    "job/memory.current": 250 * MB,
    "job/memory.stat": f"anon 1\nactive_file {20 * MB}\ninactive_file {30 * MB}",
    "job/cpu.max": "250000 100000",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
}
FIRST_VERSION = {
    "membership": "4:memory:/outside/the/container\n1:cpu,cpuacct:/\n0::/",
    "memory/memory.limit_in_bytes": 300 * MB,
    "memory/memory.usage_in_bytes": 250 * MB,
    "memory/memory.stat": f"total_active_file 0\ntotal_inactive_file {50 * MB}",
    "cpu/cpu.cfs_quota_us": 300000,
    "cpu/cpu.cfs_period_us": 100000,
}


@pytest.fixture(autouse=True)
def _a_large_computer(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(48), raising=False)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_GROUPS", tmp_path)
    for name in [name for name in os.environ if name.startswith(("SLURM", "NUMBA_NUM", "OMP_NUM"))]:
        monkeypatch.delenv(name)


@pytest.mark.parametrize("layout", [SECOND_VERSION, FIRST_VERSION])
def test_control_groups(layout, tmp_path):
    assert machine.thread_count() == 48
    for name, content in layout.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{content}\n")
    assert (machine.free_memory(), machine.thread_count()) == (100 * MB, 3)
    points = np.ones((3000, 1))  # whose Gram matrix fits, but not with a gradient
    for call in (
        lambda: fastntk.NTK(2).taylor(2 * 10**7),
        lambda: fastntk.NTK(2).taylor(10**6, "series"),
        lambda: fastntk.NTK(2).gram(np.ones((4000, 1))),
        lambda: fastntk.Laplace().gram(np.zeros((100, 200_000), np.uint8)),
        lambda: fastntk.sklearn.Laplace()(points, eval_gradient=True),
    ):
        with pytest.raises(MemoryError, match=r"0\.10 GB is free"):
            call()


def test_slurm_without_control_groups(monkeypatch):
    for name, value in {"CPUS_ON_NODE": "8", "CPUS_PER_TASK": "4", "MEM_PER_CPU": "1"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert (machine.free_memory(), machine.thread_count()) == (0, 4)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "6")
    assert machine.thread_count() == 6


def test_a_closed_pipe_as_windows_reports_it(monkeypatch):
    class Pipe(io.StringIO):
        def write(self, _):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr("sys.stdout", Pipe())
    assert cli.main(["table", "laplace", "--order", "1e12"]) == 0


def test_the_soft_limit_of_a_control_group(tmp_path):
    (tmp_path / "membership").write_text("0::/\n")
    for name, content in {"max": "max", "high": 70 * MB, "current": 30 * MB}.items():
        (tmp_path / f"memory.{name}").write_text(f"{content}\n")
    assert machine.free_memory() == 40 * MB


@pytest.mark.skipif(sys.platform != "linux", reason="Slurm runs on Linux")
def test_the_pages_of_a_memmap_are_free_under_slurm(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", str(psutil.Process().memory_info().rss // 2**20 + 100))
    before, out = machine.free_memory(), np.memmap(tmp_path / "m", "u1", "w+", shape=300 * MB)
    out[:] = 1
    assert 100 * MB < before < machine.free_memory() + 20 * MB
