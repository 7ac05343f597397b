"""A plan as it is printed."""

import textwrap
from collections.abc import Iterable, Iterator

from faraday.cluster.placement import ModelPlacement
from faraday.session.plan.cost import usd
from faraday.session.plan.forecast import BANDWIDTH_SHARE, Plan, training_minutes
from faraday.session.plan.layouts import (
    GIB,
    largest_micro_batch,
    replica_memory,
    sampler_beside_trainer,
    smallest_card,
    trainer_gpu_bytes,
    trainer_memory,
)
from faraday.session.plan.proposal import propose
from faraday.session.plan.workload import ACCUSED_SHARE, OVERRIDABLE, Tokens
from faraday.trainer.memory import frozen_parameters

Row = tuple[str, str]

_WIDTH, _LABEL = 110, 18
_BOTTLENECKS = {
    "sandboxes": "the sandboxes: more of them, and rollout.slots to match, would speed it up",
    "slots": "how many episodes run at once: raise rollout.slots",
    "staleness": "how long an episode takes: train.staleness admits no more of them at once",
    "trainer": "the trainer: raise trainer.data_parallel",
    "sampler": "the sampler: raise sampler.replicas",
}


def describe(plan: Plan, budget: float | None = None, warnings: Iterable[str] = ()) -> str:
    """The text of a plan, with any more `warnings`. It says how many steps a `budget` in dollars buys."""
    sections = {
        "Hardware": _hardware(plan),
        "Memory of each GPU": _memory(plan),
        "Time": _time(plan),
        "Dollars, for API models only": _dollars(plan, budget),
        "Disk": _disk(plan),
        "What this rests on": _inputs(plan),
        "Warnings": [("warning", text) for text in (*plan.warnings(), *warnings)],
        "Settings for this GPU": _proposal(plan, budget),
    }
    blocks = [textwrap.fill(_title(plan), _WIDTH)]
    for heading, rows in sections.items():
        if lines := [_line(*row) for row in rows]:
            blocks.append("\n".join([heading, *lines]))
    return "\n\n".join(blocks)


def _title(plan: Plan) -> str:
    settings, train = plan.settings, plan.settings.train
    title = (
        f"Plan for {settings.model.name}: {_count(train.steps, 'step')} of "
        f"{_count(train.tasks_per_step, 'task')} × {train.group_size} rollouts"
    )
    if plan.hardware.is_here:
        return f"{title}, on this machine."
    return (
        f"{title}, on the hardware that the settings ask for and not on this machine's. --gpu picks the kind."
    )


def _hardware(plan: Plan) -> Iterator[Row]:
    settings, placement = plan.settings, plan.hardware.placement
    trainer, sampler, sandbox = settings.trainer, settings.sampler, settings.sandbox
    layout = f"TP {trainer.tensor_parallel} × CP {trainer.context_parallel} × DP {trainer.data_parallel}"
    yield "trainer", _cards(placement.trainer) + f", as {layout}" * (trainer.ranks > 1)
    if settings.train.replay:
        return
    if sampler.urls:
        yield "sampler", f"{_count(len(sampler.urls), 'server')} of your own, which the plan can't see into"
    elif plan.shares:
        yield "sampler", "vLLM, on the trainer's GPU"
    elif sampler.name == "vllm":
        replicas = f"{_count(sampler.replicas, 'vLLM replica')} of TP {sampler.tensor_parallel}"
        yield "sampler", f"{_cards(placement.samplers)}, as {replicas}"
    else:
        shares = placement.samplers[0].cards and placement.samplers[0].cards == placement.trainer[0].cards
        yield "sampler", "the trainer's GPU" if shares else _cards(placement.samplers)
    gpu_slots = {gpu_slot.uuid for where in placement.workers for gpu_slot in where.gpu_slots}
    cards = [
        card
        for where in placement.workers
        for card in where.machine.cards
        if gpu_slots & {card.uuid, *(piece.uuid for piece in card.slices)}
    ]
    each = "a MIG slice each" if sandbox.gpu == "mig" else f"up to {sandbox.per_gpu} on each"
    where = f"{len(cards)} × {cards[0].name}, {each}" if cards else "no GPU"
    slots = plan.hardware.slots
    limits = f"{_count(slots * sandbox.cpus, 'core')} and {slots * sandbox.memory_mb / 1024:,.0f} GiB of RAM"
    if plan.work.uses_sandbox:
        yield "sandboxes", f"{slots} at once, on {where}; at most {limits}"
    else:
        yield "episodes", f"{slots} at once, with no sandbox"
    if total := len({gpu for where in placement.models for gpu in where.gpus} | {c.uuid for c in cards}):
        yield "in all", _count(total, "GPU")


