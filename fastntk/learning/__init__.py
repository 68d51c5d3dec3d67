"""The test error of kernel ridge regression on the sphere, predicted from the whole spectrum."""

from fastntk.learning.curve import LearningCurve, learning_curve

__all__ = ["LearningCurve", "learning_curve"]
