"""How much memory a sandbox can count on, and so whose fault it is when the kernel kills its processes."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

_CGROUPS = Path("/sys/fs/cgroup")
_LIMIT_FILES = {"": "memory.max", "memory": "memory.limit_in_bytes"}  # by controller, in versions 2 and 1
_MACHINE_PARTS = 4


def memory_share(limit_mb: int) -> int:
    """In bytes. On a small machine it's less than the limit, since one sandbox could exhaust the machine."""
    return min(limit_mb << 20, _machine_bytes() // _MACHINE_PARTS)


@cache
def _machine_bytes() -> int:
    """The machine's memory, or less if this process is in a container or a SLURM job with a limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            inner = Path(group.lstrip("/"))
            for folder in (inner, *inner.parents) if controller in _LIMIT_FILES else ():
                with suppress(OSError, ValueError):  # no such file, or "max"
                    limits.append(
                        int((_CGROUPS / controller / folder / _LIMIT_FILES[controller]).read_text())
                    )
    return min(limits)
