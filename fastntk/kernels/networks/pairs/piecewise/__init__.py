"""The Gram entries of ReLU, leaky ReLU and abs networks."""
