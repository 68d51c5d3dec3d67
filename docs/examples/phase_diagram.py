"""The phases of deep ReLU and tanh networks, from the spectra of their NTK on the sphere of R^8.

python docs/examples/phase_diagram.py phases.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import fastntk

DEPTH, DIM = 50, 8
PANELS = {  # each activation's weights and biases
    "relu": ((1, 3), (1e-8, 10)),
    "tanh": ((0.5, 4), (1e-4, 1)),
}


def informative_share(activation, weight_var, bias_var):
    """Return log₁₀ of the linear functions' share of the trace over the constants' share."""
    kernel = fastntk.NTK(DEPTH, activation=activation, weight_var=weight_var, bias_var=bias_var)
    logs = kernel.eigenvalues(DIM, 1, log=True) + fastntk.multiplicities(DIM, 1, log=True)
    return (logs[1] - logs[0]) / np.log(10)


def main(path, points=21):
    figure = Figure((9, 3.8), layout="constrained")
    for ax, (name, ranges) in zip(figure.subplots(1, 2), PANELS.items(), strict=True):
        weights, biases = np.linspace(*ranges[0], points), np.geomspace(*ranges[1], points)
        shares = [[informative_share(name, w, b) for w in weights] for b in biases]
        filled = ax.contourf(weights, biases, shares, np.arange(-8, 1.1, 0.5), extend="both")
        edge = [fastntk.edge_of_chaos(name, b) for b in biases]
        ax.plot(edge, biases, "r--", label="edge_of_chaos")
        for x, phase in ((0.12, "ordered"), (0.85, "chaotic")):
            ax.text(x, 0.6, phase, ha="center", transform=ax.transAxes, backgroundcolor="white")
        ax.legend(loc="lower right")
        ax.set(yscale="log", xlabel="weight_var", ylabel="bias_var")
        ax.set_title(f"NTK of {DEPTH} {name} layers, dim = {DIM}")
    figure.colorbar(filled, label="log₁₀ of the trace in degree 1 over degree 0")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
