"""Tables on a terminal and on the disk, apart from any kernel."""

import sys

import numpy as np
import pytest

from fastntk._runtime import disk
from fastntk.tables import formats

VALUES = np.array([0.5, 0.25, 0.125, 2.0])
TABLE = formats.Table(
    headings=["n", "a", "b"],
    row_count=4,
    columns=lambda rows: [np.arange(8, 12)[rows], VALUES[rows], VALUES[rows]],
    metadata={},
    index_width=2,
)


def test_a_terminal_gets_columns_that_widen_as_they_must(monkeypatch, capsys):
    monkeypatch.setattr(formats, "_TEXT_CELLS", 6)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    formats.write(TABLE, None)
    assert capsys.readouterr().out.splitlines() == [
        " n  a     b",
        " 8  0.5   0.5",
        " 9  0.25  0.25",
        "10  0.125  0.125",
        "11  2.0    2.0",
    ]


def test_a_long_file_goes_to_the_disk_in_parts(monkeypatch, tmp_path):
    sizes = []
    monkeypatch.setattr(formats, "_TEXT_CELLS", 6)
    monkeypatch.setattr(formats, "_UNSYNCED_BYTES", 25)
    monkeypatch.setattr(disk, "sync", lambda file: sizes.append(file.tell()))
    formats.write(TABLE, tmp_path / "t.csv")
    first_chunk = "n,a,b\n8,0.5,0.5\n9,0.25,0.25\n"
    assert sizes[0] == len(first_chunk)
    assert sizes[-1] == (tmp_path / "t.csv").stat().st_size


def test_a_folder_is_not_replaced_by_a_table(tmp_path):
    (tmp_path / "t.csv").mkdir()
    with pytest.raises(ValueError, match="is not a file that can be written"):
        formats.write(TABLE, tmp_path / "t.csv")
