"""What every section of the settings shares, and the kinds of value that they take."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        """Accept a choice in any case, and never take `true` for the number 1."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        kinds = (annotation, *get_args(annotation))
        if isinstance(value, bool) and bool not in kinds:
            raise ValueError("it takes neither true nor false. If that is a name, put it in quotes")
        is_choice = any(get_origin(kind) is Literal for kind in kinds)
        return value.strip().lower() if is_choice and isinstance(value, str) else value


def _not_blank(value: Any) -> Any:
    if value == "":
        raise ValueError("a path can't be empty")
    return str(value) if isinstance(value, int | float) else value


def _absolute(path: str | Path) -> Path:
    return Path(path).expanduser().absolute()


def _part(value: str) -> str:
    file, _, name = value.strip().rpartition(":")
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError("give file.py:Name")
    return f"{_absolute(file)}:{name}"


def name_or_part(*names: str) -> AfterValidator:
    """A validator for one of these names, or a user's class as `file.py:Name`."""

    def check(value: str) -> str:
        if value.strip().lower() in names:
            return value.strip().lower()
        if ":" not in value:
            raise ValueError(f"give {', '.join(names)} or file.py:Name")
        return _part(value)

    return AfterValidator(check)


def name_or_file(*names: str) -> AfterValidator:
    def check(value: str) -> str:
        if value.strip().lower() in names:
            return value.strip().lower()
        if not set(value) & {"/", "."}:
            raise ValueError(f"give {', '.join(names)} or a file's path")
        return str(_absolute(value))

    return AfterValidator(check)


def _url(value: str) -> str:
    url = urlsplit(value.strip())
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError("give a URL such as http://HOST:8000/v1")
    if url.username or url.password or url.query or url.fragment:
        raise ValueError("the URL is stored with the run, so it takes no password or query. Use key_env")
    return url.geturl().rstrip("/")


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Z_][A-Z0-9_]{0,63}", value):
        raise ValueError("give the name of an environment variable, in capitals, and never the key itself")
    return value


UserPath = Annotated[Path, BeforeValidator(_not_blank), AfterValidator(_absolute)]
Text = Annotated[str, Field(min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]
Part = Annotated[str, AfterValidator(_part)]
Url = Annotated[str, AfterValidator(_url)]
Variable = Annotated[str, AfterValidator(_variable)]
