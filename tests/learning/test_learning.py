"""Learning curves against their equations solved in mpmath, and against real regressions."""

import io
import math
import re

import mpmath
import numpy as np
import pandas as pd
import pytest
import study_learning_curves as study
from support import assert_relative

import fastntk
from fastntk import NNGP, NTK, ExpPower, Laplace, Matern, Polynomial, cli, learning_curve

KERNEL, TASK = NTK(3, 0.1), {"target": {1: 1, 2: 0.5}, "ridge": 1e-3, "noise": 0.01}
LINE = ["learning-curve", "ntk:depth=3,beta=0.1", "--dim", "8", "--samples", "1e6"]


def assert_solves(curve, total, eigenvalue, target, ridge=0, noise=0):
    """`total(f)` is Σ m_ℓ f(λ_ℓ) in mpmath. One Newton step from κ shows how far off it is."""
    n, kappa = curve.samples, mpmath.exp(curve.log_kappa)
    slack = n - total(lambda x: (x / (x + kappa)) ** 2)
    assert abs(total(lambda x: x / (x + kappa)) + ridge / kappa - n) < 1e-9 * slack
    bias = sum(v * (kappa / (eigenvalue(k) + kappa)) ** 2 for k, v in target.items())
    error = n / slack * (bias + noise) - noise
    assert_relative([curve.error, curve.bias], [error, bias], 1e-9)
    assert abs(curve.variance - (error - bias)) <= 1e-9 * (error - bias) + 1e-20 * error


def test_known_values():
    curve = learning_curve(KERNEL, 8, [100, 1000, 1e6], **TASK)
    assert_relative(curve.error, [0.13503465070, 0.0032923688337, 0.0015165445274], 1e-10)
    one = learning_curve(KERNEL, 8, 100, [0, 1, 0.5], 1e-3, 0.01)
    assert {type(x) for x in (one.error, one.bias, one.variance, one.kappa)} == {float}
    assert_relative([one.error, one.kappa], [curve.error[0], curve.kappa[0]], 1e-9)
    assert learning_curve(
        KERNEL, 8, np.full((2, 1), 100), pd.Series(TASK["target"])
    ).error.shape == (2, 1)
    assert learning_curve(KERNEL, 8, [], [1]).kappa.shape == (0,)


@pytest.mark.parametrize(("samples", "repeats"), [(100, 60), (1000, 4)])
def test_real_regressions(samples, repeats):
    rng, errors = np.random.default_rng(0), []
    for _ in range(repeats):
        x = rng.standard_normal((samples + 2000, 8))
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        y = math.sqrt(8) * x[:, 0] + math.sqrt(0.5 * 8 * 10) * x[:, 1] * x[:, 2]
        labels = y[:samples] + 0.1 * rng.standard_normal(samples)
        weights = np.linalg.solve(KERNEL.gram(x[:samples]) + 1e-3 * np.eye(samples), labels)
        errors.append(np.mean((KERNEL.gram(x[samples:], x[:samples]) @ weights - y[samples:]) ** 2))
    assert np.mean(errors) == pytest.approx(
        learning_curve(KERNEL, 8, samples, **TASK).error, rel=0.08
    )


@pytest.mark.parametrize(
    ("samples", "ridge"), [(1, 0), (50, 0), (1e12, 0), (1e4, 0.1), (1e12, 1e-9)]
)
def test_all_the_degrees_of_the_circle(samples, ridge):
    """κ₁ has λ₁ = 1/4, λ = 4/(π(ℓ² − 1))² at even degrees, and 0 at the other odd ones."""

    def even(k):
        return 4 / (mpmath.pi * (k * k - 1)) ** 2

    def total(f):
        first = (
            f(even(0)) + 2 * f(mpmath.mpf(1) / 4) + 2 * sum(f(even(k)) for k in range(2, 1000, 2))
        )
        integral = mpmath.quad(lambda k: f(even(k)), [1000 * 4**j for j in range(30)])
        ends = [mpmath.diff(lambda k: f(even(k)), 1000, j) for j in (0, 1, 3)]
        return first + integral + ends[0] - ends[1] / 3 + ends[2] / 45  # Euler and Maclaurin

    target = {0: 1, 2: 1, 3: 1e-9, 70_000: 1e-3}
    curve = learning_curve(NNGP(1), 2, samples, target, ridge, 0.01, check=False)
    with mpmath.workdps(25):
        assert_solves(curve, total, lambda k: 0 if k % 2 else even(k), target, ridge, 0.01)


