"""The command. It exits with 0, with 1 if a check or the work failed, or 2 on bad input."""

from fastntk.cli.process import main, script

__all__ = ["main", "script"]
