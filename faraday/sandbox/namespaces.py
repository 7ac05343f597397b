"""Finds the kernel setting that keeps a runtime from making namespaces, and words the narrowest fix."""

import re
from contextlib import suppress
from os import geteuid
from pathlib import Path

SYSCTL = Path("/proc/sys")

_KINDS = {
    "user": "user",
    "mnt": "mount",
    "pid": "process",
    "net": "network",
    "ipc": "IPC",
    "uts": "host name",
    "cgroup": "cgroup",
}
_ENOUGH = 15_000
# Ubuntu's setting stays on once a program is allowed, so alone it explains no failure.
_REFUSED = re.compile(r"namespace|[ug]id.?map|setgroups|RTM_NEW|loopback", re.IGNORECASE)


def namespace_fix(program: str, executable: str | None, failure: str) -> str | None:
    """What to do about a runtime that failed with these words, if a setting of this machine explains it.

    `executable` is the file that makes the user namespace, or None where that is a daemon's work.
    """
    is_root = geteuid() == 0 or executable is None  # Root needs no user namespace.
    kinds = [kind for kind in _KINDS if kind != "user" or not is_root]
    if forbidden := [kind for kind in kinds if _setting(f"user.max_{kind}_namespaces") == "0"]:
        return (
            f"This machine allows no {' or '.join(_KINDS[kind] for kind in forbidden)} namespaces. "
            + _allow(*(f"user.max_{kind}_namespaces={_ENOUGH}" for kind in forbidden))
        )
    if is_root or not _REFUSED.search(failure):
        return None
    if _setting("kernel.unprivileged_userns_clone") == "0":
        return "User namespaces are refused here. " + _allow("kernel.unprivileged_userns_clone=1")
    if _setting("kernel.apparmor_restrict_unprivileged_userns") == "1":
        # Turning the setting off would also work, but for every program on the machine.
        file = f"/etc/apparmor.d/faraday-{program}"
        return (
            f"AppArmor refuses user namespaces here, as on Ubuntu 24.04. "
            f"To allow them for {program} alone, run:\n"
            f"sudo tee {file} <<'EOF'\n"
            f'abi <abi/4.0>,\nprofile faraday-{program} "{executable}" flags=(unconfined) {{\n  userns,\n}}\n'
            f"EOF\nsudo apparmor_parser -r {file}"
        )
    return None


def _allow(*settings: str) -> str:
    return f"To allow them, run: sudo sysctl -w {' '.join(settings)}"


def _setting(name: str) -> str | None:
    with suppress(OSError):
        return SYSCTL.joinpath(*name.split(".")).read_text().strip()
    return None
