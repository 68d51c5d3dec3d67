"""Gram matrices of users' rows, tile by tile, from any function that gives a tile's entries."""
