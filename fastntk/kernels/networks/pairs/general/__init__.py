"""The Gram entries of networks of any activation."""
