"""The three engines, each of which joins its part of `sphere` to its part of `pairs`."""
