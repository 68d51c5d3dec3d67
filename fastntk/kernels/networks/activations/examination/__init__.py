"""What is found out about an activation from its function alone.

`shape.Shape` is the result, and the place to start reading. It rests on `cells`, a piecewise
Chebyshev fit. `panels` and `precise` take Gaussian means over those cells, in floats and beyond.
"""
