"""The layer of ReLU, leaky ReLU and abs, in closed form."""
