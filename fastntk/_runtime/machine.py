"""The share of the computer that this process may use, in a container or a Slurm job too."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_NEGLIGIBLE = 1 << 20  # bytes that are not worth the question
_NO_LIMIT = (OSError, ValueError, KeyError)  # a file or variable that is absent, or says "max"


class _MemoryFiles(NamedTuple):
    limit: str
    usage: str
    reclaimable: tuple[str, str]  # rows of memory.stat for the page cache, which counts as usage


_MEMORY_FILES = (
    _MemoryFiles("memory.max", "memory.current", ("active_file", "inactive_file")),
    # Past this limit a process is not killed, but throttled nearly to a halt.
    _MemoryFiles("memory.high", "memory.current", ("active_file", "inactive_file")),
    _MemoryFiles(
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield the folders of this process's control groups, of either version, and of all above."""
    with contextlib.suppress(*_NO_LIMIT):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, group = _GROUPS / (controllers and controller), Path(name.lstrip("/"))
                yield from (root / folder for folder in (group, *group.parents))


def free_memory() -> int:
    """Return how many more bytes this process can take without being killed."""
    import psutil

    free = [psutil.virtual_memory().available]
    for group in _control_groups("memory"):
        for files in _MEMORY_FILES:
            with contextlib.suppress(*_NO_LIMIT):
                room = int((group / files.limit).read_text())
                with contextlib.suppress(*_NO_LIMIT):
                    room -= int((group / files.usage).read_text())
                    rows = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
                    room += sum(int(rows.get(name, 0)) for name in files.reclaimable)
                free.append(room)
    if megabytes := _slurm("MEM_PER_NODE") or _slurm("MEM_PER_CPU") * _slurm("CPUS_ON_NODE"):
        used = psutil.Process().memory_info()
        mapped = getattr(used, "shared", 0)  # pages of files, as of a memmap, can be given back
        free.append(megabytes * 2**20 - (used.rss - mapped))
    free.extend(_room_under_ulimit(psutil))
    return max(int(min(free)), 0)


def has_room(size: float) -> bool:
    """Say whether so many more bytes can be taken."""
    return size < _NEGLIGIBLE or size <= free_memory()


def _room_under_ulimit(psutil: Any) -> Iterator[int]:
    """Yield what `ulimit -v` and `ulimit -d` leave. They count pages that were never touched."""
    if not hasattr(psutil, "RLIMIT_AS"):  # only Linux and FreeBSD enforce them
        return
    process = psutil.Process()
    for resource, usage in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
        limit, _ = process.rlimit(resource)
        if limit != psutil.RLIM_INFINITY:
            yield limit - getattr(process.memory_info(), usage)


def _slurm(name: str) -> int:
    """Return a limit that Slurm may enforce without a control group, or 0 for none."""
    value = os.environ.get(f"SLURM_{name}", "")
    return int(value) if value.isdecimal() else 0


def cores() -> int:
    """Return how many threads this process can keep busy."""
    counts = [os.cpu_count() or 1, _slurm("CPUS_PER_TASK") or _slurm("CPUS_ON_NODE")]
    if hasattr(os, "sched_getaffinity"):
        counts.append(len(os.sched_getaffinity(0)))
    for group in _control_groups("cpu"):
        for names in _QUOTA_FILES:
            with contextlib.suppress(*_NO_LIMIT):
                quota, period = " ".join((group / name).read_text() for name in names).split()
                counts.append(math.ceil(int(quota) / int(period)))
    return min(count for count in counts if count > 0)


def threads_asked_by(library: str) -> int | None:
    """Return the number in a variable such as OMP_NUM_THREADS, or the first if it lists some."""
    outermost = os.environ.get(f"{library}_NUM_THREADS", "").partition(",")[0].strip()
    return max(int(outermost), 1) if outermost.isdecimal() else None


def thread_count() -> int:
    """Return what NUMBA_NUM_THREADS asks for, or else one for each core, within OMP_NUM_THREADS."""
    available = cores()
    return threads_asked_by("NUMBA") or min(threads_asked_by("OMP") or available, available)
