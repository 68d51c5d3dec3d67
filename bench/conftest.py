"""Races between fastntk and its peers, timed by pytest-benchmark. None asserts a speed.

Each timing is a row of pytest-benchmark's table for its test, so it has a spread and can be saved
and compared. The ratios of the rows go to the summary, and with --figures to `report.py`.
"""

import copy
import json
import math
import subprocess
import sys
import time
import timeit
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


class Race:
    """Times and measures, and hands the figures to the report."""

    def __init__(self, benchmark, figures):
        """A fixture times one call, so each row after the first gets a copy of the unused one."""
        benchmark.group = benchmark.name
        self._benchmark, self._unused = benchmark, copy.copy(benchmark)
        self._figures, self._rows = figures, 0

    def once(self, work, name="fastntk", rounds=1):
        """Time work that cannot be repeated, or is too long to; or return the least of `rounds`."""
        timer = copy.copy(self._unused) if self._rows else self._benchmark
        self._rows += 1
        timer.name += f" {self._rows}: {name}"
        timer.fullname += f" {self._rows}: {name}"
        timer.pedantic(work, rounds=rounds)
        return math.nan if timer.disabled else timer.stats["min"]

    def best(self, work, name="fastntk"):
        """Return the least time of about a second's worth of calls, after one to warm up."""
        time.sleep(0.2)  # BLAS threads spin for a while after a call, and would be in the way
        first = timeit.timeit(work, number=1)
        return self.once(
            work, name, min(max(int(_BUDGET / first), 3), 2000) if first < _BUDGET else 1
        )

    def both(self, ours, peer):
        """Return the best times of two calls, taken in turns so that a busy spell hits both."""
        ours()
        times = [self.best(ours), self.best(peer, "peer")]
        if times[1] < _BUDGET:
            times = [min(times[0], self.best(ours)), min(times[1], self.best(peer, "peer"))]
        return times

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
    unused = "ignore:Benchmark fixture was not used"  # as by a test that only measures memory
    config.addinivalue_line("filterwarnings", unused)
    config.figures = {}


def pytest_terminal_summary(terminalreporter, config):
    for figure in (x for section in config.figures.values() for x in section if "measure" in x):
        terminalreporter.line("{measure}: {value:,.2f}{unit}  {detail}".format(**figure))
    if path := config.getoption("--figures"):
        path.write_text(json.dumps(config.figures), "utf-8")


@pytest.fixture
def race(request, benchmark):
    return Race(benchmark, request.config.figures.setdefault(request.module.__doc__, []))
