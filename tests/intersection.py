"""The kernel of "A kernel on rows alone" in docs/code.md."""

from typing import Annotated

import numpy as np

from fastntk import extend


@extend.register
class Intersection(extend.GramKernel):
    """The histogram intersection kernel Σ min(x_k, y_k)^power."""

    power: Annotated[float, extend.Real(0.01, 100, tuned=(0.1, 10))] = 1.0

    word = "intersection"

    def _block(self, x, y):
        if (x < 0).any() or (y < 0).any():
            raise ValueError("the rows must be histograms, with no negative entry")
        total = np.zeros((len(x), len(y)))
        for x_column, y_column in zip(x.T**self.power, y.T**self.power, strict=True):
            total += np.minimum.outer(x_column, y_column)
        return total
