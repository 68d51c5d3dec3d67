"""Numerical tools that know of no kernel: scaled and compensated numbers, fits, quadrature."""
