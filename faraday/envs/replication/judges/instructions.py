"""What a model judge is asked: the standards that all share, the part for its kind, and the task's rubric."""

from dataclasses import dataclass
from string import Template
from typing import Any, Generic

from faraday import shipped
from faraday.config.prompts import read_prompt, read_template
from faraday.config.settings import JudgeSettings
from faraday.envs.replication.judges.answer import T
from faraday.envs.replication.judges.judge_input import JudgeInput


@dataclass(frozen=True)
class Question(Generic[T]):
    """One pass over a rollout."""

    evidence: JudgeInput
    task: str  # what this pass is for, if there are two
    schema: type[T]

    def check(self, answer: T) -> None:
        """Raises ValueError to send the answer back."""
        answer.check(len(self.evidence.trace))


def shipped_prompt(name: str) -> str:
    return read_prompt(shipped.JUDGE_PROMPTS / f"{name}.md").strip()


class Instructions:
    """The prompts of both kinds of judge. `judge.prompt` replaces that of the kind that `judge.name` is."""

    def __init__(self, settings: JudgeSettings) -> None:
        def template(kind: str, *placeholders: str) -> Template:
            own = settings.prompt if (kind == "single") == (settings.name == "single") else None
            path = own or shipped.JUDGE_PROMPTS / f"{kind}.md"
            return read_template(path, ("standards", "rubric", "turns", *placeholders))

        self._minutes = settings.minutes
        self._single, self._agent = template("single"), template("agent", "minutes", "execution", "overview")

    def for_one_request(self, question: Question[Any], rubric: str | None) -> str:
        return self._single.safe_substitute(_shared(question, rubric))

    def for_agent(self, question: Question[Any], rubric: str | None, may_execute: bool) -> str:
        prompt = self._agent.safe_substitute(
            _shared(question, rubric),
            minutes=f"{self._minutes:g}",
            execution=shipped_prompt("execution_on" if may_execute else "execution_off"),
            overview=question.evidence.overview,
        )
        return f"{prompt}\n\n{question.task}".strip()


def _shared(question: Question[Any], rubric: str | None) -> dict[str, object]:
    guide = shipped_prompt("baseline") if rubric is None else f"{shipped_prompt('rubric')}\n\n{rubric}"
    return {
        "standards": shipped_prompt("standards"),
        "rubric": f"## Marking this figure\n\n{guide}",
        "turns": len(question.evidence.trace),
    }
