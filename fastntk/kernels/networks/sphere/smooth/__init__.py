"""The coefficients of networks with a smooth activation.

Scaling an input does not scale such an activation's output, so each layer has a variance of its own
that shapes it. That is why these networks do not share the layer of the piecewise linear ones.
"""