def _memory(plan: Plan) -> Iterator[Row]:
    settings, shape, placement = plan.settings, plan.shape, plan.hardware.placement
    if settings.model.device == "cpu":
        return
    if shape is None:
        yield "models", "unknown, without the model's config.json"
        return
    rank, card = trainer_memory(settings, shape), smallest_card(placement.trainer)
    need = f"{_gib(rank.likely)} of {card}" if card else _gib(rank.likely)
    yield (
        "trainer rank",
        f"{need} GiB at {largest_micro_batch(settings):,} tokens: "
        f"weights {_gib(rank.weights)}, adapter and Adam {_gib(rank.adapter)}, "
        f"activations {_gib(rank.activations)}, workspace {_gib(rank.workspace)}",
    )
    replica = replica_memory(settings, shape)
    if allowed := plan.vllm_bytes:
        yield (
            "replica",
            f"{_gib(allowed)} of {smallest_card(placement.samplers)} GiB: weights {_gib(replica.weights)}, "
            f"adapter {_gib(replica.adapter)}, KV cache {_gib(replica.cache(allowed))}, and vLLM's workspace",
        )
    elif placement.samplers and settings.sampler.name == "in_process":
        cache = settings.sampler.cache_tokens * replica.token
        yield "sampler", f"weights {_gib(replica.weights)} GiB, KV cache up to {_gib(cache)}"
        if card and sampler_beside_trainer(settings, shape, placement):
            yield "together", f"{_gib(trainer_gpu_bytes(settings, shape, placement))} of {card} GiB"
    if shares := plan.shares:
        others = f", sandboxes {_gib(shares.sandboxes)}" * bool(shares.sandboxes)
        yield "the split", f"trainer {_gib(shares.trainer)} GiB, vLLM {_gib(shares.vllm)}{others}"
    if (held := plan.episodes_cached) is not None:
        yield (
            "KV cache",
            f"room for {_count(held, 'episode')} in all, and {plan.episodes_at_once} run at once",
        )


def _time(plan: Plan) -> Iterator[Row]:
    settings, timing = plan.settings, plan.timing
    if settings.train.replay:
        minutes = training_minutes(settings, plan.shape, plan.hardware, plan.work.batch, plan.inputs)
        yield "a step", _duration(minutes)
    elif timing is None:
        yield "a step", "unknown on a CPU, until --pilot measures it"
    else:
        # Without a sandbox, sampling is most of an episode's time.
        lacks_sampler = timing.parts["sampler"] is None and not plan.work.uses_sandbox
        if lacks_sampler and not plan.inputs.episode_minutes:
            yield "a step", "unknown, until --pilot measures the sampler"
            yield "training on it", _duration(timing.parts["trainer"])
            return
        floor = "at least " * (timing.parts["trainer"] is None or lacks_sampler)
        held_out = f", with {_duration(2 * timing.held_out)} of held-out scoring" * bool(timing.held_out)
        yield "a step", floor + _duration(timing.step)
        yield _whole(plan), floor + _duration(timing.stage(settings.train.steps)) + held_out
        yield "bottleneck", _bottleneck(plan, timing.bottleneck)
        yield "each part alone", ", ".join(f"{name} {_duration(own)}" for name, own in timing.parts.items())


def _bottleneck(plan: Plan, part: str) -> str:
    if part in ("trainer", "sampler") and plan.settings.model.device == "cpu":
        return f"the {part}, on the CPU"
    if part in ("trainer", "sampler") and plan.shares:
        return "the GPU, on which the trainer and the sampler take turns"
    return _BOTTLENECKS[part]


def _dollars(plan: Plan, budget: float | None) -> Iterator[Row]:
    work, dollars, steps = plan.work, plan.dollars, plan.settings.train.steps
    if not work.models or plan.settings.train.replay:
        yield _whole(plan), "$0: it calls none"
        return
    names = {role: model.model for role, model in work.models.items()} | {"experiment": "all its budget"}
    roles = (f"{role} {usd(own)} ({names[role]})" for role, own in dollars.by_role.items())
    yield "a step", f"{usd(dollars.step)}: {', '.join(roles)}"
    if work.held_out:
        yield (
            "held-out scoring",
            f"{usd(dollars.held_out)} for {work.held_out} rollouts before, and as many after",
        )
    if work.rubrics:
        yield "rubrics", f"{usd(dollars.rubrics)} for {work.rubrics}"
    yield _whole(plan), usd(dollars.stage)
    for role, model in work.models.items():
        if model.price is None:
            yield "no price", f"for {model.model}. Set {role}.price=[INPUT,CACHED,OUTPUT]."
    if budget and (bought := dollars.steps_for(budget)) is not None:
        besides = ", besides held-out scoring" + " and rubrics" * plan.settings.is_replication
        besides *= bool(dollars.held_out or dollars.rubrics)
        whole = _whole(plan).capitalize()
        yield "the budget", f"{usd(budget)} buys {_count(bought, 'step')}{besides}. {whole} has {steps}."


