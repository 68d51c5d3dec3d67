"""A PyTorch network's real training, beside what its kernel predicts.

python docs/examples/train_in_pytorch.py pytorch.png
"""

import sys

import numpy as np
import torch
from matplotlib.figure import Figure
from torch import nn

import fastntk

LEARNING_RATE = 2e-5
STEPS = [10, 100, 1000]


def main(path):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(1, 8192), nn.ReLU(), nn.Linear(8192, 1))
    for parameter in network[0].parameters():  # on one input, uniform weights give no Gaussian
        nn.init.normal_(parameter)
    X = torch.linspace(-2, 2, 12)[:, None]
    y = torch.sin(2 * X)
    Z = torch.linspace(-2.5, 2.5, 200)[:, None]

    model = fastntk.fit(fastntk.torch.kernel(network), X, y)
    predicted = model.predict(Z, time=2 * LEARNING_RATE * np.array(STEPS))

    # The prediction is for a network that starts from 0, so its first outputs are subtracted.
    start_at_x, start_at_z = network(X).detach(), network(Z).detach()
    optimiser = torch.optim.SGD(network.parameters(), lr=LEARNING_RATE)
    real = []
    for step in range(1, STEPS[-1] + 1):
        optimiser.zero_grad()
        nn.MSELoss()(network(X) - start_at_x, y).backward()
        optimiser.step()
        if step in STEPS:
            real.append((network(Z) - start_at_z).detach().numpy())

    figure = Figure((6.5, 4), layout="constrained")
    ax = figure.subplots()
    for steps, of_network, of_kernel in zip(STEPS, real, predicted, strict=True):
        ax.plot(Z, of_network, linewidth=4, alpha=0.5, label=f"PyTorch after {steps:,} steps")
        ax.plot(Z, of_kernel, "k--", linewidth=1)
    ax.plot(X, y, "ko", label="training data")
    ax.plot([], [], "k--", linewidth=1, label="predicted")
    ax.set(xlabel="input", ylabel="output")
    figure.legend(loc="outside upper center", ncols=3, fontsize="small")
    figure.savefig(path, dpi=110)
    return abs(real - predicted).max()


if __name__ == "__main__":
    print(f"The largest difference is {main(sys.argv[1]):.3f}.")
