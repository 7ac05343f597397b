"""Settings that make the most of one GPU and a budget."""

from itertools import product
from typing import Any

from faraday.config.keys import flatten
from faraday.config.settings import Settings
from faraday.session.plan.forecast import Plan
from faraday.session.plan.layouts import layout_problems
from faraday.session.plan.workload import assume
from faraday.trainer.architecture import KNOWN

_MODELS = ("Qwen/Qwen3-8B", "Qwen/Qwen3-4B", "Qwen/Qwen3-1.7B")
_CONTEXTS = (32_768, 16_384, 8_192)
_FEWEST_EPISODES = 4


def propose(plan: Plan, budget: float | None) -> dict[str, Any] | None:
    """The longest context, and for it the largest model, that leave room for a few episodes at once.

    It gives only the settings that differ from the plan's, or None if nothing fits. A model that is not
    one of Faraday's choices is kept.
    """
    models = _MODELS if plan.settings.model.name in _MODELS else (plan.settings.model.name,)
    for context, model in product(_CONTEXTS, models):
        wanted: dict[str, Any] = {
            "model.name": model,
            "rollout.context_tokens": context,
            "rollout.turn_tokens": context // 4,
            "trainer.micro_batch_tokens": context,
        }
        settings, config = _changed(plan.settings, wanted), KNOWN[model] if model in _MODELS else plan.config
        if not config or context > config.get("max_position_embeddings", context):
            continue
        if layout_problems(settings, config, plan.hardware.placement):
            continue
        episodes = (
            Plan(settings, config, plan.hardware, plan.work, assume(settings, None)).episodes_cached or 0
        )
        if episodes >= _FEWEST_EPISODES:
            wanted["rollout.slots"] = min(episodes, plan.work.in_flight)
            if budget and (steps := plan.dollars.steps_for(budget)):
                wanted |= {"train.steps": min(steps, settings.train.steps), "run.max_usd": budget}
            present = flatten(plan.settings.model_dump())
            return {key: value for key, value in wanted.items() if value != present[key]}
    return None


def _changed(settings: Settings, values: dict[str, Any]) -> Settings:
    for key, value in values.items():
        section, name = key.split(".")
        settings = settings.model_copy(
            update={section: getattr(settings, section).model_copy(update={name: value})}
        )
    return settings
