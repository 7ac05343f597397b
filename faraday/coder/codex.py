"""The Codex CLI: as the coder, and as an agent that the host questions."""

import json
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from faraday.clock import Clock
from faraday.coder.agent import AgentCoder, agent_door
from faraday.coder.inside import places
from faraday.config.settings import ApiSettings
from faraday.gateway.door import Door
from faraday.sandbox import Sandbox

# Isolated, so that no file in the workspace is imported. With exec, no shell is left holding our output.
_START = f'import sys; sys.path.append("{places.ROOT}"); from inside.ask import main; main()'
_ASK = f"exec python3 -I -S -c '{_START}'"


class Codex(AgentCoder):
    name = "codex"


class AgentFailed(Exception):
    """The agent ended without a final message."""


class CodexSession:
    """One conversation with Codex in each sandbox that has this door and the gateway's."""

    def __init__(self, api: ApiSettings) -> None:
        self._api = api

    def door(self) -> Door:
        return agent_door("codex", self._api)

    async def ask(
        self,
        sandbox: Sandbox,
        prompt: str,
        *,
        schema: Mapping[str, Any],
        images: Sequence[str] = (),
        clock: Clock,
        resume: bool = False,
    ) -> str:
        """Codex's final message. The provider is asked to hold it to `schema`, and the caller must check it.

        `images` are paths in the sandbox. Raises TimeoutError when the clock runs out.
        """
        path = f"/tmp/question-{secrets.token_hex(8)}.json"
        question = {"prompt": prompt, "schema": schema, "images": list(images), "resume": resume}
        await sandbox.write_files({path: json.dumps(question).encode()})
        result = await sandbox.run(f"{_ASK} {path}", timeout=clock.left, clock=clock)
        if result.exit_code != 0:
            await sandbox.raise_if_oom_killed()
        if result.timed_out:
            raise TimeoutError("Codex ran out of time.")
        if result.exit_code != 0:
            raise AgentFailed(result.output.strip()[-2000:] or f"Codex ended with status {result.exit_code}.")
        return str(json.loads(result.output))
