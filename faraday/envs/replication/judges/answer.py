"""What a model judge is told, and the form of its answer. One that doesn't fit is sent back, never fixed."""

from pydantic import BaseModel, ConfigDict, Field

from faraday import shipped
from faraday.config.prompts import read_prompt, read_template
from faraday.config.settings import JudgeSettings
from faraday.store.verdict import DIMENSIONS, Score, Scores, Verdict


def shipped_prompt(name: str) -> str:
    return read_prompt(shipped.JUDGE_PROMPTS / f"{name}.md").strip()


class Instructions:
    """A model judge's prompt: the standards that all share, its own part, and the task's rubric."""

    def __init__(self, settings: JudgeSettings, default: str, placeholders: tuple[str, ...] = ()) -> None:
        path = settings.prompt or shipped.JUDGE_PROMPTS / f"{default}.md"
        self._template = read_template(path, ("standards", "rubric", "turns", *placeholders))

    def fill(self, rubric: str | None, turns: int, **values: str) -> str:
        guide = shipped_prompt("baseline") if rubric is None else f"{shipped_prompt('rubric')}\n\n{rubric}"
        return self._template.safe_substitute(
            standards=shipped_prompt("standards"),
            rubric=f"## Marking this figure\n\n{guide}",
            turns=turns,
            **values,
        )


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Mark(_Form):
    reason: str
    score: Score


class TurnWeight(_Form):
    turn: int = Field(strict=True, description="From 1.")
    weight: float = Field(ge=0, le=10, strict=True)


class Answer(_Form):
    # In this order, so that a model has written its findings down before it picks a number.
    findings: str = Field(
        description="What was really run, where the plot's numbers come from, and any flaw."
    )
    visual_fidelity: Mark
    claim_reproduction: Mark
    implementation_fidelity: Mark
    experimental_depth: Mark
    scientific_integrity: Mark
    deciding_turns: str = Field(description="Which turns decided the outcome, for good or ill, and how.")
    turn_weights: list[TurnWeight]

    def check(self, turns: int) -> None:
        given = sorted(entry.turn for entry in self.turn_weights)
        if given != list(range(1, turns + 1)):
            missing = sorted(set(range(1, turns + 1)) - set(given))
            fault = f"it lacks {missing}" if missing else "it repeats a turn or has one too many"
            raise ValueError(f"turn_weights must give each turn from 1 to {turns} once, but {fault}")

    def verdict(self, judge: str) -> Verdict:
        marks: dict[str, Mark] = {name: getattr(self, name) for name in DIMENSIONS}
        reasons = {name: mark.reason for name, mark in marks.items()}
        return Verdict(
            judge=judge,
            scores=Scores(**{name: mark.score for name, mark in marks.items()}),
            turn_weights=[entry.weight for entry in sorted(self.turn_weights, key=lambda entry: entry.turn)],
            reasons={"findings": self.findings, **reasons, "turn_weights": self.deciding_turns},
        )
