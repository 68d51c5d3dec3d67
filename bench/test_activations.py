"""Every activation, in three layers with `bias_var=0.1`"""

import functools

import networks
import numpy as np
import peers
import pytest
from networks import CANCER, DIGITS, NAMES, cancer_rows, forget, network

from fastntk import NTK, fit, learning_curve

ALL = "every named activation, a mixture and softsign"
INPUT_VARIANCES = (1e-4, 1e-2, 1, 10, 100)


def record_worst(race, measure, by_name, unit, worst=max):
    """Record the worst of the activations' figures, with all the others as its detail."""
    ranked = sorted(by_name, key=by_name.get, reverse=worst is max)
    detail = ", ".join(f"{name} {by_name[name]:.3g}" for name in ranked)
    race.record(measure, by_name[ranked[0]], unit, detail)


def afresh(race, work):
    """Return the time of one call that finds no activation examined, and no table made."""
    forget()
    return race.once(work)


@pytest.mark.parametrize(
    ("words", "x"),
    [
        ("500 breast-cancer rows", cancer_rows(500)),
        ("3,000 such rows", cancer_rows(3000)),
        ("the 1,797 standardised digits", DIGITS),
    ],
    ids=["500", "3000", "digits"],
)
def test_gram_over_relu(race, words, x):
    grams = {name: functools.partial(network(name).gram, x) for name in NAMES}
    times = {name: race.best(gram, name) for name, gram in grams.items()}
    of_relu = min(times.pop("relu"), race.best(grams["relu"], "relu"))
    ratios = {name: time / of_relu for name, time in times.items()}
    measure = f"Gram matrix of {words} once its tables exist, over ReLU's {1e3 * of_relu:.3g} ms"
    record_worst(race, f"{measure}: the worst of {ALL}", ratios, "×")


def test_the_first_gram_matrix(race):
    network("mixture").gram(CANCER[:50])  # which loads the compiled code
    times = {name: afresh(race, lambda x=name: network(x).gram(CANCER[:500])) for name in NAMES}
    record_worst(race, "the first matrix of 500 rows, with examination and tables", times, " s")


def test_one_new_row(race):
    times = {}
    for name in NAMES:
        model = fit(network(name), CANCER[:500], CANCER[:500, 0], 1e-3)
        times[name] = 1e3 * race.best(functools.partial(model.predict, CANCER[500:501]), name)
    record_worst(race, "a prediction at one new row, from 500 fitted ones", times, " ms")


def test_gram_against_quadrature(race):
    x = CANCER[:250]
    ratios = {}
    errors = {}
    for name in [*peers.BY_QUADRATURE, "mixture"]:
        kernel = network(name)
        names = networks.MIXTURE if name == "mixture" else (name,) * 3
        weights = np.broadcast_to(kernel.weight_var, 3).tolist()
        peer = functools.partial(peers.jax_by_quadrature, peers.jnp.asarray(x), names, weights, 0.1)
        matrix = kernel.gram(x)
        errors[name] = float(np.median(abs(peer() / matrix - 1)))
        ratios[name] = race.best(peer, "peer") / race.best(functools.partial(kernel.gram, x), name)
    measure = "Gram matrix of 250 rows once its tables exist, against Gauss–Hermite under `jax.jit`"
    record_worst(race, measure, ratios, "× faster", worst=min)
    assert errors["softplus"] < 1e-9  # where quadrature is good, the two give the same kernel
    percents = {name: 100 * error for name, error in errors.items() if error > 1e-3}
    record_worst(
        race, "that peer's median error, which is large where there are kinks", percents, "%"
    )


@pytest.mark.parametrize("count", [500, 3000])
def test_layer_norm(race, count):
    x = cancer_rows(count)
    race.over(
        f"ReLU with `layer_norm` on {count:,} rows, over ReLU without",
        lambda: NTK(3, bias_var=0.1, layer_norm=True).gram(x),
        lambda: NTK(3, bias_var=0.1).gram(x),
    )


@pytest.mark.parametrize(
    ("measure", "work"),
    [
        ("eigenvalues to degree 50", lambda kernel: kernel.eigenvalues(30, 50)),
        (
            "a learning curve",
            lambda kernel: learning_curve(
                kernel, 30, [10, 100, 1e3, 1e4], {1: 1, 2: 0.5}, noise=0.01
            ),
        ),
    ],
    ids=["eigenvalues", "learning curve"],
)
def test_spectra(race, measure, work):
    """No other library computes these."""

    def time(name, input_var):
        return afresh(race, lambda: work(network(name, input_var=input_var)))

    for name in ("relu", "tanh", "elu", "hard_tanh", "mish"):  # which load the compiled code
        work(network(name))
    times = {name: max(time(name, q) for q in INPUT_VARIANCES) for name in NAMES}
    measure += " at dim 30, with the examination, at the worst `input_var` from 1e-4 to 100"
    record_worst(race, measure, times, " s")


@pytest.mark.parametrize(("name", "order"), [("elu", 10**6), ("hard_tanh", 10**4), ("mish", 1000)])
def test_a_table(race, name, order):
    network(name).taylor(order)
    time = afresh(race, lambda: network(name).taylor(order))
    race.alone(f"{name}, table to order {order:,}, with the examination", time)
