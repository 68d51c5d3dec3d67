"""Measure the constants of fastntk/series/cutoffs.py on this computer, and print the best of each.

A setting's score is its time for NTK(4, 1) over the best setting's, averaged over the orders at
which it matters.
"""

import functools
import timeit
from typing import NamedTuple

import numpy as np

import fastntk
from fastntk.series import cutoffs


class Trial(NamedTuple):
    settings: list[int]
    orders: np.ndarray  # at which the constant matters


TRIALS = {
    "DIRECT": Trial([512, 1024, 2048, 4096], np.geomspace(500, 2e4, 12)),
    "BLOCKS": Trial([8, 16, 32], np.geomspace(5e3, 1e6, 10)),
    "THREADED_BLOCK": Trial([2048, 4096, 8192, 16384, 32768, 65536], np.geomspace(2e4, 1e6, 8)),
}


def duration(order):
    """Return the least time of a composition. Short ones are noisier, and are repeated more."""
    compose = functools.partial(fastntk.NTK(4, 1).taylor, int(order), "series")
    return min(timeit.repeat(compose, number=1, repeat=3 + int(2e5 / order)))


def scores_of(name, trial):
    """Return the score of each setting of the constant of that name."""
    times = []
    for setting in trial.settings:
        setattr(cutoffs, name, setting)
        times.append([duration(order) for order in trial.orders])
    slowdowns = times / np.min(times, axis=0)
    return dict(zip(trial.settings, slowdowns.mean(axis=1), strict=True))


def main():
    for name, trial in TRIALS.items():
        present = getattr(cutoffs, name)
        scores = scores_of(name, trial)
        best = min(scores, key=scores.get)
        setattr(cutoffs, name, best)  # for the later trials
        listed = ", ".join(f"{setting}: {score:.2f}" for setting, score in scores.items())
        print(f"{name} = {best}  # now {present}; {listed}")


if __name__ == "__main__":
    main()
