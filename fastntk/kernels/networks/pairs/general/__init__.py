"""The Gram entries of networks of any activation.

`step` is the dense part of a layer. What the activation makes of a pair is laid out in `columns`.
It comes from `closed_forms` if there are some, and else from `quadrature`, for many pairs by way of
`patches`, and with `tiny_angles` for the smallest angles.
"""
