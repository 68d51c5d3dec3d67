"""Delivering a command's table and its picture, as -o and --plot ask."""

import contextlib
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from fastntk._arguments import limits
from fastntk._runtime import extras
from fastntk.cli import streams
from fastntk.tables import files, formats

# The most rows that are printed beside a picture, since a picture to order 1e12 has to be quick.
_ROWS_TO_A_TERMINAL = limits.DEGREE + 1  # so that any spectrum is printed
_ROWS_TO_A_PIPE = 10**9

# A picture's size, in inches.
_PANEL_WIDTH = 4.5
_MARGIN_WIDTH = 2
_HEIGHT = 4.2
_DOTS_PER_INCH = 130


@contextlib.contextmanager
def picture(path: Path | None, panels: int = 1) -> Iterator[list[Any]]:
    """Yield a list of Axes that are saved on leaving, or an empty one if no picture is wanted.

    A wrong path or a missing matplotlib is refused on entry, so do the long work within the block.
    """
    if path is None:
        yield []
        return
    suffix = files.suffix("--plot", path, (".png", ".pdf", ".svg"))
    new_figure = extras.require("matplotlib.figure", "plot").Figure
    with files.atomic("--plot", path) as file:
        size = (_MARGIN_WIDTH + _PANEL_WIDTH * panels, _HEIGHT)
        figure = new_figure(size, layout="constrained")
        yield list(figure.subplots(1, panels, squeeze=False).flat)
        figure.savefig(file, format=suffix.removeprefix("."), dpi=_DOTS_PER_INCH)


def write_and_draw(table: formats.Table, args: Namespace, draw: Callable[[Any], object]) -> None:
    """Write a table to its file or print it, and call `draw` with Axes if a picture is wanted."""
    with picture(args.plot) as axes:
        if args.output:
            formats.write(table, args.output)
        for ax in axes:
            draw(ax)
    if args.output:
        return
    # Printing comes last, so that `| head` does not cost the picture.
    most_rows = _ROWS_TO_A_TERMINAL if sys.stdout.isatty() else _ROWS_TO_A_PIPE
    if args.plot and table.row_count > most_rows:
        streams.say(f"drew a sample; to get all {table.row_count:,} rows too, add -o")
    else:
        formats.write(table, None)
