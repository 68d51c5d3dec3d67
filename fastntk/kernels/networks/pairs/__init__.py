"""A network on pairs of rows: each engine's step on a pair, and the one loop over tiles."""
