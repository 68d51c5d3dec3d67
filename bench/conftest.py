"""Races between fastntk and its peers, timed by pytest-benchmark. None asserts a speed.

Each timing is a row of pytest-benchmark's table for its test, so it has a spread and can be saved
and compared. The ratios of the rows go to the summary, and with --figures to `report.py`.
"""

import copy
import json
import math
import os
import subprocess
import sys
import time
import timeit
from pathlib import Path

import pytest
from settings import BLAS_OVERRIDES

_BUDGET = 1.0  # seconds of repeats for one timing
_FEWEST_ROUNDS = 3
_MOST_ROUNDS = 2000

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
        self._benchmark = benchmark
        self._unused = copy.copy(benchmark)
        self._figures = figures
        self._rows = 0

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
        warm_up = timeit.timeit(work, number=1)
        if warm_up >= _BUDGET:
            return self.once(work, name)
        rounds = min(max(int(_BUDGET / warm_up), _FEWEST_ROUNDS), _MOST_ROUNDS)
        return self.once(work, name, rounds)

    def both(self, ours, peer):
        """Return the best times of two calls, taken in turns so that a busy spell hits both."""
        ours()
        our_time = self.best(ours)
        peer_time = self.best(peer, "peer")
        if peer_time < _BUDGET:
            our_time = min(our_time, self.best(ours))
            peer_time = min(peer_time, self.best(peer, "peer"))
        return our_time, peer_time

    def peak(self, setup, work):
        """Return a new process's resident bytes after `setup`, and their peak during `work`."""

        code = _PEAK.format(setup=f"import fastntk, numpy\n{setup}", work=work)
        done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
        return [int(word) for word in done.stdout.split()[-2:]]

    def record(self, measure, value, unit, detail=""):
        self._figures.append({"measure": measure, "value": value, "unit": unit, "detail": detail})

    def alone(self, measure, work, detail=""):
        """Record the time of a call, or a time, for which no peer does the same job."""
        duration = self.best(work) if callable(work) else work
        value, unit = _in_units(duration)
        self.record(measure, value, f" {unit}", detail)

    def faster(self, measure, ours, peer, detail=""):
        """Record how many times faster or slower the first of two calls, or of two times, is.

        Both must do the same job, on the same input.
        """
        ours, peer = self.both(ours, peer) if callable(ours) else (ours, peer)
        if ours <= peer:
            self.record(measure, peer / ours, "× faster", _against(ours, peer, detail))
        else:
            self.record(measure, ours / peer, "× slower", _against(ours, peer, detail))
        return ours, peer

    def over(self, measure, ours, peer, detail=""):
        """Record the time of the first over that of the second."""
        ours, peer = self.both(ours, peer) if callable(ours) else (ours, peer)
        self.record(measure, ours / peer, "×", _against(ours, peer, detail))

    def point(self, curve, order, duration):
        self._figures.append({"curve": curve, "point": [order, duration]})


def _in_units(duration):
    if duration > 1:
        return duration, "s"
    if duration > 1e-3:
        return duration * 1e3, "ms"
    return duration * 1e6, "µs"


def _against(ours, peer, detail):
    times = "{:.3g} {} against {:.3g} {}".format(*_in_units(ours), *_in_units(peer))
    return f"{times}; {detail}" if detail else times


def pytest_addoption(parser):
    parser.addoption("--figures", type=Path, help="write the figures to this JSON file")


def pytest_configure(config):
    for name in BLAS_OVERRIDES:
        if name in os.environ:
            raise pytest.UsageError(f"unset {name}, which can slow the peers' BLAS")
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
