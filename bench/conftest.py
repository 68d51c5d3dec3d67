"""Timing and measuring for the benchmarks. Each records figures; none asserts a speed."""

import subprocess
import sys
import time

import pytest

_BUDGET = 3.0  # seconds of repeats for one timing

_PEAK = """
import re
{setup}
def status(name):
    return int(re.search(name + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024
open("/proc/self/clear_refs", "w").write("5")
idle = status("VmRSS")
{work}
print(idle, status("VmHWM"))
"""


def clock(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Race:
    """Times fastntk through pytest-benchmark, and a peer likewise: the best of a few runs."""

    def __init__(self, benchmark):
        self.benchmark = benchmark

    def _rounds(self, work):
        time.sleep(0.3)  # BLAS threads spin for a while after a call, and would be in the way
        first = clock(work)
        return first, min(int(_BUDGET / first), 2000)

    def ours(self, work):
        work()
        self.benchmark.pedantic(work, rounds=max(self._rounds(work)[1], 3))
        return self.benchmark.stats.stats.min

    def peer(self, work):
        first, rounds = self._rounds(work)
        return min([first, *(clock(work) for _ in range(rounds))])

    def once(self, work):
        """Time work that cannot be repeated, or is too long to."""
        return clock(work)

    def peak(self, setup, work):
        """Return a new process's resident bytes after `setup`, and their peak during `work`."""

        def run():
            code = _PEAK.format(setup=f"import fastntk, numpy\n{setup}", work=work)
            done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
            return [int(word) for word in done.stdout.split()[-2:]]

        return self.benchmark.pedantic(run)

    def record(self, measure, value, unit, *, least=None, most=None, detail=""):
        figure = {"measure": measure, "value": value, "unit": unit, "least": least, "most": most}
        self.benchmark.extra_info.setdefault("figures", []).append(figure | {"detail": detail})

    def compare(self, measure, ours, peer, *, faster=None, most=None, detail=""):
        """Record how many times faster `ours` is, or with `most`, its time over the peer's."""
        times = f"{seconds(ours)} against {seconds(peer)}{detail and '; '}{detail}"
        if most is None:
            self.record(measure, peer / ours, "× faster", least=faster, detail=times)
        else:
            self.record(measure, ours / peer, "×", most=most, detail=times)

    def point(self, curve, order, duration):
        self.benchmark.extra_info.setdefault("points", []).append([curve, order, duration])


def seconds(duration):
    scale, unit = (1, "s") if duration > 1 else (1e3, "ms") if duration > 1e-3 else (1e6, "µs")
    return f"{duration * scale:.3g} {unit}"


@pytest.fixture
def race(benchmark):
    return Race(benchmark)
