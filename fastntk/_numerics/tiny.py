"""Two numbers so small that they change no result."""

# The imaginary part of f(x + ih) is h·f′(x), as h² rounds away (Squire and Trapp, 1998).
COMPLEX_STEP = 2.0**-80
NOT_ZERO = 1e-300  # is added to a denominator that may be 0
