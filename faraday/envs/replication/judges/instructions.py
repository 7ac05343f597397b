"""What a model judge is told: the standards that all share, its own part, and the task's rubric."""

from faraday import shipped
from faraday.config.prompts import read_prompt, read_template
from faraday.config.settings import JudgeSettings


def shipped_prompt(name: str) -> str:
    return read_prompt(shipped.JUDGE_PROMPTS / f"{name}.md").strip()


class Instructions:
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
