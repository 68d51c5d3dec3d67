"""Validation campaigns: many random kernels against mpmath, on any executor, resumable.

`runner` hands out the cases, `journal` keeps their records in a file, and `summary` reports them.
`cases` runs one case. It takes its kernel from `draws`, `families`, `networks` and `formulas`, and
the orders, degrees and rows to check from `places` and `rows`. `activations`, `comparisons`,
`curves` and `fits` each draw and check one further thing. docs/accuracy.md lists all the checks.
"""

from fastntk.campaign.journal import read
from fastntk.campaign.runner import run
from fastntk.campaign.summary import Summary

__all__ = ["Summary", "read", "run"]
