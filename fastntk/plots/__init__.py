"""Pictures, on your own Axes or on new ones. They need the `plot` extra.

Even orders are a solid line and odd orders a dashed one. Long ranges are sampled geometrically.
"""

from fastntk.plots.comparison import ratio
from fastntk.plots.curves import data_curve, learning_curve, training_curve
from fastntk.plots.kernels import coefficients, figure1, spectrum, values

__all__ = [
    "coefficients",
    "data_curve",
    "figure1",
    "learning_curve",
    "ratio",
    "spectrum",
    "training_curve",
    "values",
]
