"""The hosts that a run's sandboxes asked for and the allow-list lacks, so that the user can add them."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

_FILE = "refused_hosts.txt"
_SHOWN = 10


def record_refused_hosts(folder: Path, hosts: Collection[str]) -> None:
    """Add one sandbox's hosts, a line each. The list is only advice, so a failure here costs no episode."""
    with suppress(OSError), (folder / _FILE).open("ab", buffering=0) as file:
        file.write("".join(f"{host}\n" for host in hosts).encode())  # at once, since nodes share the file


def refused_hosts_summary(folder: Path) -> list[str]:
    """Lines for the end of a command, with the hosts that most sandboxes asked for, if there are any."""
    path = folder / _FILE
    counts = Counter(path.read_text(errors="replace").split() if path.is_file() else ())
    if not counts:
        return []
    hosts = ", ".join(f"{host} ({count:,})" for host, count in counts.most_common(_SHOWN))
    more = f", and {len(counts) - _SHOWN:,} more in {path}" if len(counts) > _SHOWN else ""
    return [
        f"Refused hosts (sandboxes that asked): {hosts}{more}",
        "  Add those that serve packages or data, and no papers, with sandbox.allowed_hosts=[HOST,...].",
    ]
