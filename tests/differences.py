"""Gradients of a kernel in its first row, as differences of the reference's values."""

from fractions import Fraction

import mpmath
import numpy as np

import fastntk


def exact_gradient(kernel, x, y, digits=90):
    """A central difference leaves out the term of a cusp, as fastntk does."""
    length = np.linalg.norm(x) or np.linalg.norm(y) or 1
    step = Fraction(float(length)) / 10 ** (digits // 3)
    slopes = []
    for k in range(len(x)):
        ends = []
        for move in (step, -step):
            moved = [Fraction(float(entry)) + move * (i == k) for i, entry in enumerate(x)]
            ends.append(fastntk.reference.gram(kernel, [moved, list(y)], digits)[0][1])
        with mpmath.workdps(digits):
            slopes.append(float((ends[0] - ends[1]) / 2 * step.denominator / step.numerator))
    return np.array(slopes)


def pairwise_gradients(kernel, X, Y):
    """Return fastntk's gradients as [row of X, row of Y, coordinate]."""
    picks = np.eye(len(Y))[:, None, :]
    sums = kernel._gradient_sums(X, Y, lambda rows, columns: picks[..., columns], len(Y))
    return sums.swapaxes(0, 1)
