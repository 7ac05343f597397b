"""The host's side of `rerun.py`. The judge sends commands to a second sandbox, which holds no evidence."""

import asyncio
import base64
from contextlib import AsyncExitStack
from typing import Self

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from faraday.judge.base import Sitting
from faraday.judge.quoting import clean_image, quote, shorten
from faraday.sandbox import Sandbox, SandboxError, SandboxKilled, SandboxLost, ToolError
from faraday.store.rollout import Submission

_RESERVE = 0.3  # of the judge's time, which code that hangs can't take from it
_OUTPUT_CHARS = 12_000
_IMAGE_BYTES = 16 << 20


class _Request(BaseModel):
    command: str = ""
    fetch: str | None = None
    timeout: float = Field(gt=0)


class RerunServer:
    """Answers `rerun.py` from a second sandbox, started when needed and again if the code wrecks it."""

    def __init__(self, submission: Submission, sitting: Sitting) -> None:
        self._submission, self._sitting = submission, sitting
        self._reserve = _RESERVE * sitting.clock.left
        self._stack, self._starting = AsyncExitStack(), asyncio.Lock()
        self._sandbox: Sandbox | None = None
        self._note = ""  # on the newest sandbox's home folder, until the judge has read it
        self._host_fault: Exception | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        async with self._starting:
            await self._stack.aclose()

    def check(self) -> None:
        """Raise the host's fault, if any. A judge that we kept from running the code has no verdict."""
        if self._host_fault:
            raise self._host_fault

    async def answer(self, request: web.Request) -> web.Response:
        try:
            asked = _Request.model_validate_json(await request.read())
        except ValidationError as error:
            raise web.HTTPBadRequest(text=f"Bad request: {error.errors()[0]['msg']}.") from None
        text, image = await self._carry_out(asked)
        if self._note:
            text, self._note = f"[{self._note}]\n{text}", ""
        text += f"\n[You have {self._sitting.clock.left / 60:.1f} minutes left.]"
        return web.json_response({"text": text, "image": image and base64.b64encode(image).decode()})

    async def _carry_out(self, asked: _Request) -> tuple[str, bytes | None]:
        clock = self._sitting.clock
        if not self._sitting.may_execute:
            return "Execution is off. Judge by reading.", None
        if clock.left <= self._reserve:
            return "There is no time to run more. Give your verdict now.", None
        try:
            sandbox = await self._open()
            if asked.fetch is not None:
                data = await sandbox.read_bytes(asked.fetch, limit=_IMAGE_BYTES, links_within=".")
                image = await asyncio.to_thread(clean_image, data)
                return "Fetched." if image else "There is no PNG or JPEG image at that path.", image
            timeout = max(0, min(asked.timeout, clock.left - self._reserve))
            result = await sandbox.run(asked.command, timeout=timeout)
            if await sandbox.oom_seconds():
                return "The machine ran out of memory, through no fault of the code. Run it again.", None
        except ToolError as error:
            return f"That failed:\n{quote(str(error))}", None
        except SandboxKilled:
            self._sandbox = None
            return (
                "The machine ended the copy, through no fault of the code. Run it again in a new one.",
                None,
            )
        except SandboxLost:
            self._sandbox = None
            return "That wrecked the copy of the workspace. The next command gets a new one.", None
        except (SandboxError, OSError) as error:
            self._host_fault = error
            return "The copy of the workspace can't be started.", None
        ending = "Stopped" if result.timed_out else f"Exit code {result.exit_code}"
        return (
            f"{shorten(quote(result.output), _OUTPUT_CHARS)}\n[{ending} after {result.seconds:.0f} s.]",
            None,
        )

    async def _open(self) -> Sandbox:
        async with self._starting:
            if self._sandbox is None:
                await self._stack.aclose()
                self._sandbox, self._note = await self._stack.enter_async_context(
                    self._sitting.workspace_with_note(self._submission)
                )
            return self._sandbox
