"""What the API models cost. GPUs are counted in hours, since their price is each site's own."""

import math
from dataclasses import dataclass

from faraday.config.endpoints import Endpoint, Role
from faraday.config.settings import Settings
from faraday.orchestrator.plan.figures import Figures, Tokens
from faraday.orchestrator.plan.workload import Workload


@dataclass(frozen=True)
class Dollars:
    """None stands for an unknown price, and so does any sum that has one in it."""

    by_role: dict[Role, float | None]  # for a step
    step: float | None
    held_out: float | None  # before and after
    rubrics: float | None
    stage: float | None
    pilot: float | None  # one group, and its rubric

    def steps_for(self, budget: float) -> int | None:
        """After the rubrics and both held-out scorings are paid for. None if steps are free or unpriced."""
        if not self.step or self.held_out is None or self.rubrics is None:
            return None
        return max(0, math.floor((budget - self.held_out - self.rubrics) / self.step))


def usd(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.{0 if amount >= 20 or not amount else 2}f}"


def usd_for(model: Endpoint, tokens: Tokens, times: int) -> float | None:
    """The cost of so many accounts that each use these tokens, or their whole budget if that is less."""
    return None if model.price is None else times * min(tokens.usd(model.price), model.max_usd or math.inf)


def count_dollars(settings: Settings, work: Workload, figures: Figures) -> Dollars:
    def cost(role: Role, tokens: Tokens, times: int) -> float | None:
        return usd_for(model, tokens, times) if times and (model := work.models.get(role)) else 0

    def rollouts(count: int) -> dict[Role, float | None]:
        return {
            "coder": cost("coder", figures.coder_tokens, count),
            "judge": cost("judge", figures.judge_tokens, count * settings.judge.samples),
        }

    by_role, rubrics = rollouts(work.batch), cost("rubric", figures.rubric_tokens, work.rubrics)
    first_rubric = cost("rubric", figures.rubric_tokens, min(1, work.rubrics))
    return Dollars(
        by_role={role: usd for role, usd in by_role.items() if role in work.models},
        step=_sum(*by_role.values()),
        held_out=_sum(*rollouts(2 * work.held_out).values()),
        rubrics=rubrics,
        stage=_sum(*rollouts(settings.train.steps * work.batch + 2 * work.held_out).values(), rubrics),
        pilot=_sum(*rollouts(settings.train.group_size).values(), first_rubric),
    )


def _sum(*amounts: float | None) -> float | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known) if len(known) == len(amounts) else None