@pytest.mark.parametrize(
    ("kernel", "dim", "last", "samples", "ridge"),
    [
        (NTK(50), 784, 12, 1e12, 0),  # most of the trace is past any degree
        (NTK(2, activation="abs"), 30, 200, 1e7, 1),
        (Laplace(), 10**6, 6, 5e5, 0),
        (Laplace(1e-8), 784, 6, 1e12, 0),  # nothing is learned
        (Matern(20, 0.1), 3, 2500, 1e6, 0),
        (ExpPower(2), 2, 600, 1001, 0),  # κ is below float64
        (ExpPower(2, 1e30), 3, 9, 9, 0),  # a peak of 1e15
        (ExpPower(2, 1e-4), 2, 2000, 1500.5, 1e-12),
        (NTK(2, activation="erf", weight_var=40), 3, 2000, 1e5, 0),
        (NTK(2, activation="tanh", bias_var=0.1), 5, 60, 1e4, 1e-6),
        (NNGP(1, activation="tanh") + Laplace(), 3, 20_000, 100, 0),
        (NTK(2) * Laplace() + 1, 12, 500, 1e5, 0),
        (NNGP(200, weight_var=1, bias_var=1), 20, 100, 1e3, 0),  # all but λ₀ is 1e-60
    ],
    ids=str,
)
def test_the_equations_hold(kernel, dim, last, samples, ridge):
    target = {0: 2, 1: 1, 5: 0.25}
    curve, counts = (
        learning_curve(kernel, dim, samples, target, ridge, 0.5, check=dim > 4),
        fastntk.multiplicities(dim, last),
    )
    with mpmath.workdps(60):
        values = [mpmath.exp(x) for x in kernel.eigenvalues(dim, last, log=True).tolist()]
        rest, tiny = (
            mpmath.exp(kernel.remainder(last, dim, log=True)),
            mpmath.exp(curve.log_kappa - 99),
        )

        def total(f):
            return mpmath.fdot(counts.tolist(), map(f, values)) + rest * f(tiny) / tiny

        assert_solves(curve, total, values.__getitem__, target, ridge, 0.5)


def test_finite_rank_on_both_sides_of_the_peak():
    """These are the textbook errors of least squares; what it cannot fit acts as noise."""
    n = np.array([1, 4, 9.5, 10, 10.5, 30, 1e12])
    curve = learning_curve(Polynomial([0, 1]), 10, n, {1: 2, 2: 0.25}, noise=0.5)
    below, above = n[:3], n[4:]
    assert_relative(
        curve.error[:3], 2 * (1 - below / 10) + 0.25 + 0.75 * below / (10 - below), 1e-12
    )
    assert_relative(curve.error[4:], 0.25 + 0.75 * 10 / (above - 10), 1e-12)
    assert_relative(curve.kappa, np.maximum(1 / n - 0.1, 0), 1e-12)
    assert (curve.error[3], curve.rank) == (math.inf, 10)
    assert learning_curve(NTK(0), 10, [10, 11], {1: 1}).error.tolist() == [0, 0]


def test_a_ridge_stands_in_for_a_trace_that_is_too_small_to_be_known():
    nearly_linear = NNGP(2, weight_var=1e-12, residual=True)
    found, linear = (learning_curve(k, 820, 1500, [0, 1], 0.1, 1) for k in (nearly_linear, NTK(0)))
    assert_relative(found.error, linear.error, 1e-8)


def test_one_short_of_a_large_rank():
    rank = math.comb(10**6 + 1, 2)
    curve = learning_curve(Polynomial([0, 0, 1]), 10**6, [rank - 1, rank + 1], [0], noise=1)
    assert_relative(curve.error, [rank - 1, rank], 1e-9)


