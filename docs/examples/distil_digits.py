"""Distil 1,200 handwritten digits into ten images, by gradient descent through the kernel.

The method is from Nguyen, Chen and Lee, Dataset meta-learning from kernel ridge-regression, 2021.

python docs/examples/distil_digits.py distilled.png
"""

import sys

import torch
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import fastntk
from fastntk.torch import gram

KERNEL = fastntk.NTK(2, bias_var=0.1, input_var=1 / 64)
LABELS = torch.eye(10, dtype=torch.float64) - 0.1  # image k stands for the digit k


def scores(images, rows):
    """Return what a wide network predicts at some rows, once it is trained on the ten images."""
    return gram(KERNEL, rows, images) @ torch.linalg.solve(gram(KERNEL, images), LABELS)


def main(path):
    pixels, digits = load_digits(return_X_y=True)
    parts = train_test_split(pixels / 16, digits, train_size=1200, random_state=0)
    rows, test_rows, digits, test_digits = map(torch.tensor, parts)

    means = torch.stack([rows[digits == k].mean(dim=0) for k in range(10)])
    images = means.clone().requires_grad_()
    optimiser = torch.optim.Adam([images], lr=0.01)
    for _ in range(300):
        optimiser.zero_grad()
        (scores(images, rows) - LABELS[digits]).square().mean().backward()
        optimiser.step()

    figure = Figure((8, 2.4), layout="constrained")
    accuracies = []
    versions = {"The means of the classes": means, "Distilled": images.detach()}
    for row, (name, ten) in zip(figure.subfigures(2), versions.items(), strict=True):
        is_right = scores(ten, test_rows).argmax(dim=1) == test_digits
        accuracies.append(is_right.double().mean().item())
        row.suptitle(f"{name}: {accuracies[-1]:.1%} of new digits right", fontsize="medium")
        for ax, image in zip(row.subplots(1, 10), ten, strict=True):
            ax.imshow(image.reshape(8, 8), cmap="gray_r", vmin=0, vmax=1)
            ax.axis("off")
    figure.savefig(path, dpi=110)
    return accuracies


if __name__ == "__main__":
    main(sys.argv[1])
