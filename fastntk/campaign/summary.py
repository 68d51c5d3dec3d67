"""What a campaign found."""

import dataclasses
import re
from typing import Any, TypeAlias

from fastntk._runtime.version import __version__
from fastntk.validation import Check, worst

Record: TypeAlias = dict[str, Any]

_SLASHED_LIST = re.compile(r"(?<==)[\w.+-]+(?:/[\w.+-]+)+")


def respelled(text: str) -> str:
    """Put the lists in kernels' words in brackets. Release 0.3.0 joined their entries with a /."""
    return _SLASHED_LIST.sub(lambda entries: f"[{entries[0].replace('/', ',')}]", text)


def checks_of(record: Record) -> list[Check]:
    """Return a record's checks, less any fields that a later version has added."""
    names = [field.name for field in dataclasses.fields(Check)]
    return [Check(**{name: check[name] for name in names}) for check in record["checks"]]


def _repeating(record: Record) -> str:
    command = f"fastntk validate --random 1 --seed {record['seed']} --first {record['case']}"
    return command if record["version"] == __version__ else f"{command}  # in {record['version']}"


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
            for check in checks_of(record):
                kinds.setdefault(check.kind, []).append((check, record))
        lines = [f"{len(self.records):,} kernels, {len(self.failures):,} failed"]
        for found in kinds.values():
            checks = [check for check, _ in found]
            top, record = found[checks.index(worst(checks))]
            total = dataclasses.replace(top, count=sum(check.count for check in checks))
            lines.append(f"{total} in case {record['case']}, {record['kernel']}")
        for record in self.failures:
            broken = [str(check) for check in checks_of(record) if not check.ok]
            lines.append(f"FAILED {record['kernel']}: {record['crash'] or '; '.join(broken)}")
            lines.append(f"  {_repeating(record)}")
        return respelled("\n".join(lines))
