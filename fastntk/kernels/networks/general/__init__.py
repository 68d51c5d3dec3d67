"""The engine of networks of any activation, which is known only by its values in mpmath."""
