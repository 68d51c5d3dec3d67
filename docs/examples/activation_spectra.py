"""The spectra of four activations' NTKs on the sphere of R^10, down to 1e-100.

python docs/examples/activation_spectra.py activations.png
"""

import sys

from matplotlib.figure import Figure

import fastntk

DIM = 10
FLOOR = 1e-100
# ReLU's eigenvalues fall like a power. The others fall faster, and are below the floor by then.
LAST_DEGREES = {"relu": 10**5, "gelu": 1000, "tanh": 1100, "erf": 1000}


def draw_spectrum(ax, activation):
    kernel = fastntk.NTK(3, activation=activation, weight_var=2, bias_var=0.1)
    eigenvalues = kernel.eigenvalues(DIM, LAST_DEGREES[activation])
    degrees = range(len(eigenvalues))
    ax.loglog(degrees[1:], eigenvalues[1:])  # a logarithmic axis has no place for degree 0
    relation = fastntk.compare(kernel, fastntk.Laplace(), DIM).relation
    ax.set_title(f"{activation}\nagainst Laplace: {relation}", fontsize=9)
    ax.set(xlabel=r"degree $\ell$", xlim=(1, 1e5), ylim=(FLOOR, 1))


def main(path):
    figure = Figure((9, 3.2), layout="constrained")
    axes = figure.subplots(1, len(LAST_DEGREES), sharey=True)
    for ax, activation in zip(axes, LAST_DEGREES, strict=True):
        draw_spectrum(ax, activation)
    axes[0].set_ylabel(rf"$\lambda_\ell$ at dim = {DIM}")
    figure.savefig(path, dpi=110)
    return figure


if __name__ == "__main__":
    main(sys.argv[1])
