"""The paper's Table 1 as aligned text, as CSV and as LaTeX."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import mpmath

from fastntk import paper
from fastntk.tables import files

_DECIMALS = 6  # that a table for the eye has of a float


def _number(value: Any, digits: int | None) -> str:
    if digits is None:
        return f"{value:.{_DECIMALS}f}"
    return str(mpmath.nstr(value, digits, strip_zeros=False))


def as_text(rows: list[paper.Row], order: int, digits: int | None) -> str:
    width = max(len(_number(x, digits)) for row in rows for x in (row.value, row.limit)) + 2
    lines = [f"a_n * n^1.5 at n = {order:,}", ""]
    lines.append(f"{'':24}{'computed':>{width}} {'limit':>{width}}{'gap':>11}")
    for row in rows:
        value = _number(row.value, digits)
        limit = _number(row.limit, digits)
        difference = float(row.value - row.limit)
        lines.append(f"{row.name:24}{value:>{width}} {limit:>{width}}{difference:11.1e}")
    return "\n".join([*lines, "", paper.REMARK, ""])


def as_csv(rows: list[paper.Row], order: int, digits: int | None) -> str:
    """Return a line for each kernel. A float's text gives back every bit."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["kernel", "n", "value", "limit"])
    for row in rows:
        numbers = (_number(x, digits) if digits else repr(x) for x in (row.value, row.limit))
        writer.writerow([row.name, order, *numbers])
    return text.getvalue()


def _latex_name(name: str) -> str:
    kernel, setting = name.split(", ")
    kernel = re.sub(r"N_\d", r"$\g<0>$", kernel)
    setting = setting.replace("sqrt 2", r"\sqrt{2}")
    return f"{kernel}, $\\{setting}$"


def as_latex(rows: list[paper.Row], order: int, digits: int | None) -> str:
    """Return a `tabular`, which needs no package."""
    lines = [r"\begin{tabular}{lrr}", r"\hline"]
    lines += [rf"Kernel & $a_n\,n^{{3/2}}$ at $n = {order}$ & Limit \\", r"\hline"]
    for row in rows:
        cells = _latex_name(row.name), _number(row.value, digits), _number(row.limit, digits)
        lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", ""])


def write(path: Path, order: int, digits: int | None) -> None:
    """Write the table to a file, by its suffix. A wrong path is refused before any work."""
    spellings = {".csv": as_csv, ".tex": as_latex}
    spell = spellings[files.suffix("output", path, spellings)]
    with files.atomic("output", path) as file:
        file.write(spell(paper.table(order, digits), order, digits).encode())
