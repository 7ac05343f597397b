"""Who sandboxed code runs as when Faraday runs as root.

Root's uid is unsafe even without capabilities: it owns the host's device files, and RLIMIT_NPROC doesn't bind
it. So each workspace gets a uid of its own, from a range that no account is likely to use.
"""

import os
import platform
import re
import secrets
import stat
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from faraday.sandbox.guest.wire import WORKSPACE


def spare_ids() -> range:
    """The uids that sandboxes may run as. There are none unless this is root, with other uids mapped."""
    if os.geteuid() != 0:
        return range(0)
    mappings = [line.split() for line in Path("/proc/self/uid_map").read_text().splitlines()]
    count, first = max((int(count), int(first)) for first, _, count in mappings)
    end = min(first + count - 2, 2**31)  # The last two are reserved, and some tools take a uid as signed.
    return range(max(end - min(count // 2, 2**24), 1), end)


def counts_tasks_apart() -> bool:
    """Whether RLIMIT_NPROC binds one sandbox: by its spare uid, or from Linux 5.14 by its user namespace."""
    return bool(spare_ids()) or tuple(map(int, re.findall(r"\d+", platform.release())[:2])) >= (5, 14)


def chown_to_spare_user(workspace: Path, read_only: Mapping[str, Path], ids: range) -> tuple[int, int]:
    """Gives the workspace to a spare uid, lets the sandboxes' group use the mounts, and returns both ids."""
    uid, gid = workspace.stat().st_uid, ids[-1]
    if uid not in ids:
        uid = secrets.choice(ids)
        os.chown(workspace, uid, gid)
    for inside, source in read_only.items():
        # These folders lead to a mount point, and have just been checked to be real.
        for folder in PurePosixPath(inside).parents:
            if folder.is_relative_to(WORKSPACE):
                os.chown(workspace / folder.relative_to(WORKSPACE), uid, gid, follow_symlinks=False)
        mode = source.stat().st_mode
        rights = 0o6 if stat.S_ISSOCK(mode) else 0o5 if stat.S_ISDIR(mode) else 0o4
        if mode & rights != rights:
            # Through the group, which no account has, so that the host's other users gain nothing.
            os.chown(source, -1, gid)
            source.chmod(stat.S_IMODE(mode) | rights << 3)
    return uid, gid
