"""What the review page shows of a set, and what it can ask of its server."""

import asyncio
import io
import re
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar

import pypdfium2 as pdfium  # type: ignore[import-untyped]
from aiohttp import web
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from faraday.envs.replication.paper import read_paper, render
from faraday.errors import FaradayError
from faraday.local_site import local_site, shipped_file
from faraday.store.task import content_hash
from faraday.taskgen.box import Box
from faraday.taskgen.review import decisions
from faraday.taskgen.review.entries import Entry, read_decisions, read_entries, read_listed

_PAGE_PIXELS = 1600  # on the longer side

MAX_TEXT = 20_000  # characters of a caption or a reason

_T = TypeVar("_T")
_PAGE = Path(__file__).with_name("page")


class View:
    """What the page shows of a set. It remembers hashes, since a set may hold a gigabyte of papers."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.is_copy = "copy_of" in read_decisions(root)
        self._hashes: dict[tuple[str, ...], str] = {}

    def listing(self) -> list[dict[str, Any]]:
        """Every entry in reading order, so that a figure keeps its place when it is rejected."""
        decisions = read_decisions(self.root)
        entries = sorted(read_entries(self.root).values(), key=_reading_order)
        return [self._describe(entry, decisions) for entry in entries]

    def content_hash(self) -> str | None:
        """The set's hash, or None while no run would load the set."""
        return self._hash(read_listed(self.root))

    def _hash(self, entries: list[Entry]) -> str | None:
        if not entries or not all(entry.is_cut and entry.caption for entry in entries):
            return None
        if (versions := tuple(entry.version for entry in entries)) not in self._hashes:
            self._hashes[versions] = content_hash(entry.task for entry in entries)
        return self._hashes[versions]

    def _describe(self, entry: Entry, decisions: dict[str, Any]) -> dict[str, Any]:
        if entry.rejection:
            status = "rejected" if entry.rejection.get("by") == "review" else "turned_down"
        elif (accepted := decisions["accepted"].get(entry.task.id)) and accepted == self._hash([entry]):
            status = "accepted"
        else:
            status = "pending"
        before = decisions["mended"].get(entry.task.id)
        is_fixed = before and before != {"caption": entry.caption, "bbox": list(entry.task.bbox)}
        return entry.task.model_dump() | {
            "status": status,
            "version": entry.version,
            "caption": entry.caption,
            "reason": (entry.rejection or {}).get("reason"),
            "before": before if is_fixed else None,
            "has_source": entry.source is not None,
            "has_paper": (entry.folder / "paper.pdf").is_file(),
            "has_gold": (entry.folder / "gold.png").is_file(),
        }


def page_picture(pdf: Path, number: int) -> tuple[bytes, tuple[float, float]]:
    """A PNG of the page, and its width and height in points."""
    with pdfium.PdfDocument(read_paper(pdf)) as document:
        if number > len(document):
            raise FaradayError(f"{pdf} has no page {number}.")
        page = document[number - 1]
        render(page, _PAGE_PIXELS / max(page.get_size())).save(file := io.BytesIO(), "PNG", compress_level=3)
        return file.getvalue(), page.get_size()


def _reading_order(entry: Entry) -> tuple[str, int, list[int], str]:
    task = entry.task
    return task.paper_id, task.page, [int(n) for n in re.findall(r"\d{1,9}", task.label)], task.id


class _Decision(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    action: Literal["accept", "reopen", "reject", "restore", "fix"]
    version: str  # of the entry that the page showed
    reason: str = Field("", max_length=MAX_TEXT)
    caption: str | None = Field(None, max_length=MAX_TEXT)
    bbox: tuple[float, float, float, float] | None = None


@asynccontextmanager
async def serving(root: Path, port: int = 0) -> AsyncIterator[str]:
    """Serve the review page, and yield its address."""
    with ThreadPoolExecutor(1) as worker:  # PDFium allows one thread
        site = _Site(View(root), worker)
        routes = [
            web.get("/tasks", site.listing),
            web.get("/hash", site.content_hash),
            web.post("/tasks/{id}", site.decide),
            web.get("/tasks/{id}/{picture:gold|redacted|original}.png", site.picture),
            web.get(r"/{file:([a-z]+\.(js|css))?}", _page_file),
        ]
        async with local_site(routes, port, "tasks review") as address:
            yield address


async def _page_file(request: web.Request) -> web.Response:
    return shipped_file(_PAGE / (request.match_info["file"] or "index.html"))


class _Site:
    def __init__(self, view: View, worker: ThreadPoolExecutor) -> None:
        self._view, self._worker, self._hashing = view, worker, asyncio.Lock()

    async def listing(self, _: web.Request) -> web.Response:
        tasks = await self._in_turn(self._view.listing)
        return web.json_response({"set": str(self._view.root), "is_copy": self._view.is_copy, "tasks": tasks})

    async def content_hash(self, _: web.Request) -> web.Response:
        """Serve the hash apart from the listing, which needn't wait while every paper is read."""
        async with self._hashing:  # quick decisions then share one reading
            try:
                return web.json_response({"hash": await asyncio.to_thread(self._view.content_hash)})
            except FileNotFoundError:  # a decision moved a task meanwhile
                return web.json_response({"hash": await self._in_turn(self._view.content_hash)})

    async def picture(self, request: web.Request) -> web.Response:
        return await self._in_turn(
            lambda: self._picture(request.match_info["id"], request.match_info["picture"])
        )

    async def decide(self, request: web.Request) -> web.Response:
        try:
            decision = _Decision.model_validate_json(await request.read())
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, e['loc'])) or 'The request'}: {e['msg']}." for e in error.errors())
            raise web.HTTPBadRequest(text=" ".join(faults)) from None
        await self._in_turn(lambda: self._decide(request.match_info["id"], decision))
        return await self.listing(request)

    async def _in_turn(self, work: Callable[[], _T]) -> _T:
        return await asyncio.get_running_loop().run_in_executor(self._worker, work)

    def _entry(self, task_id: str) -> Entry:
        if (entry := read_entries(self._view.root).get(task_id)) is None:
            raise web.HTTPNotFound(text="The set has no such task. Reload the page.")
        return entry

    def _picture(self, task_id: str, picture: str) -> web.Response:
        entry = self._entry(task_id)
        files = {"gold": entry.folder / "gold.png", "redacted": entry.folder / "paper.pdf"}
        if not (file := files.get(picture, entry.source)) or not file.is_file():
            raise web.HTTPNotFound(text="The set has no such file.")
        if picture == "gold":
            return web.Response(body=file.read_bytes(), content_type="image/png")
        png, (width, height) = page_picture(file, entry.task.page)
        return web.Response(body=png, content_type="image/png", headers={"Page-Points": f"{width} {height}"})

    def _decide(self, task_id: str, decision: _Decision) -> None:
        entry = self._entry(task_id)
        if entry.version != decision.version:
            raise FaradayError(f"{task_id} has changed since the page showed it. Look at it again.")
        match decision.action:
            case "accept" | "reopen":
                decisions.accept(entry, accepted=decision.action == "accept")
            case "reject":
                decisions.reject(entry, decision.reason)
            case "restore":
                decisions.restore(entry)
            case "fix":
                caption = entry.caption if decision.caption is None else decision.caption
                decisions.fix(entry, caption, Box(*(decision.bbox or entry.task.bbox)))
