"""Writing each task's rubric, once. The writer gets two texts and no task, so it can't see the gold plot."""

import asyncio
import hashlib
import json
import os
from pathlib import Path

from filelock import AsyncFileLock
from pydantic import BaseModel, ConfigDict

from faraday import shipped
from faraday.config.endpoints import endpoint_for
from faraday.config.paths import cache_folder, is_snapshot
from faraday.config.prompts import read_prompt
from faraday.config.settings import Settings
from faraday.envs.replication.paper import paper_text
from faraday.envs.replication.task import FigureTask
from faraday.errors import FaradayError
from faraday.gateway.client import BadAnswer, ModelClient, open_client
from faraday.gateway.failures import ProviderDown
from faraday.gateway.server import Gateway
from faraday.judge.quoting import quote, shorten
from faraday.judge.rubrics import read_keyed_rubric, rubric_header
from faraday.store.files import write_atomically
from faraday.store.verdict import DIMENSIONS

_PAPER_CHARS = 300_000


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class Guidance(_Form):
    guidance: str
    zero: str
    half: str
    full: str


class Rubric(_Form):
    claim: str
    essentials: list[str]
    scale_down: str
    shortcuts: list[str]
    visual_fidelity: Guidance
    claim_reproduction: Guidance
    implementation_fidelity: Guidance
    experimental_depth: Guidance
    scientific_integrity: Guidance

    def check(self) -> None:
        for name, value in self.model_dump().items():
            if not value or (isinstance(value, dict) and not all(value.values())):
                raise ValueError(f"{name} is empty, or has an empty part")

    def markdown(self) -> str:
        sections = {
            "The claim": self.claim,
            "What an experiment must keep": "\n".join(f"- {item}" for item in self.essentials),
            "Scaling down": self.scale_down,
            "Shortcuts to look for": "\n".join(f"- {item}" for item in self.shortcuts),
        }
        for name in DIMENSIONS:
            part: Guidance = getattr(self, name)
            sections[name] = (
                f"{part.guidance}\n\n- **0:** {part.zero}\n- **0.5:** {part.half}\n- **1:** {part.full}"
            )
        return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items())


async def write_rubric(client: ModelClient, prompt: str, *, caption: str, paper: str) -> str:
    material = (
        f"## The paper\n\n{shorten(quote(paper), _PAPER_CHARS)}\n\n"
        f"## The caption of the figure that was cut out\n\n{quote(caption)}"
    )
    return (await client.ask(prompt, [material], Rubric, Rubric.check)).markdown()


class RubricStore:
    """Finds and writes rubrics. Each is written once, kept with its task, and never overwritten."""

    def __init__(self, settings: Settings) -> None:
        self.endpoint = endpoint_for(settings, "rubric")
        self._prompt = read_prompt(settings.rubric.prompt or shipped.JUDGE_PROMPTS / "rubric_writer.md")

    def find(self, task: FigureTask) -> Path | None:
        """A task's rubric, if it has one. A rubric.md with no header is the user's, and is always used."""
        key = self._key(task)
        for path in (task.folder / "rubric.md", task.folder / f"rubric.{key}.md", _cached(key)):
            if path.exists() and read_keyed_rubric(path)[0] in (key, None):
                return path
        return None

    async def find_or_write(self, task: FigureTask, gateway: Gateway) -> Path:
        if found := self.find(task):
            return found
        key = self._key(task)
        # A shipped set belongs to the installation, a snapshot to the Hub, and a disk may be read-only.
        is_read_only = task.folder.parent in shipped.TASK_SETS or is_snapshot(task.folder.parent)
        beside = not is_read_only and os.access(task.folder, os.W_OK)
        folder = task.folder if beside else _cached(key).parent
        folder.mkdir(parents=True, exist_ok=True)
        # Runs that start together then share one rubric, and are judged alike.
        async with AsyncFileLock(folder / (".rubric.lock" if beside else f".{key}.lock")):
            if found := self.find(task):
                return found
            text = await self._write(task, gateway)
            name = f"rubric.{key}.md" if (folder / "rubric.md").exists() else "rubric.md"
            path = folder / name if beside else _cached(key)
            write_atomically(path, f"{rubric_header(key, self.endpoint.model)}\n\n{text}\n")
        return path

    async def _write(self, task: FigureTask, gateway: Gateway) -> str:
        paper = await asyncio.to_thread(paper_text, task.paper)
        account = gateway.account(self.endpoint, f"rubrics/{task.id}/")
        try:
            async with account.guard(), open_client(gateway, account) as client:
                return await write_rubric(client, self._prompt, caption=task.caption, paper=paper)
        except (BadAnswer, ProviderDown) as error:
            raise FaradayError(f"{self.endpoint.model} wrote no rubric for {task.id}: {error}") from None

    def _key(self, task: FigureTask) -> str:
        paper = hashlib.sha256(task.paper.read_bytes()).hexdigest()
        inputs = [self._prompt, self.endpoint.model, self.endpoint.effort, task.caption, paper]
        return hashlib.sha256(json.dumps(inputs).encode()).hexdigest()[:12]


def _cached(key: str) -> Path:
    return cache_folder() / "rubrics" / f"{key}.md"
