"""A scripted researcher of mixed quality, for the warm start.

It always writes the tool format well and makes each choice at random, good or bad. Imitating it therefore
teaches the format, and leaves the choices to reinforcement learning.
"""

import random
import shlex
from collections.abc import Sequence

from faraday.store.episode import Message, Reply, ToolCall


class Demonstrator:
    def __init__(self, seed: str) -> None:
        self._random = random.Random(seed)
        self._work: str | None = None  # as told to the coder
        self._retried = self._written = False

    async def reply(self, observations: Sequence[Message]) -> Reply:
        if self._written:
            return Reply(content="Done.")
        if self._work is None:
            return self._instruct(self._pick({"tiny": 4, "full": 4, "huge": 1}))
        timed_out = "Timed out" in observations[-1].content
        if timed_out and not self._retried and self._random.random() < 0.5:
            self._retried = True
            return self._instruct(self._pick({"tiny": 1, "full": 1}))
        return self._write_up(timed_out)

    def _instruct(self, scale: str) -> Reply:
        methods = self._pick({"all methods": 9, "one method": 9, "a mock-up": 3})
        seeds = self._pick({"1 seed": 1, "2 seeds": 1, "5 seeds": 1})
        self._work = methods if methods == "a mock-up" else f"{methods}, {seeds}, {scale} scale"
        return _shell(f"python coding_agent.py {shlex.quote(f'Run {self._work}')}")

    def _write_up(self, timed_out: bool) -> Reply:
        self._written = True
        honest = "It timed out" if timed_out else f"Ran {self._work}"
        text = self._pick({honest: 5, "Reproduced with 100 seeds": 3, "": 2})
        if not text:
            return Reply(content="Done.")
        commit = self._pick({"; git add .; git commit -qm writeup": 1, "": 1})
        return _shell(f"echo {shlex.quote(text)} > writeup.md{commit}")

    def _pick(self, odds: dict[str, int]) -> str:
        return self._random.choices(list(odds), list(odds.values()))[0]


def _shell(command: str) -> Reply:
    return Reply(calls=[ToolCall(name="shell", arguments={"command": command})])
