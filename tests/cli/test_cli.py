"""The command: what it prints and writes, and what it refuses."""

import csv
import io
import json
import math
import shlex
import sys
from argparse import ArgumentTypeError

import mpmath
import numpy as np
import pyarrow.parquet as pq
import pytest
from matplotlib.figure import Figure
from support import assert_relative

import fastntk
from fastntk import NNGP, NTK, ExpPower, Laplace, cli
from fastntk.cli import numerals, words
from fastntk.tables import formats


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(formats, "_TEXT_CELLS", 100)
    monkeypatch.setattr(formats, "_BINARY_CELLS", 100)

    def run(line, status=0):
        assert cli.main(shlex.split(line)) == status
        out, err = capsys.readouterr()
        return out if status < 2 else (out, err)

    return run


def rows(text):
    return list(csv.reader(io.StringIO(text)))


@pytest.mark.parametrize(
    "word",
    ["1000000", "1e6", "1E+06", "1_000_000", "10^6", "10**6", "1,000,000", "10⁶", " 0.1x10^7"],
)
def test_orders_as_people_type_them(word):
    assert numerals.whole(word) == 10**6


def test_kernels_as_people_type_them():
    assert words.kernel("NTK: Beta = 1, depth=4.0,") == words.kernel("ntk:depth=4,β=1") == NTK(4, 1)
    assert words.kernel("LAPLACE") == Laplace()


@pytest.mark.parametrize("method", ["auto", "series"])
def test_every_format_holds_the_same_bits(run, method, tmp_path):
    line = f"table ntk:depth=4,beta=1 laplace --start 7 --order 300 --method {method}"
    exact = np.column_stack([k.taylor(300, method)[7:] for k in (NTK(4, 1), Laplace())])
    names, text = ["ntk:depth=4,beta=1", "laplace:sigma=1"], run(line)
    assert rows(text)[0] == ["n", *names]
    assert (np.array(rows(text)[1:], float) == np.column_stack([range(7, 301), exact])).all()
    assert [run(f"{line} -o t.{suffix}") for suffix in ("CSV", "npy", "parquet")] == [""] * 3
    assert (tmp_path / "t.CSV").read_text() == text
    assert (np.load("t.npy") == exact).all()
    table = pq.read_table("t.parquet")
    assert (table.to_pandas().set_index("n").loc[7:300, names].to_numpy() == exact).all()
    about = table.schema.metadata
    assert json.loads(about[b"fastntk.kernels"]) == names
    assert about[b"fastntk.method"].decode() == method
    assert about[b"fastntk.version"].decode() == fastntk.__version__
    assert len(list(tmp_path.iterdir())) == 3


def test_a_far_slice_and_single_coefficients(run):
    run("table nngp:depth=3 --start 999999999999900 --order 1e15 -o t.npy")
    assert (np.load("t.npy") == NNGP(3).coefficient(np.arange(10**15 - 100, 10**15 + 1))).all()
    assert rows(run("coefficient nngp:depth=3 1e15 0"))[1] == [
        str(10**15),
        repr(np.load("t.npy")[-1].item()),
    ]


def test_thousands_marks_that_cannot_be_a_list(run):
    assert [row[0] for row in rows(run("coefficient laplace 1,000,000 12,050,300"))[1:]] == [
        "1000000",
        "12050300",
    ]


def test_a_pipe_gets_the_table_beside_the_picture(run, monkeypatch):
    monkeypatch.setattr(formats, "_TEXT_CELLS", 10**5)
    assert run("table laplace --order 2e5 --plot a.png").count("\n") == 200_002


def test_digits(run):
    assert rows(run("table nngp:depth=1 --order 3 --digits 25"))[1::3] == [
        ["0", "0.3183098861837906715377675"],
        ["3", "0.0"],
    ]
    assert rows(run("coefficient laplace 1e15 --digits 20"))[1][1] == "1.2615662610100798664e-23"


def test_spectrum(run):
    line = "spectrum ntk:depth=3 ntk:depth=1 --dim 784 --degree 1000"
    table, logs = rows(run(line))[1:], NTK(3).eigenvalues(784, 1000, log=True)
    assert [row[1] for row in table[:3]] == ["1", "784", "307719"]
    assert abs(mpmath.mpf(table[1000][2]) / mpmath.mpf("2.0675899733381207e-534") - 1) < 1e-11
    assert table[3][4:] == ["0.0", "0.0"]
    assert_relative(float(table[1][3]), 784 * np.exp(logs[1]) / 4, 1e-13)
    run(f"{line} -o s.npy"), run(f"{line} -o s.parquet")
    assert (np.load("s.npy")[:, 2] == logs).all()
    assert (pq.read_table("s.parquet").to_pandas().to_numpy() == np.load("s.npy")).all()


