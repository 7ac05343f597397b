"""The policy's prompts: `full` for capable models, `short` for one that the warm start has taught."""

import textwrap
from importlib.resources import files
from string import Template

from faraday.config.settings import Settings
from faraday.records.episode import Message

_SHORT_CAPTION_CHARS = 160


def prompt_template(name: str) -> str:
    return (files(__name__) / f"{name}.md").read_text(encoding="utf-8")


def task_prompt(settings: Settings, caption: str) -> list[Message]:
    """A template is the system message, a line of three dashes, and the user message."""
    if settings.rollout.prompt == "short":
        caption = textwrap.shorten(caption, _SHORT_CAPTION_CHARS)  # caption.md still holds all of it
    values = {
        "caption": caption,
        "minutes": f"{settings.rollout.minutes:g}",
        "memory": settings.sandbox.memory_mb,
    }
    system, user = prompt_template(settings.rollout.prompt).split("\n---\n")
    return [
        Message(role="system", content=system.strip()),
        Message(role="user", content=Template(user).substitute(values).strip()),
    ]
