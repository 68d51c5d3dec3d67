"""Measure the constants of fastntk/series/cutoffs.py on this computer, and print the best of each.

A setting's score is its time for NTK(4, 1) over the best setting's, averaged over the orders at
which it matters.
"""

import functools
import timeit

import numpy as np

import fastntk
from fastntk.series import cutoffs

TRIALS = {
    "DIRECT": ([512, 1024, 2048, 4096], np.geomspace(500, 2e4, 12)),
    "BLOCKS": ([8, 16, 32], np.geomspace(5e3, 1e6, 10)),
    "THREADED_BLOCK": ([2048, 4096, 8192, 16384, 32768, 65536], np.geomspace(2e4, 1e6, 8)),
}


def duration(order):
    work = functools.partial(fastntk.NTK(4, 1).taylor, int(order), "series")
    return min(timeit.repeat(work, number=1, repeat=3 + int(2e5 / order)))


def main():
    for name, (settings, orders) in TRIALS.items():
        present, times = getattr(cutoffs, name), []
        for setting in settings:
            setattr(cutoffs, name, setting)
            times.append([duration(order) for order in orders])
        scores = (times / np.min(times, axis=0)).mean(axis=1)
        setattr(cutoffs, name, best := settings[scores.argmin()])
        listed = ", ".join(f"{s}: {score:.2f}" for s, score in zip(settings, scores, strict=True))
        print(f"{name} = {best}  # now {present}; {listed}")


if __name__ == "__main__":
    main()
