"""The coefficients of networks of any activation."""
