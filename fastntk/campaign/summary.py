"""What a campaign found: its records, and the report that is printed of them."""

import dataclasses
import re
from collections.abc import Iterator
from typing import Any, TypeAlias

from fastntk._runtime.version import __version__
from fastntk.validation import Check, worst

Record: TypeAlias = dict[str, Any]  # of one case, as in its JSON line; docs/command.md has the keys

_SLASHED_LIST = re.compile(r"(?<==)[\w.+-]+(?:/[\w.+-]+)+")  # as in weight_var=2/1.5


def respelled(text: str) -> str:
    """Put the lists in kernels' words in brackets. Release 0.3.0 joined their entries with a /."""
    return _SLASHED_LIST.sub(lambda entries: f"[{entries[0].replace('/', ',')}]", text)


def checks_of(record: Record) -> list[Check]:
    """Return a record's checks, less any fields that a later version has added."""
    names = [field.name for field in dataclasses.fields(Check)]
    return [Check(**{name: check[name] for name in names}) for check in record["checks"]]


def _command_to_repeat(record: Record) -> str:
    command = f"fastntk validate --random 1 --seed {record['seed']} --first {record['case']}"
    return command if record["version"] == __version__ else f"{command}  # in {record['version']}"


def _worst_of_each_kind(records: list[Record]) -> Iterator[str]:
    """Yield a line for each kind of check, with the number of its values and the worst of them."""
    by_kind: dict[str, list[tuple[Check, Record]]] = {}
    for record in records:
        for check in checks_of(record):
            by_kind.setdefault(check.kind, []).append((check, record))
    for pairs in by_kind.values():
        checks = [check for check, _ in pairs]
        worst_check, record = pairs[checks.index(worst(checks))]
        overall = dataclasses.replace(worst_check, count=sum(check.count for check in checks))
        yield f"{overall} in case {record['case']}, {record['kernel']}"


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
        lines = [f"{len(self.records):,} kernels, {len(self.failures):,} failed"]
        lines.extend(_worst_of_each_kind(self.records))
        for record in self.failures:
            failed_checks = "; ".join(str(check) for check in checks_of(record) if not check.ok)
            lines.append(f"FAILED {record['kernel']}: {record['crash'] or failed_checks}")
            lines.append(f"  {_command_to_repeat(record)}")
        return respelled("\n".join(lines))