def test_the_scale_of_a_kernel_does_not_matter_without_a_ridge():
    huge, plain = (learning_curve(NTK(2000, weight_var=w), 6, [10, 1e5], [0, 1]) for w in (4, 2))
    assert_relative(huge.error, plain.error, 1e-9)
    assert_relative(huge.log_kappa - plain.log_kappa, [2000 * math.log(2)] * 2, 1e-12)
    with pytest.raises(ValueError, match="read log_kappa"):
        huge.kappa  # noqa: B018


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"samples": 0}, "samples must be a number from 1 to 1e12"),
        ({"samples": [10, 2e12]}, "samples must be"),
        ({"samples": math.nan}, "samples must be"),
        ({"target": {}}, "target must give"),
        ({"target": []}, "target must give"),
        ({"target": 1}, "target must give"),
        ({"target": [0, -1]}, "each power in target must be"),
        ({"target": {-1: 1}}, "each degree in target must be"),
        ({"target": {"1": 1}}, "each degree in target must hold"),
        ({"ridge": -1}, "ridge must be"),
        ({"noise": math.inf}, "noise must be"),
        ({"dim": 1}, "dim must be"),
        ({"kernel": "ntk"}, "kernel must be a kernel"),
        ({"kernel": ExpPower(2, 1e300), "dim": 2, "samples": 1e4}, "too steeply for float64"),
        ({"kernel": ExpPower(0.01), "dim": 2, "samples": 1e12}, "needs degrees past"),
        ({"kernel": fastntk.Formula(lambda u, m: 1 / (2 - u)), "dim": 2}, "needs degrees past"),
    ],
    ids=str,
)
def test_refusals(change, message):
    call = {"kernel": KERNEL, "dim": 8, "samples": 1e4, "target": [0, 1]} | change
    with pytest.raises((ValueError, TypeError), match=message):
        learning_curve(**call)


def test_the_command(tmp_path, capsys):
    options = ["--target", " 1=1, 7=0", "--target", "2 = 0.5", "--ridge", "1e-3", "--noise", "0.01"]
    assert cli.main([*LINE, *options, "--plot", str(tmp_path / "c.png")]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype=str).map(float)
    curve = learning_curve(KERNEL, 8, table["samples"], **TASK)
    assert table.to_dict("list") == {name: getattr(curve, name).tolist() for name in table}
    assert list(table) == ["samples", "error", "bias", "variance", "kappa"]
    assert table["samples"].tolist()[::-10] == [10**6, 10**5, 10**4, 1000, 100, 10]
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    for suffix in ("npy", "parquet"):
        line = [*LINE[:2], "laplace", *LINE[2:], *options, "-o", str(tmp_path / f"c.{suffix}")]
        assert cli.main(line) == 0
    both = pd.read_parquet(tmp_path / "c.parquet")
    assert (np.load(tmp_path / "c.npy") == both.to_numpy()).all()
    assert both[f"error {KERNEL}"].tolist() == curve.error.tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "1=-1"], "each power in target"),
        (["--target", ""], "target must give"),
        (["--target", "1=0,5"], "decimals take a point"),
        (["--target", "1=1,1=2"], "each degree once"),
        (["--target", "1=1", "--ridge", "-1e-3"], "ridge must be"),
        (["--target", "1=1", "--noise", "-1"], "noise must be"),
        (["--target", "1=1", "--samples", "1e13"], "samples must be"),
    ],
)
def test_the_command_refuses(options, message, tmp_path, capsys):
    assert cli.main([*LINE, *options, "-o", str(tmp_path / "c.csv")]) == 2
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_the_picture():
    from matplotlib.figure import Figure

    ax = fastntk.plots.learning_curve([KERNEL, Laplace()], 8, 1000, **TASK, ax=Figure().subplots())
    x, y = ax.lines[0].get_data()
    assert (len(ax.lines), x[0], x[-1], ax.get_yscale()) == (2, 1, 1000, "log")
    assert_relative(y[-1], 0.0032923688337, 1e-9)
    ax = fastntk.plots.learning_curve(Polynomial([1, 1]), 8, 99, [0, 1], ax=Figure().subplots())
    assert ax.lines[1].get_xdata()[0] == 9


