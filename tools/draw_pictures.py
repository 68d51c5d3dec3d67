"""Redraw the pictures in docs/img, but for the one of times, which bench/report.py draws."""

import contextlib
import doctest
import runpy
from pathlib import Path

from matplotlib.figure import Figure

import fastntk
from fastntk import cli

ROOT = Path(__file__).resolve().parent.parent
IMAGES = ROOT / "docs" / "img"


def spectrum_beside_quadrature(kernel, dim, degree):
    peers = runpy.run_path(ROOT / "bench" / "peers.py")
    figure = Figure((6.5, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.semilogy(kernel.eigenvalues(dim, degree), label="fastntk")
    noisy = peers["gauss_gegenbauer"](kernel, dim, degree, peers["gegenbauer_rule"](dim))
    for sign, marker, name in ((1, "o", "positive"), (-1, "x", "negative")):
        degrees = (sign * noisy > 0).nonzero()[0]
        label = f"float64 quadrature, {name}"
        ax.plot(degrees, abs(noisy[degrees]), marker, color="C1", markersize=3, label=label)
    ax.set(xlabel=r"degree $\ell$", ylabel=r"$|\lambda_\ell|$", title=f"{kernel}, dim = {dim}")
    ax.legend()
    return figure


def main():
    with contextlib.chdir(IMAGES):  # these pages save their own
        for page in ("tutorial.md", "activations.md"):
            doctest.testfile(str(ROOT / "docs" / page), module_relative=False, encoding="utf-8")
    runpy.run_path(ROOT / "docs" / "examples" / "phase_diagram.py")["main"](IMAGES / "phases.png")
    runpy.run_path(ROOT / "docs" / "examples" / "activation_spectra.py")["main"](
        IMAGES / "activations.png"
    )
    runpy.run_path(ROOT / "docs" / "examples" / "learn_alike.py")["main"](IMAGES / "alike.png")
    cli.main(["paper", "--order", "1e4", "--plot", str(IMAGES / "figure1.png")])
    cli.main(["compare", "ntk:depth=2", "laplace", "--plot", str(IMAGES / "ratio.png")])
    spectrum_beside_quadrature(fastntk.NTK(3), 100, 100).savefig(IMAGES / "spectrum.png", dpi=110)


if __name__ == "__main__":
    main()
