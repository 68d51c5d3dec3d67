"""The examples in the README and the manual run, and give what the pages say."""

import doctest
import re
import runpy
import shlex
import sys

import pytest
from support import ROOT

from fastntk import cli

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    if ">>> import torch" in text:
        pytest.importorskip("torch")
    assert not doctest.testfile(str(page), module_relative=False, encoding="utf-8").failed
    for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL):
        for line in re.findall(r"fastntk (.*)", block):
            assert cli.main(shlex.split(line)) == 0, line
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.slow
def test_the_comparison_on_data(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["compare_kernels.py", "wine"])
    runpy.run_path(str(ROOT / "docs" / "examples" / "compare_kernels.py"), run_name="__main__")
    scores = re.findall(r"([\d.]+) ±", capsys.readouterr().out)
    assert len(scores) == 3
    assert min(map(float, scores)) > 95


def test_the_phase_diagram(tmp_path):
    script = runpy.run_path(str(ROOT / "docs" / "examples" / "phase_diagram.py"))
    ordered, chaotic = (script["informative_share"]("relu", w, 0.1) for w in (1, 3))
    assert ordered < -6 < -2 < chaotic
    script["main"](tmp_path / "p.png", points=2)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_spectra_of_the_activations(tmp_path):
    script = runpy.run_path(str(ROOT / "docs" / "examples" / "activation_spectra.py"))
    axes = script["main"](tmp_path / "a.png").axes
    assert [ax.get_title().split()[-1] for ax in axes] == ["equal", *["smaller"] * 3]
    assert all(ax.lines[0].get_ydata()[-1] < 1e-100 for ax in axes[1:])


def run_example(name, picture):
    result = runpy.run_path(str(ROOT / "docs" / "examples" / name))["main"](picture)
    assert picture.read_bytes().startswith(b"\x89PNG")
    return result


@pytest.mark.slow
def test_real_training_follows_its_prediction(tmp_path):
    pytest.importorskip("torch")
    assert run_example("train_in_pytorch.py", tmp_path / "p.png") < 0.05


@pytest.mark.slow
def test_ten_distilled_images_beat_the_means_of_the_classes(tmp_path):
    pytest.importorskip("torch")
    before, after = run_example("distil_digits.py", tmp_path / "d.png")
    assert after > max(before + 0.02, 0.9)


@pytest.mark.slow
def test_choosing_labels_by_the_variance_beats_chance(tmp_path):
    by_variance, at_random = run_example("choose_labels.py", tmp_path / "l.png")
    assert by_variance < at_random / 2
