"""Stage 3. The best program is frozen, and only then is it run on the final evaluator."""

import logging
from functools import partial
from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter

from faraday.campaign.advice import diff
from faraday.campaign.agent_job import AgentJob, NotDelivered, delivered, obtain
from faraday.campaign.context import CampaignContext, JobContext
from faraday.campaign.evaluator import evaluate
from faraday.campaign.facts import final_results, gather_facts, programs
from faraday.campaign.leaderboard import best_of, rank_candidates
from faraday.campaign.prompts import prompt, sections
from faraday.campaign.submissions import scored_program
from faraday.campaign.task import Contract, ResearchTask, program_fault, sha256
from faraday.errors import FaradayError
from faraday.judge.quoting import one_line, quote, shorten
from faraday.session.concurrency import all_of
from faraday.store.campaign import CHOSEN, INITIAL, Choice, Result, Variant, Variants
from faraday.store.campaign_folder import once, store
from faraday.store.files import write_atomically

_log = logging.getLogger(__name__)

_SOURCE_CHARS = 30_000


class _Proposed(BaseModel):
    name: str = Field(pattern=r"^[a-z][a-z0-9_]{0,29}$")
    kind: Literal["baseline", "ablation"]
    change: str = Field(max_length=1000)


class Ruling(BaseModel):
    name: str
    reason: str
    keep: bool


class Rulings(BaseModel):
    rulings: list[Ruling]


async def gather_evidence(context: CampaignContext) -> None:
    campaign = context.campaign
    choice = await once(campaign.choice, Choice, partial(_choose, context))
    _log.info(
        f"Gathering evidence for {choice.candidate}, which scored {campaign.score(choice.candidate):.6g}"
    )
    variants = await once(campaign.variants, Variants, partial(context.run_job, _find_variants, choice))
    if variants.fault:
        _log.info(f"  No baseline or ablation was delivered: {one_line(variants.fault)}")
    hashes = programs(campaign)
    await all_of(
        once(
            campaign.final_result(name, seed),
            Result,
            partial(context.run_job, _run_frozen, name, digest, seed),
        )
        for name, digest in hashes.items()
        for seed in choice.seeds
    )
    found = store(campaign.facts, gather_facts(campaign, campaign.cycles(), final_results(campaign)))
    for name in hashes:
        mean, sd, valid = (found.facts.get(f"final.{name}.{key}") for key in ("mean", "sd", "valid_seeds"))
        assert valid
        score = f"{mean.value:.6g} ± {sd.value:.2g}" if mean and sd else "no mean"
        correct = f"correct on {valid.value:g} of {len(choice.seeds)} seeds"
        _log.info(f"  {name:{max(map(len, hashes))}}  {score}  ({correct})")
    if found.audit and not found.audit.promoted:
        _log.info(f"  The gain does not hold on the final evaluator. {found.audit.reason}")


async def _choose(context: CampaignContext) -> Choice:
    """Freeze one of the workers' best programs. The search's gate decides, so a higher score may not win."""
    campaign, seed = context.campaign, context.settings.seed
    bests = {cycle.lease.worker: cycle.best for cycle in campaign.cycles()}.values()
    ranked = sorted(sorted(set(bests) - {INITIAL}), key=campaign.score)
    results = {name: [campaign.result(name)] for name in (INITIAL, *ranked)}
    leaderboard = rank_candidates(results, INITIAL, ranked, ResearchTask.locked(campaign).contract.margin)
    best = best_of(leaderboard, INITIAL)
    write_atomically(campaign.frozen(INITIAL), scored_program(campaign, INITIAL))
    write_atomically(campaign.frozen(CHOSEN), source := scored_program(campaign, best))
    # Never the search's own seed.
    seeds = [seed + number for number in range(1, context.settings.campaign.seeds + 1)]
    return Choice(candidate=best, program_hash=sha256(source), seeds=seeds, standings=leaderboard)


async def _find_variants(context: JobContext, choice: Choice) -> Variants:
    campaign, most = context.campaign, context.settings.campaign.variants
    if choice.candidate == INITIAL or not most:
        return Variants(variants=[])
    initial, chosen = (scored_program(campaign, name) for name in (INITIAL, choice.candidate))
    shown = {"task.md": context.task.statement.encode(), "initial.py": initial, "chosen.py": chosen}
    agent_job = AgentJob(
        campaign.evidence / "proposing",
        prompt("propose", most=most, seconds=f"{context.task.contract.seconds:g}"),
        shown | {"changes.diff": diff(initial, chosen).encode()},
    )
    try:
        read = partial(_read_proposals, most, context.task.contract, [initial, chosen])
        proposals = await obtain(context, agent_job, read)
    except NotDelivered as error:
        return Variants(variants=[], fault=str(error))

    def check(answer: Rulings) -> None:
        if sorted(ruling.name for ruling in answer.rulings) != sorted(proposals):
            raise ValueError(f"Rule once on each of {', '.join(proposals)}.")

    parts = sections({name: text.decode() for name, text in shown.items()}, _SOURCE_CHARS)
    for name, (proposed, source) in proposals.items():
        body = diff(chosen, source) if proposed.kind == "ablation" else source.decode()
        heading = f"## {name} ({proposed.kind})\n\n{quote(proposed.change)}"
        parts.append(f"{heading}\n\n{shorten(quote(body), _SOURCE_CHARS)}")
    variants = []
    for ruling in (await context.ask(campaign.variants, prompt("filter"), parts, Rulings, check)).rulings:
        proposed, source = proposals[ruling.name]
        write_atomically(campaign.frozen(ruling.name), source)
        variants.append(
            Variant(**dict(proposed), program_hash=sha256(source), kept=ruling.keep, reason=ruling.reason)
        )
    return Variants(variants=variants)


def _read_proposals(
    most: int, contract: Contract, known: list[bytes], files: dict[str, bytes]
) -> dict[str, tuple[_Proposed, bytes]]:
    listed = TypeAdapter(list[_Proposed]).validate_json(delivered(files, "variants.json"))
    if not 1 <= len(listed) <= most:
        raise ValueError(f"Propose from 1 to {most} variants.")
    proposals: dict[str, tuple[_Proposed, bytes]] = {}
    for proposed in listed:
        if proposed.name in (INITIAL, CHOSEN, *proposals):
            raise ValueError(f"The name {proposed.name} is taken.")
        source = delivered(files, f"variants/{proposed.name}.py")
        if fault := program_fault(source, contract):
            raise ValueError(f"variants/{proposed.name}.py {fault}.")
        if source in (*known, *(other for _, other in proposals.values())):
            raise ValueError(f"variants/{proposed.name}.py is the same as a program that is run already.")
        proposals[proposed.name] = proposed, source
    return proposals


async def _run_frozen(context: JobContext, name: str, digest: str, seed: int) -> Result:
    if sha256(source := (path := context.campaign.frozen(name)).read_bytes()) != digest:
        raise FaradayError(f"{path} has changed since it was frozen. Restore it.")
    return await evaluate(context, context.task, "final", source, seed)
