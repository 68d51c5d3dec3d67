"""The activations. Each is a class that answers for itself, and has a row in `catalogue`."""
