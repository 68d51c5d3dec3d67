"""The command. It exits with 0, with 1 if a check or the work failed, or 2 on bad input.

`process` runs it. `parser` declares its arguments, and reads them with `numerals` and `words`.
`commands` has a function for each command, of which `validating` holds the longest. `output` and
`streams` deliver the results, and `executors` and `worker` spread the work over processes.
"""

from fastntk.cli.process import main, script

__all__ = ["main", "script"]
