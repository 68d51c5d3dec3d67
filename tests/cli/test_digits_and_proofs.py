"""The commands that go past float64: proofs, asymptotic series, and the paper's table."""

import csv
import io
import json
import shlex
from fractions import Fraction
from pathlib import Path

import mpmath
import pytest
from support import load

from fastntk import NTK, Laplace, cli

N4 = "ntk:depth=4,beta=1"
KNOWN = {
    n: Fraction(value)
    for n, value in zip(load("digits")[0]["n"], load("digits")[0]["value"], strict=True)
}


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        assert cli.main(shlex.split(line)) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


def rows(text):
    return list(csv.reader(io.StringIO(text)))


def test_several_kernels(run):
    heading, *lines = rows(run(f"coefficient {N4} laplace 3 1e9"))
    assert heading == ["n", N4, "laplace:sigma=1"]
    assert lines == [
        [str(n), repr(NTK(4, 1).coefficient(n)), repr(Laplace().coefficient(n))] for n in (3, 10**9)
    ]


@pytest.mark.parametrize(("option", "digits"), [("", 30), ("--digits 3", 3), ("--digits 55", 55)])
def test_proven_coefficients(run, option, digits):
    heading, *lines = rows(run(f"coefficient {N4} 1e9 0 --prove {option}"))
    assert heading == ["n", "low", "high"]
    assert [line[0] for line in lines] == ["1000000000", "0"]
    for n, low, high in (map(Fraction, line) for line in lines):
        assert low <= KNOWN[n] <= high <= low * (1 + Fraction(1, 10**digits))


def test_a_decimal_parameter_is_proven_as_typed(run):
    _, (_, *bounds) = rows(run("coefficient ntk:depth=2,beta=0.1 ntk:depth=1 0 --prove"))
    assert Fraction(bounds[0]) <= Fraction(load("digits")[1]["value"][0]) <= Fraction(bounds[1])
    assert bounds[2].startswith("0.3183098861837906715377675267")  # 1/π


def test_a_proven_comparison(run):
    text = run(f"compare {N4} laplace --prove --digits 12 --plot ratio.png")
    assert "is equal to that of laplace" in text
    assert "a_in_b in [16.582486607419, 16.58248660742" in text
    assert Path("ratio.png").stat().st_size
    record = json.loads(run("compare ntk:depth=1 laplace --prove --json"))
    assert (record["relation"], record["b_in_a"], record["b_in_a_at"]) == (
        "smaller",
        ["inf"] * 2,
        None,
    )
    low, high = map(Fraction, json.loads(run(f"compare {N4} laplace --prove --json"))["b_in_a"])
    with mpmath.workdps(50):
        assert low <= Fraction(str(mpmath.pi / 20)) <= high


def test_asymptotics(run):
    assert "2.5397454" in run(f"asymptotics {N4} --terms 3 --digits 8")
    assert "2.569601965414119412958841·n^-2.5" in run(f"asymptotics {N4} --digits 25")
    assert run("asymptotics laplace --latex").startswith("% laplace:sigma=1\n$")
    run(f"asymptotics {N4} laplace --terms 8 --digits 25 -o terms.csv")
    heading, *lines = rows(Path("terms.csv").read_text())
    assert heading[:3] == ["term", f"exponent {N4}", f"even {N4}"]
    known = load("expansions")[1]
    assert [-float(line[1]) for line in lines] == known["powers"]
    assert [line[2] for line in lines] == known["even"]
    assert [line[3] for line in lines] == known["odd"]


def test_the_paper_s_table(run):
    run("paper -o table.csv")
    name, n, value, _ = rows(Path("table.csv").read_text())[6]
    assert (name, n) == ("N_4, beta = 1", "100")
    assert abs(Fraction(value) / KNOWN[100] / 1000 - 1) < 1e-13
    run("paper --digits 40 -o table.csv")
    lines = rows(Path("table.csv").read_text())
    assert abs(Fraction(lines[6][2]) / KNOWN[100] / 1000 - 1) < 1e-39
    with mpmath.workdps(60):  # the limit that the paper predicts, for which σ = √2 must be exact
        assert abs(mpmath.mpf(lines[2][3]) * 2 * mpmath.sqrt(mpmath.pi) - 1) < 1e-39
    latex = run("paper --latex")
    assert r"$N_4$, $\beta = 1$ & 2.565592 & 2.539745 \\" in latex
    assert r"Laplace, $\sigma = \sqrt{2}$ & " in latex
    assert run("paper -o table.tex") == ""
    assert Path("table.tex").read_text() == latex
    assert "0.0 " in run("paper --order 101 --digits 5")  # N_1 without β has no such odd term


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("coefficient laplace ntk:depth=2", "an order N must follow"),
        ("coefficient laplace 3 --prove --log", "--prove takes no --log"),
        ("coefficient laplace matern:nu=1.5 3 --prove", "one of the paper's kernels"),
        ("compare laplace ntk:depth=2 --digits 20", "--digits needs --prove"),
        ("compare laplace ntk:depth=2 --prove --dim 3", "takes no --dim"),
        ("asymptotics laplace -o terms.npy", "suffix .csv"),
        ("asymptotics laplace --latex -o terms.csv", "takes no -o"),
        ("paper -o table.npy", ".csv or .tex"),
        ("paper --latex -o table.csv", "suffix .tex"),
        ("asymptotics laplace -o terms.tex", "suffix .csv, as"),
        ("table laplace --order 9 --scaled", "needs --plot"),
        ("table laplace --order 0 --scaled --plot p.png", "order must be at least 1"),
        ("table exppower:gamma=2 --order 9 --scaled --plot p.png -o t.npy", "exppower"),
    ],
)
def test_refusals_leave_no_file(run, line, complaint):
    assert complaint in run(line, status=2)
    assert not list(Path().iterdir())
