"""Sums, products and normalised kernels. `operations` makes them, for the operators of a kernel."""
