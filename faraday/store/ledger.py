"""What a run has spent on models, in one file for each writer.

A request has two lines. The first is written before it's sent, counts it, and holds an estimate of its cost.
The second holds what it used. Where that is missing, as after a kill, the estimate counts in its place.
"""

import json
import threading
import time
import uuid
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property, reduce
from itertools import accumulate, takewhile
from operator import itemgetter
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from faraday.errors import FaradayError
from faraday.store.sweep_folder import SweepFolder
from faraday.store.versioned import FORMAT, check_format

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

    @property
    def tokens_in(self) -> int:
        return self.input_tokens + self.cached_tokens + self.cache_write_tokens

    @property
    def unpriced_tokens(self) -> int:
        """Tokens in and out, if their price is unknown. In a sum, priced requests must be kept apart."""
        return self.tokens_in + self.output_tokens if self.unpriced else 0

    def __str__(self) -> str:
        known = "under $0.01" if 0 < self.usd < 0.005 else f"${self.usd:,.2f}"
        if not self.unpriced:
            cost = known
        elif self.unpriced == self.requests:
            cost = "price unknown"
        else:
            cost = f"{known}, and the price of {self.unpriced:,} of {self.requests:,} requests is unknown"
        cached = f", {self.cached_tokens:,} of them cached" if self.cached_tokens else ""
        return f"{cost} ({self.tokens_in:,} tokens in{cached}; {self.output_tokens:,} out)"


_FIELDS = tuple(Spending.__dataclass_fields__)
_amounts = itemgetter(*_FIELDS)
_Amounts = tuple[Any, ...]  # a Spending's fields, which are quicker to sum like this


class Counted(NamedTuple):
    """What counts against `run.max_usd` and `run.max_unpriced_tokens`."""

    usd: float = 0.0
    unpriced_tokens: int = 0

    def plus(self, other: "Counted | Spending") -> "Counted":
        return Counted(self.usd + other.usd, self.unpriced_tokens + other.unpriced_tokens)


class SentRequest(NamedTuple):
    """What the two lines of a request share."""

    id: str
    purpose: str
    role: str
    model: str


class _Line(NamedTuple):
    key: tuple[str, str]  # purpose and role
    amounts: _Amounts
    request: str | None
    estimate: _Amounts | None


