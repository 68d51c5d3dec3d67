"""Output files appear whole or not at all, also on mock-ups of what Windows does differently."""

import contextlib
import errno
import os
import stat
from pathlib import Path

import numpy as np
import pytest

import fastntk
from fastntk import cli
from fastntk.tables import files


def test_an_abandoned_file_is_closed_before_it_is_removed(tmp_path, monkeypatch):
    unlink = Path.unlink

    def unlink_as_on_windows(path, **options):
        assert file.closed
        unlink(path, **options)

    with contextlib.suppress(SystemExit), files.atomic("output", tmp_path / "t.csv") as file:
        monkeypatch.setattr(Path, "unlink", unlink_as_on_windows)
        files.abandon()
        assert not list(tmp_path.iterdir())
        raise SystemExit


def test_a_finished_table_survives_a_failed_rename(tmp_path, monkeypatch, capsys):
    def refuse(*_):
        raise PermissionError(errno.EACCES, "Access is denied")

    expected = fastntk.Laplace().taylor(9)
    monkeypatch.setattr(Path, "replace", refuse)
    assert cli.main(["table", "laplace", "--order", "9", "-o", str(tmp_path / "t.npy")]) == 1
    assert (np.load(capsys.readouterr().err.split("kept as ")[1].strip()) == expected).all()


@pytest.mark.skipif(os.name != "posix", reason="Windows cannot sync a folder")
def test_the_folder_is_synced_after_the_rename(tmp_path, monkeypatch):
    path, seen = tmp_path / "t.npy", []

    def note(descriptor):
        seen.append((stat.S_ISDIR(os.fstat(descriptor).st_mode), path.exists()))

    monkeypatch.setattr(os, "fsync", note)
    assert cli.main(["table", "laplace", "--order", "9", "-o", str(path)]) == 0
    assert seen == [(False, False), (True, True)]


@pytest.mark.skipif(os.name != "posix", reason="Windows has other permissions")
def test_the_successor_of_a_private_file_is_private_from_the_start(tmp_path):
    path = tmp_path / "t.csv"
    path.touch()
    path.chmod(0o640)
    with files.atomic("output", path):
        (partial,) = tmp_path.glob(".*.partial")
        assert stat.S_IMODE(partial.stat().st_mode) == 0o600
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
