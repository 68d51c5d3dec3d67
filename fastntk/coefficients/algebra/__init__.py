"""The coefficients of sums and products of kernels, from those of their parts."""
