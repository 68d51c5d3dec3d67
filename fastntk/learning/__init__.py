"""What training does: on the sphere from the spectrum, and on data from Gram matrices.

On the sphere, `curve` has the learning curve, from `equations`, `truncation` and `validity`.
`training` has the errors on the way there, from `flow` and `contours`.

On data, `model` has `fit`, whose `prediction` and `covariance` ask one of the `solvers`. `data` has
the measured curve, which `extrapolation` continues. `tuning` bounds scikit-learn's search.
"""
