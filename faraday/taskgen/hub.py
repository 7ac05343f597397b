"""The folder of a set that a command's argument names, which may be on the Hugging Face Hub."""

from pathlib import Path

from pydantic import ValidationError

from faraday.config.settings import TaskSettings
from faraday.errors import FaradayError


def fetch_named_set(name: str) -> Path:
    """The set's folder, downloaded if need be. `name` may be whatever `tasks.path` may."""
    try:
        tasks = TaskSettings(path=name)
    except ValidationError as error:
        raise FaradayError(f"{name!r}: {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None
    return tasks.folder