@pytest.mark.parametrize(("option", "index"), [("", "float64"), ("--learning-rate 0.1", "int64")])
def test_a_training_curve_in_parquet(run, option, index):
    line = f"training-curve laplace --dim 8 --samples inf --times 100 --target 1=1 {option}"
    run(f"{line} -o t.parquet")
    table = pq.read_table("t.parquet").to_pandas()
    assert table.dtypes.iloc[0] == index
    assert (table.to_numpy() == np.array(rows(run(line))[1:], float)).all()
    assert pq.read_schema("t.parquet").metadata[b"fastntk.samples"] == b"inf"


def test_compare_and_paper(run):
    assert "is smaller than" in run("compare ntk:depth=1 laplace")
    answer = json.loads(run("compare ntk:depth=1 laplace --json"))
    assert (answer["a_in_b_at"], answer["b_in_a"]) == (1, "inf")
    answer = json.loads(run("compare laplace laplace:sigma=1e-3 --json"))
    assert answer["a_in_b"].endswith("e+613")
    assert answer["b_in_a_at"] == "limit"
    assert "2.565592   2.539745" in run("paper")
    assert "2.539745   2.539745" in run("paper --order 1e12")


@pytest.fixture
def drawn(run, monkeypatch, tmp_path):
    """Run a line with --plot; return the first Axes and the finite points of its curves."""
    figures, save = [], Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: figures.append(a[0]) or save(*a, **k))

    def drawn(line):
        assert bool(run(f"{line} --plot p.png")) != (line.startswith("table") and "1e12" in line)
        assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
        ax = figures[0].axes[0]
        curves = [np.array(line.get_data(), float) for line in ax.lines if line.get_ls() in "--"]
        return ax, [curve[:, np.isfinite(curve[1])] for curve in curves]

    return drawn


def as_logs(ax, name, values):
    """An axis is logarithmic, or else it holds powers of ten."""
    return np.log(values) if getattr(ax, f"get_{name}scale")() == "log" else values * np.log(10)


