"""The phases of a deep ReLU network, from the spectrum of its NTK on the sphere of R^8.

python docs/phase_diagram.py phases.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import fastntk

DEPTH, DIM = 50, 8


def informative_share(weight_var, bias_var):
    """Return log₁₀ of the linear functions' share of the trace over the constants' share."""
    kernel = fastntk.NTK(DEPTH, weight_var=weight_var, bias_var=bias_var)
    logs = kernel.eigenvalues(DIM, 1, log=True) + fastntk.multiplicities(DIM, 1, log=True)
    return (logs[1] - logs[0]) / np.log(10)


def main(path, points=41):
    weights, biases = np.linspace(1, 3, points), np.geomspace(1e-8, 10, points)
    shares = [[informative_share(w, b) for w in weights] for b in biases]
    figure = Figure((6.5, 4.2), layout="constrained")
    ax = figure.subplots()
    filled = ax.contourf(weights, biases, shares, np.arange(-8, -0.4, 0.5), extend="min")
    figure.colorbar(filled, label="log₁₀ of the trace in degree 1 over that in degree 0")
    ax.axvline(2, color="white", linestyle="--")
    for x, name in ((0.2, "ordered"), (0.75, "chaotic")):
        ax.text(
            x, 0.9, name, color="white" if x < 0.5 else "black", ha="center", transform=ax.transAxes
        )
    ax.set(yscale="log", xlabel="weight_var", ylabel="bias_var")
    ax.set_title(f"NTK of {DEPTH} ReLU layers, dim = {DIM}")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
