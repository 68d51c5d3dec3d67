"""Running a campaign's cases on any executor, and keeping each as it finishes."""

import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait

from fastntk._arguments import checks, limits
from fastntk._runtime.progress import track
from fastntk.campaign import journal
from fastntk.campaign.cases import run_case
from fastntk.campaign.draws import drawable
from fastntk.campaign.summary import Record, Summary

_IN_FLIGHT = 2048  # cases handed to the executor at a time; a million futures would swamp it
_LARGEST_SEED = 2**64
_LAST_FIRST_CASE = 10**15  # a case's number stays exact for programs that read JSON into floats


def _finished(seed: int, cases: Iterable[int], executor: Executor | None) -> Iterator[Record]:
    """Run the cases, and yield each record as soon as it is there."""
    if executor is None:
        yield from (run_case(seed, case) for case in cases)
        return
    families = drawable()  # sent along, because a worker may have registered other families
    waiting = iter(cases)
    pending: set[Future[Record]] = set()
    try:
        while True:
            for case in itertools.islice(waiting, _IN_FLIGHT - len(pending)):
                pending.add(executor.submit(run_case, seed, case, families))
            if not pending:
                return
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            # A lost case raises, so it comes last, after the good records have been kept.
            for future in sorted(done, key=_is_lost):
                yield future.result()
    finally:
        for future in pending:
            future.cancel()


def _is_lost(future: Future[Record]) -> bool:
    return future.cancelled() or future.exception() is not None


def run(
    count: int,
    seed: int = 0,
    output: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    first: int = 0,
) -> Summary:
    """Check random kernels against mpmath, and their comparisons against brute force.

    Parameters
    ----------
    count, seed, first : int
        Run the cases `first` … `first + count − 1`. Each depends only on its number and the seed.
    output : path, optional
        Append a JSON line for each case, and skip the cases that the file already has. A file from
        another seed or version is refused, and so is one that another campaign is writing.
    executor : concurrent.futures.Executor, optional
        Where the cases run; by default in this thread.

    Raises
    ------
    OSError, MemoryError, ImportError
        If the machine fails. The case in hand is not recorded, so a rerun tries it again.

    Examples
    --------
    >>> fastntk.campaign.run(1, seed=2).ok
    True
    """
    count = checks.whole("count", count, 1, limits.CASES)
    seed = checks.whole("seed", seed, 0, _LARGEST_SEED)
    first = checks.whole("first", first, 0, _LAST_FIRST_CASE)
    if executor is not None and not isinstance(executor, Executor):
        raise TypeError(f"executor must be a concurrent.futures.Executor, not {executor!r}")
    cases = range(first, first + count)
    with journal.resume(output, seed) as (earlier, append):
        records = {record["case"]: record for record in earlier}
        missing = [case for case in cases if case not in records]
        for record in track(_finished(seed, missing, executor), "kernels", len(missing)):
            journal.check_origin(record, seed, "a worker's result")
            append(record)
            records[record["case"]] = record
    return Summary([records[case] for case in cases])