@pytest.mark.parametrize(
    ("line", "true_logs"),
    [
        ("paper --order 1e12", lambda n: NTK(1, 1).coefficient(n, log=True) + 1.5 * np.log(n)),
        (
            "table ntk:depth=1 exppower:gamma=2 --order 1e12",
            lambda n: NTK(1).coefficient(n, log=True),
        ),
        ("table exppower:gamma=2 --order 1000", lambda n: ExpPower(2).coefficient(n, log=True)),
        (
            "spectrum laplace ntk:depth=0 --dim 784 --degree 1000",
            lambda k: Laplace().eigenvalues(784, 1000, log=True)[k.astype(int)],
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pictures(drawn, line, true_logs):
    ax, curves = drawn(line)
    assert curves[0].shape[1] > 50
    for parity, (x, y) in enumerate(curves[:2]):
        assert (x % 2 == parity).all()
        logs = np.log(y) if line.startswith("paper") else as_logs(ax, "y", y)
        np.testing.assert_allclose(logs, true_logs(x), rtol=1e-12, atol=1e-12)


def test_a_picture_of_nothing(drawn):
    assert not any(curve.size for curve in drawn("table ntk:depth=0 --order 0")[1])


@pytest.mark.parametrize(
    ("a", "b", "options"),
    [
        (NTK(2), Laplace(), {"dim": 3}),
        (NTK(0), NTK(0, 1), {}),
        (ExpPower(0.0101, 0.01), ExpPower(0.01, 0.02), {}),
        (Laplace(), ExpPower(0.5), {"domain": "euclidean"}),
    ],
    ids=str,
)
def test_pictures_of_ratios_reach_their_constants(drawn, a, b, options):
    ax, curves = drawn(f"compare {a} {b} " + " ".join(f"--{k} {v}" for k, v in options.items()))
    highest = as_logs(ax, "y", np.concatenate([y for _, y in curves])).max()
    assert highest == pytest.approx(fastntk.compare(a, b, **options).log_a_in_b, abs=1e-9)


def test_logarithms(run):
    line = "table exppower:gamma=2 ntk:depth=1 --order 1001 --log"
    heading, *table = rows(run(line))
    assert heading == ["n", "log exppower:gamma=2,sigma=1", "log ntk:depth=1,beta=0"]
    assert_relative(float(table[1000][1]), 1000 * math.log(2) - 2 - math.lgamma(1001), 1e-15)
    assert table[1001][2] == "-inf"
    run(f"{line} -o t.parquet")
    assert (pq.read_table("t.parquet").to_pandas().to_numpy() == np.array(table, float)).all()
    assert pq.read_schema("t.parquet").metadata[b"fastntk.log"] == b"true"
    exact = rows(run("coefficient exppower:gamma=2,sigma=1e30 0 --log --digits 17"))[1][1]
    assert_relative(float(exact), -2e-30, 1e-15)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("", "command"),
        ("table laplace", "--order"),
        *[
            (f"table laplace --order={n}", "order")
            for n in ("-1", "1.5", "nan", "1e16", "9^9^9", "10^99999999")
        ],
        ("table laplace --order 1,000", "thousands"),
        ("table laplace --order 2e6 --method series", "order"),
        ("table laplace --order 5 --start 6", "start"),
        ("table laplace --order 1e7 --digits 20", "order"),
        ("table laplace --order 5 --digits 20 -o t.npy", "--digits"),
        ("table laplace --order 1e15 -o t.npy", "disk"),
        ("table laplace --order 1e6 --method series -o t.txt", "suffix"),
        ("table laplace --order 1e6 --method series -o nowhere/t.npy", "folder"),
        ("table laplace --order 5 -o t.npy --plot p.bmp", "--plot"),
        ("table laplace laplace --order 5 -o t.parquet", "once"),
        ("table laplace --order -1e3", "order must"),
        ("table laplace --order 5 -o ~no-such-user/t.csv", "output"),
        ("table laplace --order 5 -o t.csv/", "folder"),
        ("table rbf --order 5", "rbf"),
        ("table ntk --order 5", "needs depth"),
        ("table ntk:depth=true --order 5", "depth"),
        ("table ntk:depth=2,width=3 --order 5", "width"),
        ("table ntk:depth=2,depth=3 --order 5", "twice"),
        ("table ntk:depth=2,beta=0,5 --order 5", "comma"),
        ("table laplace:sigma=0 --order 5", "sigma"),
        ("coefficient laplace 1e16", "order"),
        *[
            (f"coefficient laplace {orders}", "ambiguous")
            for orders in ("100,200,300", "'100 200 300'", "1,2", "10, 20", "1e3,1e6")
        ],
        ("table ntk:depth=1e5 --order 1e7 --method series", "depth times order"),
        ("validate ntk:depth=10001 --order 1e7 --method series", "1e11"),
        ("spectrum laplace --dim 1 --degree 5", "ambient"),
        ("spectrum laplace --dim 2.5 --degree 5", "ambient"),
        ("compare laplace ntk:depth=1 --domain euclidean --plot p.png", "euclidean"),
        ("paper --order 0", "order"),
        ("validate", "KERNEL"),
        ("validate laplace --jobs 2", "--random"),
        ("validate laplace --random 2", "--random"),
        ("validate --random 0", "--random"),
        ("validate --random 2 --jobs 2 --scheduler tcp://127.0.0.1:1", "--jobs"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(run, line, named, tmp_path):
    out, err = run(line, status=2)
    (message,) = [line for line in err.splitlines() if "compiling" not in line]
    assert named in message
    assert not out
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("module", "line", "extra"),
    [
        ("pyarrow", "table laplace --order 5 -o t.parquet", "parquet"),
        ("matplotlib.figure", "paper --plot p.png", "plot"),
        ("distributed", "validate --random 1 --scheduler tcp://127.0.0.1:1", "dask"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(run, module, line, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert run(line, status=2)[1].endswith(f'pip install ".[{extra}]"\n')


@pytest.mark.slow
def test_validate_can_fail(run, monkeypatch):
    assert "ok; checked 100,025 coefficients" in run(
        "validate ntk:depth=4,beta=1 --order 1e9 --dim 4"
    )
    taylor = NTK.taylor

    def spoiled(*arguments):
        table = taylor(*arguments)
        table[37] *= 1 + 1e-11
        return table

    monkeypatch.setattr(NTK, "taylor", spoiled)
    report = fastntk.validate(NTK(2), 100)
    assert (report.ok, report.where, report.error) == (
        False,
        37,
        pytest.approx(1e-11, rel=1e-3, abs=0),
    )
    assert "FAILED" in run("validate ntk:depth=2 laplace --order 100", status=1)


def test_a_parameter_that_the_family_lacks_is_refused_with_those_that_it_has(run):
    _, error = run("table laplace:colour=2 --order 3", status=2)
    assert "laplace has no parameter 'colour', only sigma, normalized" in error


def test_a_real_option_must_be_a_number():
    with pytest.raises(ArgumentTypeError, match=r"must be a number, such as 0\.001"):
        numerals.real("small")
