"""Campaigns"""

import subprocess
import sys


def test_two_jobs(race):
    def campaign(jobs, count="80"):
        command = [sys.executable, "-m", "fastntk", "validate", "--random", count, "--jobs", jobs]
        return subprocess.run(command, capture_output=True, check=True).stdout

    campaign("2", count="16")  # compiles what the cases need
    outputs = []
    race.benchmark.pedantic(lambda: outputs.append(campaign("2")))
    two = race.benchmark.stats.stats.min
    one = race.once(lambda: outputs.append(campaign("1")))
    assert len(set(outputs)) == 1
    race.compare("80 kernels in two local jobs, against one", two, one, faster=1.7)
