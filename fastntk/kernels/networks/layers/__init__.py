"""The record of a network, and what its layers do alike on the sphere and to pairs of rows."""
