"""Rubrics: a text for each task, which a judge is given beside the rollout."""

import re
from pathlib import Path
from typing import Any, Protocol

from faraday.config.endpoints import Endpoint
from faraday.config.prompts import read_prompt
from faraday.gateway.server import Gateway
from faraday.store.versioned import check_format

_FORMAT = 1
_HEADER = re.compile(r"\A\s*<!-- faraday rubric format=(\d+) key=(\w+).*?-->", re.DOTALL)


class RubricSource(Protocol):
    """Where an environment's rubrics are kept, and the model that writes them."""

    endpoint: Endpoint

    def find(self, task: Any) -> Path | None: ...

    async def find_or_write(self, task: Any, gateway: Gateway) -> Path: ...


def rubric_header(key: str, model: str) -> str:
    """The first line of a generated rubric. `key` is a hash of what it was written from."""
    return f"<!-- faraday rubric format={_FORMAT} key={key} model={model} -->"


def read_rubric(path: Path) -> str:
    return read_keyed_rubric(path)[1]


def read_keyed_rubric(path: Path) -> tuple[str | None, str]:
    """A rubric's key, if its header has one, and its text."""
    text = read_prompt(path)
    if not (header := _HEADER.match(text)):
        return None, text.strip()
    if int(header[1]) > _FORMAT:
        check_format(path, int(header[1]))
    return header[2], text[header.end() :].strip()
