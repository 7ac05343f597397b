"""Applies a patch to files: all of it, or none."""

import os
from contextlib import ExitStack

from . import patch_format
from .files import create, open_text
from .wire import Refusal

_MAX_BYTES = 16 << 20
_MAX_FILES = 500


def apply_patch(patch: str) -> str:
    if len(patch) > _MAX_BYTES:
        raise Refusal(f"The patch is over {_MAX_BYTES >> 20} MB.")
    sections = patch_format.parse(patch)
    if len(sections) > _MAX_FILES:
        raise Refusal(f"The patch changes more than {_MAX_FILES} files.")
    summary = ["Success. Updated the following files:"]
    with _Transaction() as transaction:
        for section in sections:
            if section.action == "Add":
                transaction.write(section.path, patch_format.added(section).encode(), mode_of=section.path)
            elif section.action == "Delete":
                transaction.remove(section.path)
            else:
                text = patch_format.updated(section, _read(section.path))
                destination = section.move_to or section.path
                transaction.write(destination, text.encode(errors="surrogateescape"), mode_of=section.path)
                if os.path.realpath(destination) != os.path.realpath(section.path):
                    transaction.remove(section.path)
            letter = "M" if section.action == "Update" else section.action[0]
            summary.append(f"{letter} {section.move_to or section.path}")
    return "\n".join(summary)


def _read(path: str) -> str:
    with open_text(path) as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise Refusal(f"{path} is over {_MAX_BYTES >> 20} MB, too large to patch.")
    return content.decode(errors="surrogateescape")


class _Transaction:
    """Old files are only set aside until the block ends, and an error puts them back."""

    def __init__(self) -> None:
        self._undo = ExitStack()
        self._set_aside: list[str] = []

    def __enter__(self) -> "_Transaction":
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        if error:
            self._undo.close()
        else:
            for path in self._set_aside:
                os.unlink(path)

    def remove(self, path: str) -> None:
        os.lstat(path)  # So that an error names the path that the patch gave.
        if os.path.isdir(path) and not os.path.islink(path):
            raise Refusal(f"{path} is a folder.")
        aside = os.path.join(os.path.realpath(os.path.dirname(path)), f".patch-{os.urandom(8).hex()}")
        try:
            os.rename(path, aside)
        except OSError as error:
            raise Refusal(f"{path} can't be changed: {error.strerror}.") from None
        self._undo.callback(os.rename, aside, path)
        self._set_aside.append(aside)

    def write(self, path: str, content: bytes, mode_of: str) -> None:
        mode = os.stat(mode_of).st_mode & 0o777 if os.path.isfile(mode_of) else 0o644
        path = os.path.realpath(path)
        if os.path.lexists(path):
            self.remove(path)
        self._make_folder(os.path.dirname(path))
        with create(path, mode) as file:
            self._undo.callback(os.unlink, path)
            file.write(content)

    def _make_folder(self, path: str) -> None:
        if not os.path.isdir(path):
            self._make_folder(os.path.dirname(path))
            os.mkdir(path)
            self._undo.callback(os.rmdir, path)
