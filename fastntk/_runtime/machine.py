"""The share of the computer that this process may use, in a container or a Slurm job too.

Memory and cores can each be limited in several ways, and the tightest limit counts. A container
sets its limits through Linux's *control groups*, whose two versions name their files differently
(see Documentation/admin-guide/cgroup-v2.rst and cgroup-v1/ in the kernel's source). Slurm may set
its own without them, and says so in environment variables.
"""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_MEMBERSHIP = Path("/proc/self/cgroup")  # lists this process's groups, as number:controllers:path
_GROUPS = Path("/sys/fs/cgroup")  # has a folder for each group
_MEBIBYTE = 1 << 20  # Slurm's unit
_NEGLIGIBLE = 1 << 20  # bytes that are not worth reading those files for
_NO_LIMIT = (OSError, ValueError)  # from a file that is absent, or that says "max"


class _MemoryFiles(NamedTuple):
    """The files in which a control group states one limit of memory."""

    limit: str
    usage: str
    page_cache: tuple[str, str]  # rows of memory.stat; it counts as usage, but can be given back


_MEMORY_FILES = (
    # Version 2.
    _MemoryFiles("memory.max", "memory.current", ("active_file", "inactive_file")),
    # Past this limit a process is not killed, but throttled nearly to a halt.
    _MemoryFiles("memory.high", "memory.current", ("active_file", "inactive_file")),
    # Version 1.
    _MemoryFiles(
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)
# A group may use a quota of processor time in each period. Version 2 has both numbers in one file.
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control groups, and of all the groups above them."""
    with contextlib.suppress(*_NO_LIMIT):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers:  # version 2 has one tree for all controllers
                root = _GROUPS
            elif controller in controllers.split(","):
                root = _GROUPS / controller
            else:
                continue
            group = Path(path.lstrip("/"))
            for folder in (group, *group.parents):
                yield root / folder


def _slurm_limit(name: str) -> int:
    """Return the number in one of Slurm's variables, or 0 if there is none."""
    text = os.environ.get(f"SLURM_{name}", "")
    return int(text) if text.isdecimal() else 0


# Memory. The *room* under a limit is how many more bytes it allows.


def free_memory() -> int:
    """Return how many more bytes this process can take without being killed."""
    import psutil

    rooms = [
        psutil.virtual_memory().available,
        *_room_in_control_groups(),
        *_room_under_slurm(),
        *_room_under_ulimit(),
    ]
    return max(int(min(rooms)), 0)


def has_room(size: float) -> bool:
    """Say whether so many more bytes can be taken."""
    return size < _NEGLIGIBLE or size <= free_memory()


def _room_in_control_groups() -> Iterator[int]:
    for group in _control_groups("memory"):
        for files in _MEMORY_FILES:
            try:
                room = int((group / files.limit).read_text())
            except _NO_LIMIT:
                continue
            with contextlib.suppress(*_NO_LIMIT):  # the limit holds even if the usage is hidden
                room -= int((group / files.usage).read_text())
                lines = (group / "memory.stat").read_text().splitlines()
                statistics = dict(line.split() for line in lines)
                room += sum(int(statistics.get(row, 0)) for row in files.page_cache)
            yield room


def _room_under_slurm() -> Iterator[int]:
    import psutil

    mebibytes = _slurm_limit("MEM_PER_NODE")
    if not mebibytes:
        mebibytes = _slurm_limit("MEM_PER_CPU") * _slurm_limit("CPUS_ON_NODE")
    if mebibytes:
        usage = psutil.Process().memory_info()
        mapped = getattr(usage, "shared", 0)  # pages of files, as of a memmap, can be given back
        yield mebibytes * _MEBIBYTE - (usage.rss - mapped)


def _room_under_ulimit() -> Iterator[int]:
    """Yield what `ulimit -v` and `ulimit -d` leave. They count pages that were never touched."""
    import psutil

    if not hasattr(psutil, "RLIMIT_AS"):  # only Linux and FreeBSD enforce them
        return
    process = psutil.Process()
    for resource, usage in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
        soft_limit, _ = process.rlimit(resource)
        if soft_limit != psutil.RLIM_INFINITY:
            yield soft_limit - getattr(process.memory_info(), usage)


# Cores and threads.


def cores() -> int:
    """Return how many threads this process can keep busy."""
    counts = [
        os.cpu_count() or 1,
        _slurm_limit("CPUS_PER_TASK") or _slurm_limit("CPUS_ON_NODE"),
        *_cores_in_control_groups(),
    ]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    return min(count for count in counts if count > 0)  # "no limit" comes out as 0 or less


def _cores_in_control_groups() -> Iterator[int]:
    for group in _control_groups("cpu"):
        for names in _QUOTA_FILES:
            with contextlib.suppress(*_NO_LIMIT):
                text = " ".join((group / name).read_text() for name in names)
                quota, period = map(int, text.split())
                yield math.ceil(quota / period)


def threads_asked_by(library: str) -> int | None:
    """Return the number in a variable such as OMP_NUM_THREADS, or the first if it lists some."""
    text = os.environ.get(f"{library}_NUM_THREADS", "")
    first = text.partition(",")[0].strip()
    return max(int(first), 1) if first.isdecimal() else None


def thread_count() -> int:
    """Return what NUMBA_NUM_THREADS asks for, or else one for each core, within OMP_NUM_THREADS."""
    for_numba = threads_asked_by("NUMBA")
    if for_numba is not None:
        return for_numba
    for_openmp = threads_asked_by("OMP")
    return cores() if for_openmp is None else min(for_openmp, cores())
