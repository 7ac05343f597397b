"""Reading stored files that carry a `format` number, and refusing newer or damaged ones."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from faraday.errors import FaradayError

FORMAT = 1  # every stored format is still at its first version
_RESTORE = "Restore it from a copy."

M = TypeVar("M", bound=BaseModel)


def check_format(source: Path | str, version: object) -> None:
    """Refuse data in a format that this release can't read. `source` names it in the message."""
    if version != FORMAT:
        raise FaradayError(
            f"{source} has format {version}, from a newer Faraday, and this one reads {FORMAT}. Upgrade it."
        )


def parse_record(source: Path, content: bytes, kind: type[M], fix: str = _RESTORE) -> M:
    """The record in this JSON. `fix` tells the user what to do if it is damaged."""
    try:
        return kind.model_validate_json(content)
    except ValidationError as error:
        check_format(source, _json_object(content).get("format", FORMAT))
        fault = error.errors()[0]
        field = ".".join(map(str, fault["loc"]))
        raise FaradayError(f"{source} is damaged: {field}{': ' * bool(field)}{fault['msg']}. {fix}") from None


def read_record(path: Path, kind: type[M], fix: str = _RESTORE) -> M | None:
    """The record in a JSON file, or None if there is no such file."""
    try:
        return parse_record(path, path.read_bytes(), kind, fix)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise _unreadable(path, error) from None


def require_record(path: Path, kind: type[M]) -> M:
    """The record in a JSON file that must exist."""
    if (record := read_record(path, kind)) is None:
        raise FaradayError(f"{path} is missing. {_RESTORE}")
    return record


def read_fields(path: Path, *keys: str) -> dict[str, Any]:
    """The object in a JSON file that must exist, and must have a format and these keys."""
    try:
        fields = _json_object(path.read_bytes())
    except OSError as error:
        raise _unreadable(path, error) from None
    check_format(path, fields.get("format", FORMAT))
    if not fields.keys() >= {"format", *keys}:
        raise FaradayError(f"{path} is damaged. {_RESTORE}")
    return fields


def is_json(text: bytes) -> bool:
    """Whether the text parses. An object or a list that was cut short doesn't."""
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _json_object(content: bytes) -> dict[str, Any]:
    """The JSON object in `content`, or an empty one if it holds anything else."""
    with suppress(ValueError, RecursionError):
        if isinstance(fields := json.loads(content), dict):
            return fields
    return {}


def _unreadable(path: Path, error: OSError) -> FaradayError:
    return FaradayError(f"{path} can't be read: {error.strerror}.")
