"""The spectra of four activations' NTKs on the sphere of R^10, down to 1e-100.

python docs/examples/activation_spectra.py activations.png
"""

import sys

from matplotlib.figure import Figure

import fastntk

DIM, FLOOR = 10, 1e-100
DEGREES = {"relu": 10**5, "gelu": 1000, "tanh": 1100, "erf": 1000}


def main(path):
    figure = Figure((9, 3.2), layout="constrained")
    axes = figure.subplots(1, len(DEGREES), sharey=True)
    for ax, (activation, degree) in zip(axes, DEGREES.items(), strict=True):
        kernel = fastntk.NTK(3, activation=activation, weight_var=2, bias_var=0.1)
        ax.loglog(range(1, degree + 1), kernel.eigenvalues(DIM, degree)[1:])
        relation = fastntk.compare(kernel, fastntk.Laplace(), DIM).relation
        ax.set_title(f"{activation}\nagainst Laplace: {relation}", fontsize=9)
        ax.set(xlabel=r"degree $\ell$", xlim=(1, 1e5), ylim=(FLOOR, 1))
    axes[0].set_ylabel(rf"$\lambda_\ell$ at dim = {DIM}")
    figure.savefig(path, dpi=110)
    return figure


if __name__ == "__main__":
    main(sys.argv[1])
