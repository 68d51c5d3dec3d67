"""The activations. Each is a `base.Nonlinearity`, and `catalogue` has those that have a name.

The class decides the engine: `piecewise` has ReLU's kin, `smooth` with `closed` and `logistic` has
erf, tanh and their kin, and `general` has any function, which `examination` then studies.
"""
