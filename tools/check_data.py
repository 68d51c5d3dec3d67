"""Recompute a seeded sample of the values in each file of tests/data from `fastntk.reference`.

For each file it prints the relative difference that comes nearest to the file's precision, or goes
furthest past it. The exit status is 1 if a value is past its precision, or a file has no checker.
"""

import argparse
import math
import random
import sys
from pathlib import Path
from typing import NamedTuple

import mpmath
from stored_values import CHECKERS, WITHOUT_KERNEL_VALUES

DATA = Path(__file__).resolve().parent.parent / "tests" / "data"
BIG = mpmath.MPContext()
BIG.dps = 80  # more than any file holds


class Difference(NamedTuple):
    name: str
    size: float  # relative to the value's scale
    precision: float

    @property
    def excess(self):
        """Return the size in units of the precision, so that 1 is the limit."""
        return self.size / self.precision


def files_to_check(folder):
    """Return the names of the files that hold kernel values, or are not known to hold none."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    return sorted(
        path.as_posix() for path in paths if not any(map(path.match, WITHOUT_KERNEL_VALUES))
    )


def difference_of(value):
    exact = BIG.mpf(value.recompute())
    distance = abs(BIG.mpf(value.stored) - exact)
    scale = abs(exact) if value.scale is None else value.scale
    if distance == 0:
        size = 0.0
    elif scale == 0 or BIG.isnan(distance):
        size = math.inf
    else:
        size = float(distance / scale)
    return Difference(value.name, size, value.precision)


def check_file(name, options):
    """Print one line on a file, and return whether it passed."""
    if name not in CHECKERS:
        print(f"{name:30} FAILED: it has no checker in tools/stored_values.py")
        return False
    values = list(CHECKERS[name](options.folder / name))
    candidates = [value for value in values if options.slow or not value.is_slow]
    draws = random.Random(f"{options.seed} {name}")
    sample = draws.sample(candidates, min(options.count, len(candidates)))
    worst = max(map(difference_of, sample), key=lambda difference: difference.excess)
    has_passed = worst.excess <= 1
    verdict = "ok" if has_passed else f"FAILED at {worst.name}"
    counts = f"{len(sample)} of {len(values)}"
    figures = f"{worst.size:7.1e}, precision {worst.precision:7.1e}"
    print(f"{name:30} {counts:>12} values: {figures}, {verdict}", flush=True)
    return has_passed


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FILE", help="such as gram.json (default: all)")
    parser.add_argument("--count", type=int, default=8, help="values from each file (default 8)")
    parser.add_argument("--seed", type=int, default=0, help="of the sample (default 0)")
    parser.add_argument("--slow", action="store_true", help="also draw values that take minutes")
    parser.add_argument("--folder", type=Path, default=DATA, help="in place of tests/data")
    options = parser.parse_args(arguments)
    if options.count < 1:
        parser.error("--count must be at least 1")
    names = options.names or files_to_check(options.folder)
    if not names:
        parser.error(f"{options.folder} has no files to check")
    verdicts = [check_file(name, options) for name in names]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
