"""Campaigns"""

import subprocess
import sys


def test_two_jobs(race):
    def campaign(jobs):
        command = [sys.executable, "-m", "fastntk", "validate", "--random", "80", "--jobs", jobs]
        return subprocess.run(command, capture_output=True, check=True).stdout

    outputs = [campaign("2")]  # which also compiles whatever these cases need
    race.benchmark.pedantic(lambda: outputs.append(campaign("2")))
    two = race.benchmark.stats.stats.min
    one = race.once(lambda: outputs.append(campaign("1")))
    assert len(set(outputs)) == 1
    race.compare("80 kernels in two local jobs, against one", two, one, faster=1.7)
