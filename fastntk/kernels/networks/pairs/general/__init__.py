"""The Gram entries of networks of any activation.

`step` is the dense part of a layer. What the activation makes of a pair is its *outcome*, which is
laid out in `columns`. It comes from `closed_forms` if there are some. Otherwise `integrals` gives
each pair to the quickest of four methods that serves it:

    `mehler`        any activation, unless the two rows are nearly parallel or opposite
    `price`         such *near* pairs, if the activation is made of straight lines
    `tables`        near pairs, if it is smooth but for a kink at 0
    `quadrature`    all that is left, with `tiny_angles` for the smallest angles
"""
