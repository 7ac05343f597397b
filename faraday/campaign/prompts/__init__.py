"""What a campaign's agents and advisers are told."""

from collections.abc import Mapping
from pathlib import Path
from string import Template

from faraday.config.prompts import read_prompt
from faraday.judge.quoting import quote, shorten


def prompt(name: str, /, **values: object) -> str:
    return Template(read_prompt(Path(__file__).with_name(f"{name}.md"))).safe_substitute(values).strip()


def sections(texts: Mapping[str, str], chars: int) -> list[str]:
    """Each text as a quotation under its heading, cut to about `chars`."""
    return [f"## {heading}\n\n{shorten(quote(text), chars)}" for heading, text in texts.items()]
