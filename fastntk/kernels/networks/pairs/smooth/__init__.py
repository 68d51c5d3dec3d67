"""The Gram entries of networks with a smooth activation."""
