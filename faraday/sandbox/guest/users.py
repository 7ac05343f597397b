"""The users of a task's own image. There the guest stays root, and acts for one user at a time."""

import os
from contextlib import suppress

from .files import open_regular
from .privileges import access_files_as
from .wire import Refusal

_TABLE_BYTES = 1 << 20


class User:
    """A user as Docker names one: NAME or UID, and optionally :GROUP or :GID."""

    def __init__(self, spelling: str) -> None:
        user, _, group = spelling.partition(":")
        groups = _rows("/etc/group", 4)
        # Root doesn't depend on the table, which a command may have rewritten.
        own = [["root", "", "0", "0", "", "/root"]] * (user in ("root", "0"))
        row = _find(own or _rows("/etc/passwd", 6), user, "user")
        name, self.home = (row[0], row[5]) if row else ("", "/")
        self.uid, self.gid = (int(row[2]), int(row[3])) if row else (int(user), 0)
        if group:
            self.gid = int(found[2] if (found := _find(groups, group, "group")) else group)
        self.groups = [int(row[2]) for row in groups if name and not group and name in row[3].split(",")]

    def own_this_process(self) -> None:
        os.setgroups(self.groups)
        os.setresgid(self.gid, self.gid, self.gid)
        os.setresuid(self.uid, self.uid, self.uid)

    def own_this_thread(self) -> None:
        """Let the calling thread reach only the files that this user can."""
        os.setgroups(self.groups)
        access_files_as(self.uid, self.gid)


def _find(rows: list[list[str]], key: str, kind: str) -> list[str] | None:
    """The row with this name or number. A number needs none."""
    if (row := next((row for row in rows if key in (row[0], row[2])), None)) or key.isdigit():
        return row
    raise Refusal(f"The image has no {kind} named {key}.")


def _rows(path: str, columns: int) -> list[list[str]]:
    with suppress(OSError, Refusal), open_regular(path) as file:
        rows = [line.split(":") for line in file.read(_TABLE_BYTES).decode(errors="replace").splitlines()]
        return [row for row in rows if len(row) >= columns and row[2].isdigit()]
    return []
