"""Mercer eigenvalues on the sphere, from any kernel's coefficients, and their multiplicities."""
