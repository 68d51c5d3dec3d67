"""Run the benchmarks, and write their tables and picture into docs/performance.md.

python bench/report.py [RUN.json]

Given the output of `pytest bench --figures RUN.json`, it reports that run instead.
"""

import argparse
import importlib.metadata
import json
import os
import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parent.parent
MARK = "<!-- The rest is written by bench/report.py. -->"
SECTIONS = [
    "tables",
    "series",
    "networks",
    "smooth",
    "activations",
    "own",
    "rkhs",
    "spectrum",
    "ordinary",
    "gram",
    "small",
    "training",
    "campaign",
]
PACKAGES = [
    "fastntk",
    "numba",
    "numpy",
    "scipy",
    "python-flint",
    "jax",
    "scikit-learn",
    "scikit-ntk",
]


def row(figure):
    value = f"{float(format(figure['value'], '.3g')):,g}"
    return f"| {figure['measure']} | {value}{figure['unit']} | {figure['detail']} |"


def tables(run):
    processor = Path("/proc/cpuinfo").read_text()
    name = re.search(r"model name\s*: (.*)", processor)[1]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    lines = [
        f"Measured on {os.cpu_count()} cores of an {name} "
        f"({'AVX-512' if 'avx512f' in processor else 'no AVX-512'}), "
        f"{platform.system()}, Python {platform.python_version()}, with {versions}.",
        "",
        "![Time against order](img/time.png)",
    ]
    for title, figures in run.items():
        lines += ["", f"## {title}", "", "| Measure | Result | Detail |", "|---|---|---|"]
        lines += [row(figure) for figure in figures if "measure" in figure]
    return "\n".join(lines) + "\n"


def picture(run):
    curves = {}
    for found in (x for figures in run.values() for x in figures if "curve" in x):
        curves.setdefault(found["curve"], []).append(found["point"])
    figure = Figure((6.5, 4.2), layout="constrained")
    ax = figure.subplots()
    for name, points in curves.items():
        ax.loglog(*zip(*sorted(points), strict=True), "o-", label=name)
    ax.set(xlabel="order", ylabel="seconds", title="All coefficients of NTK(4, 1) up to an order")
    ax.grid(alpha=0.3)
    ax.legend()
    return figure


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", nargs="?", type=Path)
    path = parser.parse_args().run
    with tempfile.TemporaryDirectory() as folder:
        if path is None:
            path = Path(folder, "run.json")
            files = [f"bench/test_{section}.py" for section in SECTIONS]
            command = [sys.executable, "-m", "pytest", *files, f"--figures={path}"]
            subprocess.run(command, cwd=ROOT, check=True)
        run = json.loads(path.read_text("utf-8"))
    page = ROOT / "docs" / "performance.md"
    introduction = page.read_text("utf-8").partition(MARK)[0]
    page.write_text(f"{introduction}{MARK}\n\n{tables(run)}", "utf-8")
    picture(run).savefig(ROOT / "docs" / "img" / "time.png", dpi=110)


if __name__ == "__main__":
    main()
