"""Mercer eigenvalues on the sphere or the cube, from any kernel's coefficients."""
