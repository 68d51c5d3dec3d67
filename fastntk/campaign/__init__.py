"""Validation campaigns: many random kernels against mpmath, on any executor, resumable."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait

from fastntk._arguments import checks, limits
from fastntk._runtime.progress import track
from fastntk.campaign import journal
from fastntk.campaign.cases import run_case
from fastntk.campaign.journal import Record
from fastntk.validation import Check, worst

__all__ = ["Summary", "run"]

_IN_FLIGHT = 2048  # cases handed to the executor at a time


@dataclasses.dataclass(frozen=True)
class Summary:
    """A campaign's records, one for each case in order. Printing it gives the worst errors."""

    records: list[Record]

    @property
    def failures(self) -> list[Record]:
        return [record for record in self.records if not record["ok"]]

    @property
    def ok(self) -> bool:
        return not self.failures

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        kinds: dict[str, list[tuple[Check, Record]]] = {}
        for record in self.records:
            for check in record["checks"]:
                kinds.setdefault(check["kind"], []).append((Check(**check), record))
        lines = [f"{len(self.records):,} kernels, {len(self.failures):,} failed"]
        for found in kinds.values():
            checks = [check for check, _ in found]
            top, record = found[checks.index(worst(checks))]
            total = dataclasses.replace(top, count=sum(check.count for check in checks))
            lines.append(f"{total} in case {record['case']}, {record['kernel']}")
        for record in self.failures:
            broken = [str(c) for check in record["checks"] if not (c := Check(**check)).ok]
            lines.append(f"FAILED {record['kernel']}: {record['crash'] or '; '.join(broken)}")
            lines.append(
                f"  fastntk validate --random 1 --seed {record['seed']} --first {record['case']}"
            )
        return "\n".join(lines)


def _finished(seed: int, cases: Iterable[int], executor: Executor | None) -> Iterator[Record]:
    if executor is None:
        yield from (run_case(seed, case) for case in cases)
        return
    waiting = iter(cases)
    pending: set[Future[Record]] = set()
    try:
        while True:
            for case in itertools.islice(waiting, _IN_FLIGHT - len(pending)):
                pending.add(executor.submit(run_case, seed, case))
            if not pending:
                return
            done, pending = wait(pending, return_when=FIRST_COMPLETED)
            yield from (future.result() for future in done)
    finally:
        for future in pending:
            future.cancel()


def run(
    count: int,
    seed: int = 0,
    output: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    first: int = 0,
) -> Summary:
    """Check the coefficients, eigenvalues and Gram entries of random kernels against mpmath.

    Parameters
    ----------
    count, seed, first : int
        Run the cases `first` … `first + count − 1`. Each depends only on its number and the seed.
    output : path, optional
        Append a JSON line for each case, and skip the cases that the file already has. A file from
        another seed or version is refused.
    executor : concurrent.futures.Executor, optional
        Where the cases run; by default in this thread.

    Examples
    --------
    >>> fastntk.campaign.run(1, seed=0).ok
    True
    """
    count = checks.whole("count", count, 1, limits.CASES)
    seed, first = checks.whole("seed", seed, 0, 2**64), checks.whole("first", first, 0, 10**15)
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
