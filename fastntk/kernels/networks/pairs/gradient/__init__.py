"""The gradients of a network's kernel in its first row, for all engines' networks alike.

`step` takes a pair through a layer together with two derivatives: by the length of x, and by the
cosine between the rows. `activated` has what the activations give to that, `plan` the numbers of
each layer, and `walk` the loop. The few pairs that float64 leaves in doubt go to `precise`.
"""