def _disk(plan: Plan) -> Iterator[Row]:
    if each := plan.checkpoint_bytes:
        free = f", of {_gb(plan.free_bytes)} free" * plan.hardware.is_here
        yield (
            "checkpoints",
            f"{_gb(each)} each, and {_gb(plan.kept_bytes)} for those that are kept{free}",
        )
    if plan.shape:
        yield "the model", f"about {_gb(2 * frozen_parameters(plan.shape))}"


def _inputs(plan: Plan) -> Iterator[Row]:
    """The inputs that the plan used, each with whether it was assumed, given or measured."""
    inputs, on_gpus = plan.inputs, plan.settings.model.device == "cuda"
    models = {} if plan.settings.train.replay else plan.work.models

    def row(name: str, text: str) -> Row:
        option = f"  (--{name.replace('_', '-')})" * (
            name in OVERRIDABLE and inputs.source(name) == "assumed"
        )
        return inputs.source(name), text + option

    if on_gpus or plan.timing:
        yield row("episode_tokens", f"an episode ends at {inputs.episode_tokens:,.0f} tokens")
        yield row("policy_share", f"the policy writes {inputs.policy_share:.0%} of them")
    if (plan.timing and inputs.episode_minutes) or "coder" in models:
        yield row("episode_minutes", f"an episode takes {_duration(inputs.episode_minutes)}")
    if plan.timing and inputs.slowest_minutes:
        yield row("slowest_minutes", f"a batch's slowest takes {_duration(inputs.slowest_minutes)}")
    if plan.timing and inputs.judge_minutes:
        yield row("judge_minutes", f"a judge sample takes {_duration(inputs.judge_minutes)}")
    if inputs.trainer_rate:
        yield row("trainer_rate", f"a rank trains on {inputs.trainer_rate:,.0f} tokens a second")
    if on_gpus:
        yield row("peak_share", f"GPUs reach {inputs.peak_share:.0%} of their peak FLOP/s")
    if plan.vllm_bytes:
        yield "assumed", f"decoding reaches {BANDWIDTH_SHARE:.0%} of their memory bandwidth"
    if "coder" in models:
        yield row("coder_tokens", f"a rollout's coder takes {_tokens(inputs.coder_tokens)}")
    if "judge" in models:
        yield row("judge_tokens", f"a judge sample takes {_tokens(inputs.judge_tokens)}")
    if "judge" in models and plan.settings.judge.name == "single":
        yield "assumed", "every rollout fits in judge.evidence_chars"
    if "auditor" in models:
        yield row("auditor_tokens", f"an audit takes {_tokens(inputs.auditor_tokens)}")
        yield "assumed", f"the judge accuses {ACCUSED_SHARE:.0%} of rollouts, and so has them audited"
    if models and plan.work.rubrics:
        yield row("rubric_tokens", f"a rubric takes {_tokens(inputs.rubric_tokens)}")
    if plan.settings.is_replication and not plan.work.tasks_found:
        yield "assumed", "tasks.path will have as many tasks as the published set"


def _proposal(plan: Plan, budget: float | None) -> Iterator[Row]:
    if not (plan.shares and plan.settings.is_replication):
        return
    if (changes := propose(plan, budget)) is None:
        yield "none fit", "It's too small for the trainer and vLLM together. Try sampler=in_process."
    elif changes:
        yield (
            "add",
            " ".join(
                f"{key}={value:.12g}" if isinstance(value, float) else f"{key}={value}"
                for key, value in changes.items()
            ),
        )


def _whole(plan: Plan) -> str:
    """What the plan calls all of its steps together."""
    return "the stage" if plan.settings.is_replication else "the run"


def _line(label: str, text: str) -> str:
    indents = f"  {label:{_LABEL}}", " " * (_LABEL + 2)
    return textwrap.fill(
        text, _WIDTH, initial_indent=indents[0], subsequent_indent=indents[1], break_on_hyphens=False
    )


def _cards(places: Iterable[ModelPlacement]) -> str:
    names = [card.name for where in places for card in where.cards]
    return " and ".join(f"{names.count(name)} × {name}" for name in dict.fromkeys(names)) or "the CPU"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _duration(minutes: float | None) -> str:
    if minutes is None:
        return "unknown"
    amount, unit = (60 * minutes, "s") if minutes < 1 else (minutes, "min")
    if minutes >= 120:
        amount, unit = minutes / 60, "h"
    return f"{round(amount, int(amount < 10)):,g} {unit}"


def _gib(size: float) -> str:
    return f"{size / GIB:.1f}"


def _gb(size: float) -> str:
    return f"{size / 1e6:,.0f} MB" if size < 1e9 else f"{size / 1e9:,.{int(size < 1e11)}f} GB"


def _tokens(tokens: Tokens) -> str:
    fresh = tokens.input + tokens.cache_write
    return f"{fresh:,.0f} tokens in, {tokens.cached:,.0f} cached and {tokens.output:,.0f} out"
