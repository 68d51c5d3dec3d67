"""Campaigns"""

import subprocess
import sys


def test_two_jobs(race):
    def campaign(jobs, count="40"):
        command = [sys.executable, "-m", "fastntk", "validate", "--random", count, "--jobs", jobs]
        return subprocess.run(command, capture_output=True, check=True).stdout

    campaign("2", count="8")  # compiles what the cases need
    outputs = []
    two = race.once(lambda: outputs.append(campaign("2")))
    one = race.once(lambda: outputs.append(campaign("1")))
    assert len(set(outputs)) == 1
    race.faster("40 kernels in two local jobs, against one", two, one)
