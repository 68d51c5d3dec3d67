"""A network on the unit sphere: its coefficients, their tails and their laws, by engine."""
