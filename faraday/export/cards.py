"""The README of a dataset or a model, as the Hugging Face Hub reads it."""

import re
from pathlib import Path
from typing import Any

import yaml


def write_card(folder: Path, facts: dict[str, Any], *paragraphs: str) -> None:
    header = yaml.safe_dump(facts, sort_keys=False, allow_unicode=True)
    text = "\n\n".join([f"---\n{header}---", *filter(None, paragraphs)])
    (folder / "README.md").write_text(text + "\n", encoding="utf-8", errors="replace")


def code(value: object) -> str:
    """Markdown that shows a user's text as it is, also in a table."""
    return "`" + re.sub(r"[`|\s]+", " ", str(value)).strip() + "`"


def public_name(name: str) -> str:
    """Without the folders of whoever trained it, since a card gets published."""
    is_path = name.startswith(("/", ".", "~")) or name.count("/") > 1 or Path(name).exists()
    return Path(name).name if is_path else name


def table(rows: dict[str, object]) -> str:
    return "\n".join(["| | |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())])
