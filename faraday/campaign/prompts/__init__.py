"""What a campaign's agents and advisers are told."""

from pathlib import Path
from string import Template

from faraday.config.prompts import read_prompt


def prompt(name: str, /, **values: object) -> str:
    return Template(read_prompt(Path(__file__).with_name(f"{name}.md"))).safe_substitute(values).strip()
