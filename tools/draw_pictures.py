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
PAGES_WITH_PICTURES = [
    "tutorial.md",
    "sphere.md",
    "activations.md",
]  # whose examples save their own
EXAMPLES = {
    "phase_diagram.py": "phases.png",
    "activation_spectra.py": "activations.png",
    "learn_alike.py": "alike.png",
    "train_in_pytorch.py": "pytorch.png",
    "distil_digits.py": "distilled.png",
    "choose_labels.py": "labels.png",
}


def spectrum_beside_quadrature(kernel, dim, last_degree):
    """Draw the eigenvalues beside those of a quadrature in float64, which end in its noise."""
    peers = runpy.run_path(ROOT / "bench" / "peers.py")
    rule = peers["gegenbauer_rule"](dim)
    noisy = peers["gauss_gegenbauer"](kernel, dim, last_degree, rule)
    figure = Figure((6.5, 4.2), layout="constrained")
    ax = figure.subplots()
    ax.semilogy(kernel.eigenvalues(dim, last_degree), label="fastntk")
    for sign, marker, name in ((1, "o", "positive"), (-1, "x", "negative")):
        (degrees,) = (sign * noisy > 0).nonzero()
        label = f"float64 quadrature, {name}"
        ax.plot(degrees, abs(noisy[degrees]), marker, color="C1", markersize=3, label=label)
    ax.set(xlabel=r"degree $\ell$", ylabel=r"$|\lambda_\ell|$", title=f"{kernel}, dim = {dim}")
    ax.legend()
    return figure


def main():
    with contextlib.chdir(IMAGES):
        for page in PAGES_WITH_PICTURES:
            doctest.testfile(str(ROOT / "docs" / page), module_relative=False, encoding="utf-8")
    for script, picture in EXAMPLES.items():
        example = runpy.run_path(str(ROOT / "docs" / "examples" / script))
        example["main"](IMAGES / picture)
    cli.main(["paper", "--order", "1e4", "--plot", str(IMAGES / "figure1.png")])
    cli.main(["compare", "ntk:depth=2", "laplace", "--plot", str(IMAGES / "ratio.png")])
    figure = spectrum_beside_quadrature(fastntk.NTK(3), dim=100, last_degree=100)
    figure.savefig(IMAGES / "spectrum.png", dpi=110)


if __name__ == "__main__":
    main()
