"""The model that rewrites a prompt: what it's told, and which of its answers can be used."""

from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from faraday.config.endpoints import endpoint_for
from faraday.config.prompts import read_template
from faraday.config.settings import Settings
from faraday.envs.replication.prompts import PLACEHOLDERS, prompt_template
from faraday.errors import FaradayError
from faraday.gateway.client import BadAnswer, BudgetSpent, TooLong, open_client
from faraday.gateway.faults import ProviderDown
from faraday.orchestrator.preparing import local_node

_PROMPT_CHARS = 16_000


class Rewrite(BaseModel):
    model_config = ConfigDict(extra="forbid")

    # In this order, so that a model has found the faults before it writes the cure.
    diagnosis: str = Field(description="The faults that cost the most, each with the rollouts that show it.")
    changes: str = Field(
        description="In at most 100 words, for the next generation: what you changed, and what should now "
        "differ in the turns."
    )
    prompt: str = Field(description="The whole new template.")


@dataclass(frozen=True)
class Rewriter:
    settings: Settings
    instructions: str
    required: list[str]  # placeholders
    chars: int  # the longest prompt

    @classmethod
    def of(cls, settings: Settings) -> Self:
        first = prompt_template(settings.rollout.prompt)
        required = list(dict.fromkeys(["caption", *Template(first).get_identifiers()]))
        # A character for each token is about a quarter of the agent's context.
        chars = max(len(first), min(_PROMPT_CHARS, settings.rollout.context_tokens))
        path = settings.rewriter.prompt or Path(__file__).with_name("rewriter.md")
        template = read_template(path, ("required", "chars"))
        return cls(
            settings, template.safe_substitute(required=_named(required), chars=f"{chars:,}"), required, chars
        )

    async def rewrite(self, evidence: str, purpose: str) -> Rewrite:
        """An answer that can't be used is sent back with the reason, twice at most."""
        async with local_node(self.settings, gpus=False) as node:
            account = node.gateway.account(endpoint_for(self.settings, "rewriter"), purpose)
            try:
                async with open_client(node.gateway, account) as client:
                    return await client.ask(self.instructions, [evidence], Rewrite, self.check)
            except TooLong as error:
                cause, cure = str(error), "Lower rewriter.evidence_chars, and the same command resumes."
            except BudgetSpent as error:
                cause, cure = str(error), "Raise rewriter.output_tokens or rewriter.max_usd, and it resumes."
            except (BadAnswer, ProviderDown) as error:
                cause, cure = str(error), "The rollouts are kept, and the same command asks again."
        raise FaradayError(f"There is no new prompt. {cause}\n{cure}")

    def check(self, rewrite: Rewrite) -> None:
        prompt = rewrite.prompt.strip()
        used = Template(prompt).get_identifiers()
        if unknown := [name for name in used if name not in PLACEHOLDERS]:
            raise ValueError(
                f"the prompt uses {_named(unknown[:5])}. "
                f"It may use {_named(PLACEHOLDERS)}, and $$ for a $ sign."
            )
        if missing := [name for name in self.required if name not in used]:
            raise ValueError(f"the prompt lacks {_named(missing)}.")
        if len(prompt) > self.chars:
            raise ValueError(f"the prompt has {len(prompt):,} characters, and the limit is {self.chars:,}.")
        lines = prompt.splitlines()
        if lines[-1].strip() == "---":
            raise ValueError("the prompt ends with ---, which leaves the user message empty.")
        if all(line.startswith("|") for line in lines):
            raise ValueError("every line of the prompt begins with |, which only marks a quotation.")


def _named(placeholders: list[str] | tuple[str, ...]) -> str:
    return ", ".join(f"${name}" for name in placeholders)
