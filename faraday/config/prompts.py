"""Prompts are files with `$name` placeholders, so that a user's own can stand in for any of them."""

from pathlib import Path
from string import Template

from faraday.errors import FaradayError

_MAX_BYTES = 200_000


def read_text(path: Path, kind: str, max_bytes: int) -> str:
    """Read a user's UTF-8 file of bounded size. `kind` is what a message calls it."""
    try:
        if path.stat().st_size > max_bytes:
            raise FaradayError(f"The {kind} {path} is over the limit of {max_bytes:,} bytes.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise FaradayError(f"The {kind} {path} can't be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise FaradayError(f"The {kind} {path} is not UTF-8 text. Save it as UTF-8.") from None


def read_prompt(path: Path) -> str:
    text = read_text(path, "prompt", _MAX_BYTES)
    if not text.strip():
        raise FaradayError(f"The prompt {path} is empty.")
    return text


def read_template(path: Path, placeholders: tuple[str, ...]) -> Template:
    """Read a prompt, and refuse unknown placeholders.

    Fill it with `safe_substitute`, which leaves a `$` alone where no name follows it.
    """
    template = Template(read_prompt(path))
    if unknown := [name for name in template.get_identifiers() if name not in placeholders]:
        known = ", ".join(f"${name}" for name in placeholders)
        raise FaradayError(f"The prompt {path} uses ${unknown[0]}. It may use {known}, and $$ for a $ sign.")
    return template
