"""The coefficients of ReLU, leaky ReLU and abs networks."""