def factors(kernel, dim, n, ridge):
    """Return the real error over the predicted one for the study's tasks, or nan if refused."""
    real = study.real_errors(kernel, dim, n, [ridge], np.random.default_rng(0), points=3000)[0]
    calls = [(kernel, dim, n, target, ridge, noise) for target, noise in study.TASKS]
    return real / [learning_curve(*x).error if study.is_answered(*x) else np.nan for x in calls]


@pytest.mark.parametrize(
    ("kernel", "dim"),
    [(KERNEL, 2), (Matern(2.5), 2), (Matern(2.5), 3), (Matern(5.5), 4), (ExpPower(2, 8), 5)],
    ids=str,
)
def test_few_dimensions_are_refused_with_a_ridge_at_which_the_theory_holds(kernel, dim):
    with pytest.raises(ValueError, match=r"use ridge = .*check=False") as refusal:
        learning_curve(kernel, dim, 100, {1: 1})
    ridge = float(re.search(r"ridge = (\S+)", str(refusal.value))[1])
    ratios = factors(kernel, dim, 100, ridge)
    assert 1.3 < ratios[0] < 2.5  # so the ridge is neither too small nor needlessly large
    assert np.nanmax(abs(np.log(ratios))) < math.log(2.5)
    with pytest.raises(ValueError, match="use ridge"):
        learning_curve(kernel, dim, 100, {1: 1}, ridge / 1.5)


@pytest.mark.parametrize(
    ("kernel", "dim", "ridge"),
    [(NTK(2), 4, 0.1), (NTK(2), 4, 0), (NTK(3, 0.1), 3, 0.1), (Laplace(), 4, 1e-3)],
    ids=str,
)
@pytest.mark.parametrize("n", [10, 100])
def test_rough_kernels_are_answered_in_few_dimensions(kernel, dim, ridge, n):
    assert (abs(np.log(factors(kernel, dim, n, ridge))) < math.log(2)).all()


def test_noise_hides_the_gaps_between_the_points():
    clean, noisy = factors(Laplace(), 2, 100, 1e-3)[[2, 3]]
    assert math.isnan(clean)
    assert 1 / 1.6 < noisy < 1.6


def test_the_command_has_every_size_where_the_theory_holds(capsys):
    line = ["learning-curve", "ntk:depth=2", "--dim", "4", "--samples", "1e3", "--target", "1=1"]
    assert cli.main([*line, "--ridge", "0.1"]) == 0
    checked = capsys.readouterr()
    assert cli.main([*line, "--ridge", "0.1", "--no-check"]) == 0
    assert capsys.readouterr() == checked


def test_a_size_that_the_user_did_not_choose_is_left_out_and_refuses_nothing(capsys):
    from matplotlib.figure import Figure

    line = ["learning-curve", "laplace", "matern:nu=2.5", "--dim", "2", "--target", "1=1"]
    assert cli.main([*line, "--ridge", "0.01", "--samples", "1e4"]) == 0
    printed = capsys.readouterr()
    sizes = pd.read_csv(io.StringIO(printed.out))["samples"].tolist()
    assert sizes[-1] == 10_000
    assert 20 not in sizes
    assert "left out" in printed.err
    kernels = [Laplace(), Matern(2.5)]
    ax = fastntk.plots.learning_curve(kernels, 2, 1e4, {1: 1}, 0.01, ax=Figure().subplots())
    assert ax.lines[0].get_xdata().tolist() == sizes
    assert cli.main([*line, "--ridge", "0.01", "--samples", "20"]) == 2
    assert "samples = 20," in capsys.readouterr().err


def test_the_named_ridge_serves_and_the_command_can_do_without(capsys):
    line = ["learning-curve", "laplace", "--dim", "2", "--samples", "1e6", "--target", "1=1"]
    assert cli.main(line) == 2
    ridge = re.search(r"samples = 1e\+06, .* ridge = (\S+)", capsys.readouterr().err)[1]
    assert cli.main([*line, "--ridge", ridge]) == cli.main([*line, "--no-check"]) == 0
    assert learning_curve(NTK(0), 2, 100, [0, 1], noise=1).error == pytest.approx(2 / 98)


def test_an_error_that_overflows_beside_the_peak_is_refused():
    with pytest.raises(ValueError, match="the error overflows float64"):
        learning_curve(Polynomial([1, 1]), 9, 10 + 1e-10, {1: 1}, noise=1e300)
