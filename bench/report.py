"""Run the benchmarks, and write their tables and picture into docs/performance.md.

python bench/report.py [RUN.json]

Given the output of `pytest bench --benchmark-json RUN.json`, it reports that run instead.
"""

import argparse
import ast
import importlib.metadata
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parent.parent
MARK = "<!-- The rest is written by bench/report.py. -->"
SECTIONS = ["series", "tables", "rkhs", "spectrum", "gram", "campaign"]
PACKAGES = ["fastntk", "numba", "numpy", "mpmath", "scipy", "python-flint", "scikit-ntk"]


def number(value):
    return f"{float(f'{value:.3g}'):,g}"


def row(figure):
    value, unit, least, most = (figure[key] for key in ("value", "unit", "least", "most"))
    target, missed = "", False
    if least is not None:
        target, missed = f"≥ {number(least)}", value < least
    if most is not None:
        target, missed = f"≤ {number(most)}", value > most
    verdict = ", **missed**" if missed else ""
    return (
        f"| {figure['measure']} | {number(value)}{unit} | {target}{verdict} | {figure['detail']} |"
    )


def tables(run):
    machine = run["machine_info"]
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES)
    lines = [
        f"Measured on {machine['cpu']['count']} cores of an {machine['cpu']['brand_raw']} "
        f"({'AVX-512' if 'avx512f' in machine['cpu']['flags'] else 'no AVX-512'}), "
        f"{machine['system']}, Python {machine['python_version']}, with {versions}.",
        "",
        "![Time against order](img/time.png)",
    ]
    for section in SECTIONS:
        path = ROOT / "bench" / f"test_{section}.py"
        found = [b["extra_info"] for b in run["benchmarks"] if path.name in b["fullname"]]
        lines += ["", f"## {ast.get_docstring(ast.parse(path.read_text('utf-8')))}", ""]
        lines += ["| Measure | Result | Target | Detail |", "|---|---|---|---|"]
        lines += [row(figure) for info in found for figure in info["figures"]]
    return "\n".join(lines) + "\n"


def picture(run):
    curves = {}
    for benchmark in run["benchmarks"]:
        for name, *point in benchmark["extra_info"].get("points", []):
            curves.setdefault(name, []).append(point)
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
            command = [sys.executable, "-m", "pytest", "bench", "--benchmark-json", path]
            subprocess.run(command, cwd=ROOT, check=True)
        run = json.loads(path.read_text("utf-8"))
    page = ROOT / "docs" / "performance.md"
    introduction = page.read_text("utf-8").partition(MARK)[0]
    page.write_text(f"{introduction}{MARK}\n\n{tables(run)}", "utf-8")
    picture(run).savefig(ROOT / "docs" / "img" / "time.png", dpi=110)


if __name__ == "__main__":
    main()
