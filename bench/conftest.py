"""Timing and measuring for the benchmarks. Each records figures; none asserts a speed."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

_BUDGET = 1.0  # seconds of repeats for one timing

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
    """Times and measures, and hands the figures to the report."""

    def __init__(self, figures):
        self._figures = figures

    def best(self, work):
        """Return the least time of about a second's worth of calls."""
        time.sleep(0.2)  # BLAS threads spin for a while after a call, and would be in the way
        first = clock(work)
        repeats = max(min(int(_BUDGET / first), 2000), 3) if first < _BUDGET else 0
        return min([first, *(clock(work) for _ in range(repeats))])

    def both(self, ours, peer):
        """Return the best times of two calls, taken in turns so that a busy spell hits both."""
        ours()
        times = [self.best(ours), self.best(peer)]
        if times[1] < _BUDGET:
            times = [min(times[0], self.best(ours)), min(times[1], self.best(peer))]
        return times

    def once(self, work):
        """Time work that cannot be repeated, or is too long to."""
        return clock(work)

    def peak(self, setup, work):
        """Return a new process's resident bytes after `setup`, and their peak during `work`."""

        code = _PEAK.format(setup=f"import fastntk, numpy\n{setup}", work=work)
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
        return [int(word) for word in done.stdout.split()[-2:]]

    def record(self, measure, value, unit, detail=""):
        self._figures.append({"measure": measure, "value": value, "unit": unit, "detail": detail})

    def faster(self, measure, ours, peer, detail=""):
        """Record how many times faster the first of two calls, or of two times, is."""
        ours, peer = self.both(ours, peer) if callable(ours) else (ours, peer)
        self.record(measure, peer / ours, "× faster", _against(ours, peer, detail))
        return ours, peer

    def over(self, measure, ours, peer, detail=""):
        """Record the time of the first over that of the second."""
        ours, peer = self.both(ours, peer) if callable(ours) else (ours, peer)
        self.record(measure, ours / peer, "×", _against(ours, peer, detail))

    def point(self, curve, order, duration):
        self._figures.append({"curve": curve, "point": [order, duration]})


def _against(ours, peer, detail):
    return f"{seconds(ours)} against {seconds(peer)}{detail and '; '}{detail}"


def seconds(duration):
    scale, unit = (1, "s") if duration > 1 else (1e3, "ms") if duration > 1e-3 else (1e6, "µs")
    return f"{duration * scale:.3g} {unit}"


def pytest_addoption(parser):
    parser.addoption("--figures", type=Path, help="write the figures to this JSON file")


def pytest_configure(config):
    config.figures = {}


def pytest_terminal_summary(terminalreporter, config):
    for figure in (x for section in config.figures.values() for x in section if "measure" in x):
        terminalreporter.line("{measure}: {value:,.2f}{unit}  {detail}".format(**figure))
    if path := config.getoption("--figures"):
        path.write_text(json.dumps(config.figures), "utf-8")


@pytest.fixture
def race(request):
    return Race(request.config.figures.setdefault(request.module.__doc__, []))
