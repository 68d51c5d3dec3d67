"""The engine of networks whose activations are piecewise linear."""
