"""A network on pairs of rows.

Each engine's folder has a `step`, which takes one pair through one layer and is a pure function,
and a `walk`, which keeps the arrays and loops over the layers. The `driver` hands all of them
their pairs, tile by tile.
"""
