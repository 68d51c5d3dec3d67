"""Names that the examples in docstrings use."""

import importlib.util

import mpmath
import numpy
import pytest

import fastntk

collect_ignore = ["tests/geometric.py", "tests/intersection.py"]  # an import registers a family
if not importlib.util.find_spec("torch"):
    # These tests have no folder, which would be imported in place of PyTorch.
    collect_ignore_glob = ["fastntk/torch", "tests/test_torch_*.py"]


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace, monkeypatch, request):
    if isinstance(request.node, pytest.DoctestItem):  # an example may write files
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
    monkeypatch.setenv("MPLBACKEND", "Agg")
    doctest_namespace.update(fastntk=fastntk, mpmath=mpmath, numpy=numpy)
