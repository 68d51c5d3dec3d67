"""Do the NTK and the Laplace kernel learn alike? On the sphere of R^8, and on handwritten digits.

python docs/examples/learn_alike.py alike.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure
from sklearn.datasets import load_digits

import fastntk

KERNELS = [fastntk.NTK(3, 0.1).normalized(), fastntk.Laplace(1.1)]
TIMES = np.geomspace(0.1, 1e6, 281)


def on_digits(kernel):
    """Return the test error at time 0 and at TIMES. The rows have a mean square length of 1."""
    pixels, digits = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(digits))
    rows, labels = (pixels - pixels.mean(axis=0))[order], np.eye(10)[digits[order]] - 0.1
    rows /= np.sqrt((rows**2).sum(axis=1).mean())
    model = fastntk.fit(kernel, rows[:1000], labels[:1000])
    return ((model.predict(rows[1000:], [0, *TIMES]) - labels[1000:]) ** 2).mean(axis=(1, 2))


def main(path):
    figure = Figure((9, 3.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    fastntk.plots.training_curve(KERNELS, 8, 1000, TIMES, {1: 1, 2: 0.5}, noise=0.01, ax=left)
    for kernel in KERNELS:
        errors = on_digits(kernel)
        right.loglog(TIMES, errors[1:], label=str(kernel))
        fifth = TIMES[(errors[1:] < errors[0] / 5).argmax()]
        print(f"{kernel}: a fifth of the first error at t = {fifth:.0f}, at last {errors[-1]:.4f}")
    left.set_title("The theory, on the sphere of R^8")
    right.set(xlabel="time", ylabel="test error", title="1,000 handwritten digits")
    left.legend(fontsize="x-small", loc="lower left")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
