"""Gives a whole task to a coding agent, with no researcher above it. It prints only why the agent failed."""

import json
import sys
from pathlib import Path

from .claude import ClaudeCode
from .codex import Codex
from .conversations import hold
from .process import guard_output, run


def main() -> None:
    guard_output()
    file = Path(sys.argv[1])
    task = json.loads(file.read_bytes())
    file.unlink()
    with hold("alone", fresh=False) as home:
        agent = (Codex if task["program"] == "codex" else ClaudeCode)(home, task["system"])
        *_, last = run(agent, task["prompt"])
    if last.kind == "failure":
        sys.exit(last.text)
