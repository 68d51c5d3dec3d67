"""Training curves, against high-precision solutions, exact steps and real flows."""

import math
import re

import numpy as np
import pytest
import study_learning_curves as study
from matplotlib.figure import Figure
from support import assert_relative, load

import fastntk
from fastntk import NTK, ExpPower, Laplace, Polynomial, cli, fit, learning_curve, training_curve
from fastntk.learning import flow

KERNEL, TARGET = NTK(3, 0.1).normalized(), {1: 1, 2: 0.5}
NAMED = {"NTK(3, 0.1).normalized()": KERNEL, "Laplace()": Laplace(), "ExpPower(2)": ExpPower(2)}


@pytest.mark.parametrize(
    "case", load("training"), ids=lambda case: f"{case['kernel']}-{case['dim']}"
)
def test_reference_curves(case):
    task = [case[name] for name in ("dim", "samples", "times")]
    curve = training_curve(
        NAMED[case["kernel"]],
        *task,
        TARGET,
        case["ridge"],
        case["noise"],
        learning_rate=case.get("learning_rate"),
    )
    assert_relative(curve.error, case["error"], 1e-8)
    assert abs(curve.train_error - [x or 0 for x in case["train_error"]]).max() < 1e-10


@pytest.mark.parametrize(
    ("kernel", "dim", "n", "ridge"),
    [
        (KERNEL, 8, 1e4, 0),
        (KERNEL, 2, 50, 1e-3),
        (Laplace(), 784, 1e9, 1),
        (Polynomial([1, 1, 1]), 8, 30, 0),
        (Polynomial([1, 1, 1]), 8, 300, 0),
        (NTK(2, activation="tanh", bias_var=0.1), 8, 1000, 1e-3),
        (NTK(900, weight_var=4), 8, 100, 0),
    ],
    ids=str,
)
def test_it_starts_at_the_target_and_ends_at_the_learning_curve(kernel, dim, n, ridge):
    task = {"target": TARGET | {3: 0.1}, "ridge": ridge, "noise": 0.01, "check": False}
    curve, end = (
        training_curve(kernel, dim, n, [0, math.inf], **task),
        learning_curve(kernel, dim, n, **task),
    )
    assert_relative(curve.error, [1.6, end.error], 1e-8)
    assert_relative(curve.bias, [1.6, end.bias], 1e-8)
    fitted = (end.error + 0.01) * (1 - end.effective_dimension / n) ** 2
    assert abs(curve.train_error - [1.61, fitted]).max() < 1e-10
    assert_relative(sum(end.by_degree.values()), end.bias, 1e-14)


def test_endless_samples():
    values, powers = KERNEL.eigenvalues(8, 2)[1:], np.array([1, 0.5])
    curve = training_curve(KERNEL, 8, math.inf, 40, TARGET, ridge=1, noise=0.1)
    assert_relative(
        [curve.error, curve.train_error - 0.1], [powers @ np.exp(-80 * values)] * 2, 1e-12
    )
    steps = training_curve(KERNEL, 8, math.inf, 7, TARGET, learning_rate=2)
    assert_relative(steps.error, powers @ (1 - 2 * values) ** 14, 1e-12)
    assert_relative(training_curve(KERNEL, 8, 1e12, 40, TARGET).error, curve.error, 1e-9)


def test_one_step_of_least_squares():
    """With λ = 1/d, one step leaves 1 − 2ηλ + η²λ²(1 + d/n) of the target."""
    curve = training_curve(NTK(0), 10, 25, 1, [0, 1], learning_rate=3)
    assert_relative(curve.error, 1 - 0.6 + 0.09 * 1.4, 1e-11)


def test_the_largest_learning_rate():
    with pytest.raises(ValueError, match="learning_rate must be at most") as refusal:
        training_curve(NTK(0), 10, 40, 1, [0, 1], learning_rate=9)
    most = float(re.search(r"most (\S+),", str(refusal.value))[1])
    assert 0.998 < most / (20 / 1.5**2) < 1  # the edge of Marchenko and Pastur's law
    errors = training_curve(NTK(0), 10, 40, np.arange(60, 68), [0, 1], learning_rate=most).error
    assert (np.diff(errors) < 0).all()
    assert abs(np.diff(np.log(errors), 4)).max() < 1e-5  # the circle meets Talbot's contours