class Ledger:
    """Records and sums spending. Any number, on any nodes, may share a folder and read each other's lines."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._file: Path | None = None
        self._unwritten: deque[dict[str, Any]] = deque()
        self._writing, self._lock = threading.Lock(), threading.Lock()  # so that both can be left to threads
        self._read_to: dict[Path, int] = {}
        self._total, self._unpriced_tokens = Spending(), 0
        self._sums: defaultdict[tuple[str, str], Spending] = defaultdict(Spending)  # by purpose and role
        self._estimates: dict[str, tuple[tuple[str, str], Spending]] = {}  # of requests with no second line
        # A writer that changed files may have its second lines read first.
        self._ended_early: set[str] = set()
        self._siblings: dict[Path, Ledger] = {}
        self._siblings_spent, self._siblings_due = Counted(), 0.0

    def __reduce__(self) -> tuple[type["Ledger"], tuple[Path]]:
        """Pickle only the folder, since a copy in another process is another writer."""
        return Ledger, (self._folder,)

    def add(self, purpose: str, role: str, model: str, spending: Spending) -> None:
        """Write spending that is already known, as one line."""
        self._queue({"purpose": purpose, "role": role, "model": model}, spending)
        self.flush()

    def begin(self, purpose: str, role: str, model: str, estimate: Spending) -> SentRequest:
        """Queue a request's first line. Send the request only after `flush`."""
        request = SentRequest(uuid.uuid4().hex[:16], purpose, role, model)
        self._queue(request._asdict(), Spending(requests=1), estimate=asdict(replace(estimate, requests=0)))
        return request

    def end(self, request: SentRequest, used: Spending, status: int | None) -> None:
        """Queue a request's second line. `status` is the provider's, if it gave one."""
        self._queue(request._asdict(), replace(used, requests=0), status=status)

    def _queue(self, names: dict[str, str], spending: Spending, **more: object) -> None:
        self._unwritten.append(
            {"format": FORMAT, "time": round(time.time())} | names | asdict(spending) | more
        )

    def flush(self) -> None:
        """Write the queued lines. Those that an OSError leaves unwritten stay queued."""
        with self._writing:
            if not self._unwritten:
                return
            if self._file is None:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._file = self._folder / f"{uuid.uuid4().hex}.jsonl"
            try:
                # Closing the file is what shows the lines to other NFS clients.
                with self._file.open("a") as file:
                    for _ in range(len(self._unwritten)):
                        file.write(json.dumps(self._unwritten[0], separators=(",", ":")) + "\n")
                        file.flush()
                        self._unwritten.popleft()
            except OSError:
                self._file = None  # it may end in half a line, which the next must not continue
                raise

    def total(self) -> Spending:
        with self._lock:
            self._catch_up()
            return sum((estimate for _, estimate in self._estimates.values()), self._total)

    @cached_property
    def sweep(self) -> SweepFolder | None:
        return SweepFolder.around(self._folder.parent)

    @property
    def spender(self) -> str:
        """Whose spending `run.max_usd` caps."""
        return "sweep" if self.sweep else "run"

    def counted(self) -> Counted:
        """What counts against the cap. In a sweep, that includes the others', a few seconds late."""
        with self._lock:
            if self.sweep and time.monotonic() >= self._siblings_due:
                for folder in set(self.sweep.ledgers()) - {self._folder, *self._siblings}:
                    self._siblings[folder] = Ledger(folder)
                others = (other._own_count() for other in self._siblings.values())
                self._siblings_spent = reduce(Counted.plus, others, Counted())
                self._siblings_due = time.monotonic() + _SIBLING_SECONDS
        return self._own_count().plus(self._siblings_spent)

    def capped_usd(self) -> float:
        return self.counted().usd

    def _own_count(self) -> Counted:
        with self._lock:
            self._catch_up()
            estimates = (estimate for _, estimate in self._estimates.values())
            return reduce(Counted.plus, estimates, Counted(self._total.usd, self._unpriced_tokens))

    def by_role(self, purpose_prefix: str = "") -> dict[str, Spending]:
        roles: defaultdict[str, Spending] = defaultdict(Spending)
        for (purpose, role), spending in self._entries():
            if purpose.startswith(purpose_prefix):
                roles[role] += spending
        return dict(sorted(roles.items()))

    def usd_under(self, prefixes: Iterable[str]) -> dict[str, float]:
        """The dollars for each of these beginnings of a purpose, which end in a slash, from one reading."""
        usd = dict.fromkeys(prefixes, 0.0)
        for (purpose, _), spending in self._entries():
            for prefix in accumulate(f"{part}/" for part in purpose.split("/")[:-1]):
                if prefix in usd:
                    usd[prefix] += spending.usd
        return usd

    def _entries(self) -> list[tuple[tuple[str, str], Spending]]:
        with self._lock:
            self._catch_up()
            return [*self._sums.items(), *self._estimates.values()]

    def _catch_up(self) -> None:
        self.flush()
        for path in sorted(self._folder.glob("*.jsonl")):
            with path.open("rb") as file:
                file.seek(self._read_to.setdefault(path, 0))
                while self._read_some(path, file):
                    pass

    def _read_some(self, path: Path, file: BinaryIO) -> bool:
        """Add up the file's next whole lines. Returns whether there may be more."""
        raw, offset = file.readlines(_BYTES_AT_ONCE), self._read_to[path]
        lines = []
        for text in takewhile(_is_whole, raw):
            lines.append(_parse(text, path, offset))
            offset += len(text)
        rows: defaultdict[tuple[tuple[str, str], bool], list[_Amounts]] = defaultdict(list)
        for line in lines:
            rows[line.key, bool(line.amounts[-1])].append(line.amounts)  # the unpriced are summed apart
            if line.request:
                self._match(line.request, line)
        for (key, _), group in rows.items():
            spending = Spending(*map(sum, zip(*group, strict=True)))
            self._sums[key] += spending
            self._total += spending
            self._unpriced_tokens += spending.unpriced_tokens
        self._read_to[path] = offset
        return 0 < len(lines) == len(raw)

    def _match(self, request: str, line: _Line) -> None:
        """Hold a request's estimate until its second line is read."""
        if line.estimate is None:
            if self._estimates.pop(request, None) is None:
                self._ended_early.add(request)
        elif request not in self._ended_early:
            self._estimates[request] = line.key, Spending(*line.estimate)


def _is_whole(line: bytes) -> bool:
    """Whether a line is complete. Its writer may have died in it, and NFS shows unsent bytes as zeros."""
    return line.endswith(b"\n") and b"\0" not in line


def _parse(line: bytes, path: Path, offset: int) -> _Line:
    try:
        entry = json.loads(line.decode())
        check_format(path, entry["format"])
        estimate = _amounts(entry["estimate"]) if "estimate" in entry else None
        return _Line((entry["purpose"], entry["role"]), _amounts(entry), entry.get("id"), estimate)
    except (ValueError, KeyError, TypeError):
        raise FaradayError(f"The line at byte {offset:,} of {path} is damaged. Fix or delete it.") from None
