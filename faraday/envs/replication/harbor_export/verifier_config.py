"""What an export tells its verifier, and where the verifier's container has its files."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, JsonValue

TESTS = Path("/tests")
CONFIG, TASK, RUBRIC, JUDGE_PROMPT = "verifier.json", "task", "rubric.md", "judge_prompt.md"  # in TESTS
TRAJECTORY = Path("/logs/agent/trajectory.json")
VERIFIER_LOGS = Path("/logs/verifier")


class VerifierConfig(BaseModel):
    format: Literal[1] = 1
    task: dict[str, JsonValue]  # its line of tasks.jsonl
    settings: dict[str, JsonValue]
    instruction: str
    materials: dict[str, str]  # the SHA-256 of each file that the workspace began with
