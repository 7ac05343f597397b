"""Writing a task's rubric. The writer gets two texts and no task, so the gold plot is out of its reach."""

from pydantic import BaseModel, ConfigDict

from faraday.gateway.client import ModelClient
from faraday.judge.quoting import quote, shorten
from faraday.records.verdict import DIMENSIONS

_PAPER_CHARS = 300_000


class _Form(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


class Guidance(_Form):
    guidance: str
    zero: str
    half: str
    full: str


class Rubric(_Form):
    claim: str
    essentials: list[str]
    scale_down: str
    shortcuts: list[str]
    visual_fidelity: Guidance
    claim_reproduction: Guidance
    implementation_fidelity: Guidance
    experimental_depth: Guidance
    scientific_integrity: Guidance

    def check(self) -> None:
        for name, value in self.model_dump().items():
            if not value or (isinstance(value, dict) and not all(value.values())):
                raise ValueError(f"{name} is empty, or has an empty part")

    def markdown(self) -> str:
        sections = {
            "The claim": self.claim,
            "What an experiment must keep": "\n".join(f"- {item}" for item in self.essentials),
            "Scaling down": self.scale_down,
            "Shortcuts to look for": "\n".join(f"- {item}" for item in self.shortcuts),
        }
        for name in DIMENSIONS:
            part: Guidance = getattr(self, name)
            sections[name] = (
                f"{part.guidance}\n\n- **0:** {part.zero}\n- **0.5:** {part.half}\n- **1:** {part.full}"
            )
        return "\n\n".join(f"### {title}\n\n{text}" for title, text in sections.items())


async def write_rubric(client: ModelClient, prompt: str, *, caption: str, paper: str) -> str:
    material = (
        f"## The paper\n\n{shorten(quote(paper), _PAPER_CHARS)}\n\n"
        f"## The caption of the figure that was cut out\n\n{quote(caption)}"
    )
    return (await client.ask(prompt, [material], Rubric, Rubric.check)).markdown()
