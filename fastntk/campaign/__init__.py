"""Validation campaigns: many random kernels against mpmath, on any executor, resumable."""

from fastntk.campaign.journal import read
from fastntk.campaign.runner import run
from fastntk.campaign.summary import Summary

__all__ = ["Summary", "read", "run"]
