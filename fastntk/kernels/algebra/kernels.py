"""The names by which stored pickles find sums, products and normalised kernels."""

from fastntk.kernels.combinations import Normalized, Product, Sum

__all__ = ["Normalized", "Product", "Sum"]
