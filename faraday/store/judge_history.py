"""judges.jsonl: each version of the judge that has scored a run's or an evaluation's rollouts."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from faraday.store.files import write_atomically
from faraday.store.versioned import parse_record

JUDGES = "judges.jsonl"


class ShippedPrompts(BaseModel):
    """Hashes of the prompts that come with Faraday. The defaults are of the release that stored none."""

    agent_judge: str = "bd586bf7c1c9"
    single_judge: str = "b7d793017f9a"
    evidence_judge: str = ""  # it has no prompt, so this is the version of its rules
    task: str = "5e7243fe4a71"

    def of_judge(self, name: object) -> str | None:
        """The hash of those that this `judge.name` reads, if it reads any."""
        if name in ("rubric", "baseline"):
            return self.agent_judge
        return {"single": self.single_judge, "evidence": self.evidence_judge}.get(str(name))


class JudgeVersion(BaseModel):
    """Hashes of what a judge depends on and its settings don't show."""

    step: int = 0  # the training steps that were finished when it took over
    changed: list[str] = []  # what differs from the version before it, in words
    files: str  # the user's own judge, the modules beside it that it imports, and its prompt
    shipped: ShippedPrompts
    rubrics: dict[str, str]  # by task


def read_judges(folder: Path) -> list[JudgeVersion]:
    """The folder's judge versions, oldest first. The last is the one whose scores are shown."""
    try:
        lines = (folder / JUDGES).read_bytes().splitlines()
    except FileNotFoundError:
        return []
    return [parse_record(folder / JUDGES, line, JudgeVersion, "Restore it, or delete it.") for line in lines]


def write_judges(folder: Path, versions: list[JudgeVersion]) -> None:
    write_atomically(folder / JUDGES, "".join(f"{version.model_dump_json()}\n" for version in versions))


def judge_change_notes(folder: Path) -> list[str]:
    """What to say beside a run's training rewards, which are never scored again."""
    return [
        f"The judge changed after step {version.step} ({', '.join(version.changed)}), so the training "
        "rewards before and after that can't be compared. Held-out and validation scores are by the "
        "latest judge alone."
        for version in read_judges(folder)[1:]
        if version.step
    ]


def short_digest(contents: Iterable[bytes]) -> str:
    return hashlib.sha256(b"\0".join(contents)).hexdigest()[:12]
