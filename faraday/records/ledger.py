"""What a run has spent on models: one line a request, in one file for each writer."""

import json
import threading
import time
import uuid
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO

from faraday.errors import FaradayError
from faraday.records.sweep_folder import SweepFolder

_FORMAT = 1
_BYTES_AT_ONCE = 1 << 20
_SIBLING_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Spending:
    requests: int = 0
    input_tokens: int = 0  # neither read from the provider's cache nor written to it
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0  # the part whose price is known
    unpriced: int = 0  # requests whose price is not

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(*(getattr(self, name) + getattr(other, name) for name in _FIELDS))

    def __str__(self) -> str:
        known = "under $0.01" if 0 < self.usd < 0.005 else f"${self.usd:,.2f}"
        if not self.unpriced:
            cost = known
        elif self.unpriced == self.requests:
            cost = "price unknown"
        else:
            cost = f"{known}, and the price of {self.unpriced:,} of {self.requests:,} requests is unknown"
        tokens_in = self.input_tokens + self.cached_tokens + self.cache_write_tokens
        cached = f", {self.cached_tokens:,} of them cached" if self.cached_tokens else ""
        return f"{cost} ({tokens_in:,} tokens in{cached}; {self.output_tokens:,} out)"


_FIELDS = tuple(Spending.__dataclass_fields__)
_amounts = itemgetter(*_FIELDS)


class Ledger:
    """Any number of ledgers, on any nodes, may share a folder. Each reads what all have written."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: Path | None = None
        self._lock = threading.Lock()  # so that a long first reading can be left to a thread
        self._read_to: dict[Path, int] = {}
        self._total = Spending()
        self._sums: defaultdict[tuple[str, str], Spending] = defaultdict(Spending)  # by purpose and role
        self._siblings: dict[Path, Ledger] = {}
        self._siblings_usd, self._siblings_due = 0.0, 0.0

    def __reduce__(self) -> tuple[type["Ledger"], tuple[Path]]:
        """A copy in another process is another writer."""
        return Ledger, (self._folder,)

    def add(self, purpose: str, role: str, model: str, spending: Spending) -> None:
        entry = {
            "format": _FORMAT,
            "time": round(time.time()),
            "purpose": purpose,
            "role": role,
            "model": model,
        }
        entry |= {name: getattr(spending, name) for name in _FIELDS}
        if self._file is None:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._file = self._folder / f"{uuid.uuid4().hex}.jsonl"
        try:
            # Closing the file is what shows the line to other NFS clients.
            with self._file.open("a") as file:
                file.write(json.dumps(entry, separators=(",", ":")) + "\n")
        except OSError:
            self._file = None  # it may end in half a line, which the next must not continue
            raise

    def total(self) -> Spending:
        with self._lock:
            self._catch_up()
            return self._total

    @cached_property
    def sweep(self) -> SweepFolder | None:
        return SweepFolder.around(self._folder.parent)

    @property
    def spender(self) -> str:
        """Whose spending `run.max_usd` caps."""
        return "sweep" if self.sweep else "run"

    def capped_usd(self) -> float:
        """What counts against `run.max_usd`. In a sweep, that includes the others', a few seconds late."""
        with self._lock:
            if self.sweep and time.monotonic() >= self._siblings_due:
                for folder in set(self.sweep.ledgers()) - {self._folder, *self._siblings}:
                    self._siblings[folder] = Ledger(folder)
                self._siblings_usd = sum(other.total().usd for other in self._siblings.values())
                self._siblings_due = time.monotonic() + _SIBLING_SECONDS
        return self.total().usd + self._siblings_usd

    def by_role(self, purpose_prefix: str = "") -> dict[str, Spending]:
        roles: defaultdict[str, Spending] = defaultdict(Spending)
        with self._lock:
            self._catch_up()
            for (purpose, role), spending in self._sums.items():
                if purpose.startswith(purpose_prefix):
                    roles[role] += spending
        return dict(sorted(roles.items()))

    def _catch_up(self) -> None:
        for path in sorted(self._folder.glob("*.jsonl")):
            with path.open("rb") as file:
                file.seek(self._read_to.setdefault(path, 0))
                while self._read_some(path, file):
                    pass

    def _read_some(self, path: Path, file: BinaryIO) -> bool:
        """Whether there may be more."""
        lines, offset = file.readlines(_BYTES_AT_ONCE), self._read_to[path]
        whole = list(takewhile(_is_whole, lines))
        rows: defaultdict[tuple[str, str], list[tuple[Any, ...]]] = defaultdict(list)
        for line in whole:
            key, row = _parse(line, path, offset)
            rows[key].append(row)
            offset += len(line)
        for key, group in rows.items():
            spending = Spending(*map(sum, zip(*group, strict=True)))
            self._sums[key] += spending
            self._total += spending
        self._read_to[path] = offset
        return 0 < len(whole) == len(lines)


def _is_whole(line: bytes) -> bool:
    """Its writer may be in the middle of it, or have died there. NFS shows bytes yet to arrive as zeros."""
    return line.endswith(b"\n") and b"\0" not in line


def _parse(line: bytes, path: Path, offset: int) -> tuple[tuple[str, str], tuple[Any, ...]]:
    try:
        entry = json.loads(line.decode())
        if entry["format"] != _FORMAT:
            raise FaradayError(f"{path} has format {entry['format']}. Read it with a newer Faraday.")
        return (entry["purpose"], entry["role"]), _amounts(entry)
    except (ValueError, KeyError, TypeError):
        raise FaradayError(f"The line at byte {offset:,} of {path} is damaged. Mend or delete it.") from None
