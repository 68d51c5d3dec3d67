"""The tables that the command writes: their contents, their formats, and their files."""
