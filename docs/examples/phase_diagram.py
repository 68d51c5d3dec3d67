"""The phases of deep ReLU and tanh networks, from the spectra of their NTK on the sphere of R^8.

python docs/examples/phase_diagram.py phases.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import fastntk

DEPTH = 50
DIM = 8
WEIGHT_RANGES = {"relu": (1, 3), "tanh": (0.5, 4)}
BIAS_RANGES = {"relu": (1e-8, 10), "tanh": (1e-4, 1)}
LEVELS = np.arange(-8, 1.1, 0.5)  # of the colours


def informative_share(activation, weight_var, bias_var):
    """Return log₁₀ of the linear functions' share of the trace over the constants' share."""
    kernel = fastntk.NTK(DEPTH, activation=activation, weight_var=weight_var, bias_var=bias_var)
    logs = kernel.eigenvalues(DIM, 1, log=True) + fastntk.multiplicities(DIM, 1, log=True)
    return (logs[1] - logs[0]) / np.log(10)


def draw_phases(ax, activation, points):
    """Draw the share on a grid of so many points a side, and return its contours."""
    weights = np.linspace(*WEIGHT_RANGES[activation], points)
    biases = np.geomspace(*BIAS_RANGES[activation], points)
    shares = [[informative_share(activation, w, b) for w in weights] for b in biases]
    contours = ax.contourf(weights, biases, shares, LEVELS, extend="both")
    edge = [fastntk.edge_of_chaos(activation, b) for b in biases]
    ax.plot(edge, biases, "r--", label="edge_of_chaos")
    for x, phase in ((0.12, "ordered"), (0.85, "chaotic")):
        ax.text(x, 0.6, phase, ha="center", transform=ax.transAxes, backgroundcolor="white")
    ax.legend(loc="lower right")
    ax.set(yscale="log", xlabel="weight_var", ylabel="bias_var")
    ax.set_title(f"NTK of {DEPTH} {activation} layers, dim = {DIM}")
    return contours


def main(path, points=21):
    figure = Figure((9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw_phases(left, "relu", points)
    contours = draw_phases(right, "tanh", points)
    figure.colorbar(contours, label="log₁₀ of the trace in degree 1 over degree 0")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
