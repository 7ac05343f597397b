"""A run's check at start-up: the sampler's log-probabilities against the trainer's.

The collapse alarm can't do this, since it takes the run's own first steps as normal.
"""

import asyncio
import logging
import math
import shutil
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING

from tokenizers import Tokenizer

from faraday.config.settings import Settings
from faraday.errors import FaradayError
from faraday.sampler.protocol import Sampler
from faraday.session.plan.layouts import has_fp8_cache
from faraday.store.files import draft_of
from faraday.store.run_folder import RunFolder
from faraday.trainer.spec import ScoredSequence

if TYPE_CHECKING:  # it imports Ray, which must wait until `connect` has set its environment
    from faraday.cluster.trainers import RemoteTrainer

_log = logging.getLogger(__name__)

_PROMPT_TOKENS, _TURN_TOKENS = 2048, 64
# For a turn's mean gap, by the lower precision of the two sides.
_BOUNDS = {"fp32": 0.002, "bf16": 0.1, "fp8": 0.25}
_SUSPECTS = {
    "the base model": "the sampler's precision, its attention or delta-net kernels, and sampler.vllm_args",
    "an adapter": "the sampler's LoRA kernels",
    "an adapter and a cached prompt": "the sampler's prefix cache",
}


def is_checked(settings: Settings) -> bool:
    """The in-process sampler on a CPU is left out, since the tests cover it and a laptop is slow."""
    sampler = settings.sampler
    is_needed = sampler.name == "vllm" or settings.model.device == "cuda" or sampler.max_gap is not None
    return is_needed and not settings.train.replay


def gap_bound(settings: Settings) -> float:
    sampler, on_cpu = settings.sampler, settings.model.device == "cpu"
    if sampler.max_gap is not None:
        return sampler.max_gap
    # Servers of the user's own may have any precision.
    sampling = "fp8" if sampler.urls or has_fp8_cache(settings) else sampler.precision
    if sampling == "auto" and on_cpu and sampler.name == "vllm":
        sampling = "fp32"
    if not on_cpu and sampling == "fp32":  # kernels on a GPU may multiply in TF32
        sampling = "bf16"
    return max(
        _BOUNDS.get(precision, _BOUNDS["bf16"]) for precision in (sampling, settings.trainer.precision)
    )


async def check_sampler(settings: Settings, model: Path, sampler: Sampler, trainer: "RemoteTrainer") -> None:
    """Sample three turns on each replica, and raise FaradayError for the first that the trainer disputes.

    Each turn adds one part to the one before. The sampler must hold the base model, and is left with it.
    """
    bound, gaps = gap_bound(settings), list[float]()
    turn_tokens = min(_TURN_TOKENS, settings.rollout.context_tokens // 4)
    prompt = _prompt(model, min(_PROMPT_TOKENS, settings.rollout.context_tokens - 2 * turn_tokens))
    replicas = len(settings.sampler.urls) or settings.sampler.replicas
    episodes = [f"self-check-{number}" for number in range(replicas)]  # each goes to the idlest replica

    async def sample(seed: int, episode: str, ids: Sequence[int]) -> ScoredSequence:
        turn = await sampler.sample(episode, ids, max_tokens=turn_tokens, stop_ids=(), seed=seed)
        positions = range(len(ids), len(ids) + len(turn.ids))
        return ScoredSequence([*ids, *turn.ids], positions, turn.logprobs, [0.0] * len(positions))

    async def compare(part: str, prompts: Sequence[Sequence[int]], *, adapter: bool) -> list[ScoredSequence]:
        turns = await asyncio.gather(*map(sample, range(replicas), episodes, prompts))
        for turn, trainers in zip(turns, await trainer.probe_logprobs(turns, adapter), strict=True):
            gaps.append(_checked_gap(part, turn.sampler_logprobs, trainers, bound))
        return turns

    base, cold, cached = _SUSPECTS
    (probe := draft_of(RunFolder(settings.run.folder).checkpoint(0))).mkdir(parents=True)
    try:
        await compare(base, [prompt] * replicas, adapter=False)
        await trainer.save_probe(probe)
        await sampler.load(probe, 0)
        turns = await compare(cold, [prompt] * replicas, adapter=True)
        await compare(cached, [turn.ids for turn in turns], adapter=True)
        await asyncio.gather(*map(sampler.release, episodes))
        await sampler.load(None, 0)
    finally:
        shutil.rmtree(probe)
    _log.info(f"  Their log-probabilities differ by {max(gaps):.2g}, and the bound is {bound:g}.")


def _checked_gap(part: str, samplers: Sequence[float], trainers: Sequence[float], bound: float) -> float:
    for side, logprobs in (("sampler", samplers), ("trainer", trainers)):
        if not all(map(math.isfinite, logprobs)):
            suspects = f" Suspect {_SUSPECTS[part]}." * (side == "sampler")
            raise FaradayError(f"With {part}, the {side}'s log-probabilities are not finite.{suspects}")
    gap = fmean(abs(ours - theirs) for ours, theirs in zip(samplers, trainers, strict=True))
    if gap > bound:
        raise FaradayError(
            f"With {part}, the sampler's log-probabilities differ from the trainer's by {gap:.2g} on "
            f"average, and the bound is {bound:g}. Training on them would be wrong. Suspect "
            f"{_SUSPECTS[part]}. To accept the difference, raise sampler.max_gap."
        )
    return gap


def _prompt(model: Path, tokens: int) -> list[int]:
    """Prose from Python's own manual, since random tokens would be unlike any run's."""
    from pydoc_data.topics import topics

    text = " ".join(topics["types"].split())
    return Tokenizer.from_file(str(model / "tokenizer.json")).encode(text).ids[:tokens]
