"""Applies a patch to files: all of it, or none."""

import codecs
import os
from contextlib import ExitStack

from . import patch_format
from .files import create, open_regular
from .wire import Refusal

_MAX_BYTES = 16 << 20
_MAX_FILES = 500
# These codecs keep the mark as a character. UTF-32's comes first, since it starts like UTF-16's.
_WIDE_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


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
                _update(section, transaction)
            letter = "M" if section.action == "Update" else section.action[0]
            summary.append(f"{letter} {section.move_to or section.path}")
    return "\n".join(summary)


def _update(section: patch_format.Section, transaction: "_Transaction") -> None:
    text, encoding = _read(section.path)
    content = patch_format.updated(section, text).encode(encoding, errors="surrogateescape")
    destination = section.move_to or section.path
    is_moved = _place(destination) != _place(section.path)
    if is_moved and os.path.lexists(destination):
        raise Refusal(
            f"{section.path} can't be moved to {destination}, which exists. "
            f"To replace it, put '*** Delete File: {destination}' before the move."
        )
    transaction.write(destination, content, mode_of=section.path)
    if is_moved:
        transaction.remove(section.path)


def _place(path: str) -> tuple[str, str]:
    return os.path.realpath(os.path.dirname(path)), os.path.basename(path)


def _read(path: str) -> tuple[str, str]:
    """A file's text, and the encoding that gives its bytes back."""
    with open_regular(path) as file:
        content = file.read(_MAX_BYTES + 1)
    if len(content) > _MAX_BYTES:
        raise Refusal(f"{path} is over {_MAX_BYTES >> 20} MB, too large to patch.")
    encoding = next((name for mark, name in _WIDE_ENCODINGS.items() if content.startswith(mark)), "utf-8")
    text = content.decode(encoding, errors="surrogateescape" if encoding == "utf-8" else "strict")
    if "\0" in text[:8192]:
        raise Refusal(f"{path} is a binary file.")
    return text, encoding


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
