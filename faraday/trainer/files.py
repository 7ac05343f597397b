"""Reads and writes the files of models and adapters, and says which one is at fault when it can't."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from faraday.errors import FaradayError


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from error
    if not isinstance(content, dict):
        raise _unreadable(path, "it is not a JSON object")
    return content


@contextmanager
def open_tensors(path: Path) -> Iterator[Any]:
    try:
        file = safe_open(path, framework="pt")
    except (OSError, SafetensorError) as error:
        raise _unreadable(path, error) from error
    with file:
        yield file


@contextmanager
def writing_in(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise FaradayError(
            f"Can't write in {folder.parent} ({error}). Make room there, and the same command resumes."
        ) from None


def save_tensors(tensors: dict[str, Any], path: Path, metadata: dict[str, str]) -> None:
    """Write a safetensors file with a new file's usual permissions. The library's own are 600."""
    from safetensors.torch import save_file  # it imports torch

    save_file(tensors, path, metadata=metadata)
    path.chmod(new_file_mode(path.parent))


def new_file_mode(folder: Path) -> int:
    """The mode that the umask, or the folder's default ACL, gives a file that is made in it."""
    (probe := folder / f".{uuid.uuid4().hex}").touch()
    try:
        return probe.stat().st_mode
    finally:
        probe.unlink()


def require_empty(folder: Path) -> None:
    if not folder.is_dir() or any(folder.iterdir()):
        raise FaradayError(f"{folder} must be an existing, empty folder, so that nothing is overwritten.")


def _unreadable(path: Path, cause: object) -> FaradayError:
    return FaradayError(f"Can't read {path} ({cause}). Check the path, or copy or download the folder again.")