@pytest.mark.slow
def test_against_real_flows():
    random, times, found = np.random.default_rng(0), [10, 100, 1e3, 1e4], []
    for _ in range(40):
        x, z = study.on_sphere(random, 500, 8), study.on_sphere(random, 2000, 8)
        y = study.labels(TARGET, x) + 0.1 * random.standard_normal(500)
        model = fit(KERNEL, x, y, 1e-2)
        misses = model.predict(z, times) - study.labels(TARGET, z), model.predict(x, times) - y
        found.append([np.mean(miss**2, axis=1) for miss in misses])
    curve = training_curve(KERNEL, 8, 500, times, TARGET, 1e-2, 0.01)
    assert_relative(np.mean(found, axis=0), [curve.error, curve.train_error], 0.1)


def test_the_effective_dimension_keeps_its_digits_under_a_large_ridge():
    curve = learning_curve(KERNEL, 8, [10, 1000], TARGET, ridge=1e15)
    assert_relative(curve.effective_dimension, 1 / curve.kappa, 1e-9)
    assert list(curve.by_degree) == [1, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"times": -1}, "times must be"),
        ({"times": 1.5, "learning_rate": 1}, "times, which count steps, must be"),
        ({"samples": [10, 20]}, "samples must be a number from 1 to 1e12, or inf"),
        ({"learning_rate": 0}, "learning_rate must be"),
        ({"ridge": -1}, "ridge must be"),
        ({"dim": 2, "times": 1e9}, "use ridge = "),
        ({"kernel": NTK(0), "samples": 8, "times": 1e30}, "so near the kernel's rank"),
        (
            {"kernel": ExpPower(2), "dim": 2, "samples": 300, "times": 1e200, "check": False},
            "too steeply",
        ),
    ],
)
def test_refusals(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        training_curve(
            **{"kernel": KERNEL, "dim": 8, "samples": 100, "times": 1, "target": [1]} | change
        )


def test_the_command_and_the_picture(capsys, tmp_path):
    line = ["training-curve", "laplace", "--dim", "8", "--samples", "1_000", "--times", "1e3"]
    line += ["--target", "1=1,2=0.5"]
    assert cli.main([*line, "--plot", str(tmp_path / "a.png")]) == 0
    heading, *rows = capsys.readouterr().out.splitlines()
    assert heading.split(",")[0] == "time"
    curve = training_curve(Laplace(), 8, 1000, 1000, TARGET)
    exact = [1000, curve.error, curve.bias, curve.variance, curve.train_error]
    assert_relative([float(x) for x in rows[-1].split(",")], exact, 1e-12)
    assert (
        cli.main(
            [*line, "--learning-rate", "2", "--samples", "inf", "-o", str(tmp_path / "a.parquet")]
        )
        == 0
    )
    ax = fastntk.plots.training_curve(
        [KERNEL, Laplace()], 8, 100, 1e4, TARGET, ax=Figure().subplots()
    )
    assert len(ax.lines) == 5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--samples 10.000 --times 10", "decimal mark or a thousands mark"),
        ("--samples 100 --times 1e20 --learning-rate 0.1", "times must be a number from 1 to 1e15"),
    ],
)
def test_the_command_refuses(words, message, capsys):
    assert cli.main(f"training-curve laplace --dim 8 --target 1=1 {words}".split()) == 2
    assert message in capsys.readouterr().err


def test_a_root_that_is_not_found_is_not_passed_on(monkeypatch):
    monkeypatch.setattr(flow, "_lifts", lambda *problem: np.array([np.nan]))
    with pytest.raises(ArithmeticError, match="did not converge"):
        training_curve(Polynomial([1, 1]), 9, 5, 1, {1: 1})
