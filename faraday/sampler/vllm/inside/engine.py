"""vLLM's engine, and the record of which weights sampled what."""

import asyncio
import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import aclosing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from vllm import AsyncEngineArgs, SamplingParams
from vllm.inputs import tokens_input
from vllm.lora.request import LoRARequest
from vllm.sampling_params import RequestOutputKind
from vllm.utils.argparse_utils import FlexibleArgumentParser
from vllm.utils.system_utils import set_ulimit
from vllm.v1.engine.async_llm import AsyncLLM

from faraday.sampler.vllm.fingerprint import fingerprint
from faraday.sampler.vllm.inside.options import Options, engine_arguments
from faraday.sampler.vllm.messages import FORMAT, Load, RefusedError, Sampled, Status, Turn, UnavailableError

_TICK_SECONDS, _TICKS_BETWEEN_LOGS = 0.5, 60
# vLLM's ids for adapters. A slot's versions share one, which is how a running request comes to use the next.
_LIVE, _FROZEN = 1, 2


@dataclass(frozen=True)
class _Weights:
    serial: int = 0
    owner: str | None = None
    version: int = 0
    lora: LoRARequest | None = None


class Engine:
    def __init__(self, llm: AsyncLLM, model: Path) -> None:
        self._llm, self._model, self._fingerprint = llm, model, fingerprint(model)
        self._weights = {_LIVE: _Weights(), _FROZEN: _Weights()}
        self._loading = asyncio.Lock()
        self._requests, self._loads = itertools.count(), itertools.count(1)
        # By slot, for each request in the engine, whether it has its first token.
        self._begun: dict[int, dict[str, bool]] = {_LIVE: {}, _FROZEN: {}}

    async def status(self) -> Status:
        # Through every worker, so that no answer comes if any of them has hung.
        await self._llm.collective_rpc("faraday_ping")
        return Status(
            format=FORMAT,
            model=str(self._model),
            fingerprint=self._fingerprint,
            context_tokens=self._llm.model_config.max_model_len,
            lora_rank=self._llm.vllm_config.lora_config.max_lora_rank,
            owner=self._weights[_LIVE].owner,
            frozen_slot=self._llm.vllm_config.lora_config.max_loras > 1,
            turns=self._llm.get_num_unfinished_requests(),
        )

    async def until_dead(self) -> None:
        for tick in itertools.count():
            await asyncio.sleep(_TICK_SECONDS)
            if self._llm.errored:
                raise self._llm.dead_error
            if tick % _TICKS_BETWEEN_LOGS == 0:
                await self._llm.do_log_stats()

    async def load(self, load: Load) -> None:
        slot = _FROZEN if load.frozen else _LIVE
        if slot > self._llm.vllm_config.lora_config.max_loras:  # vLLM would evict the live adapter for it
            raise RefusedError("the server was started without --frozen-slot.")
        async with self._loading:
            # Paused, so that no token comes from unverified weights, and each has one known version.
            await self._llm.pause_generation(mode="keep", clear_cache=False)
            try:
                lora = None if load.adapter is None else await self._swap(load.adapter, slot)
                before = self._weights[slot]
                self._weights[slot] = _Weights(next(self._loads), load.owner, load.version, lora)
                # Only a turn that has begun runs on. One that waits would begin on the old weights' cache.
                in_place = load.owner == before.owner and lora is not None and not load.frozen
                await self._llm.abort(
                    [request for request, begun in self._begun[slot].items() if not (begun and in_place)]
                )
            finally:
                await self._llm.resume_generation()

    async def _swap(self, adapter: Path, slot: int) -> LoRARequest:
        problems = await self._llm.collective_rpc("faraday_load", args=(str(adapter), slot))
        if any(problems):
            await self._llm.collective_rpc("faraday_undo_load", args=(slot,))
            raise RefusedError(next(filter(None, problems)))
        return LoRARequest(f"policy-{slot}", slot, str(adapter))

    async def sample(self, turn: Turn) -> Sampled:
        self._check(turn)
        slot = _LIVE if turn.frozen is None else _FROZEN
        while True:
            async with self._loading:
                weights = self._weights[slot]
            if turn.owner != weights.owner or turn.frozen not in (None, weights.version):
                raise UnavailableError("The server does not hold this run's weights.")
            if sampled := await self._generate(turn, slot, weights):
                return sampled

    async def _generate(self, turn: Turn, slot: int, weights: _Weights) -> Sampled | None:
        """Sample one turn. None if a load has overtaken it, and it must begin again."""
        parameters = SamplingParams(
            temperature=turn.temperature,
            seed=turn.seed,
            max_tokens=turn.max_tokens,
            stop_token_ids=turn.stop_ids,
            ignore_eos=True,
            logprobs=0,
            detokenize=False,
            output_kind=RequestOutputKind.DELTA,
        )
        # The salt keeps a turn from the cache of any other load, even one from the same folder.
        prompt = tokens_input(turn.prompt, cache_salt=str(weights.serial))
        request = str(next(self._requests))
        ids: list[int] = []
        logprobs: list[float] = []
        self._begun[slot][request] = False
        try:
            outputs = self._llm.generate(prompt, parameters, request, lora_request=weights.lora)
            async with aclosing(outputs):
                async for output in outputs:
                    [delta] = output.outputs
                    if delta.finish_reason == "abort" or (not ids and self._weights[slot] is not weights):
                        return None
                    if delta.finish_reason not in (None, "stop", "length"):
                        raise UnavailableError(f"vLLM ended a turn with the reason {delta.finish_reason}.")
                    self._begun[slot][request] = True
                    ids += delta.token_ids
                    logprobs += (
                        row[token].logprob for token, row in zip(delta.token_ids, delta.logprobs, strict=True)
                    )
        finally:
            del self._begun[slot][request]
        return Sampled(
            ids=ids,
            logprobs=[logprob if math.isfinite(logprob) else math.nan for logprob in logprobs],
            first_version=weights.version,
            # A turn that began without an adapter never gets one.
            last_version=weights.version if weights.lora is None else self._weights[slot].version,
        )

    def _check(self, turn: Turn) -> None:
        context, vocabulary = self._llm.model_config.max_model_len, self._llm.model_config.get_vocab_size()
        if not 0 < len(turn.prompt) < context:
            raise RefusedError(
                f"A prompt has 1 to {context - 1} tokens, and this one has {len(turn.prompt)}."
            )
        ids = turn.prompt + turn.stop_ids
        if min(ids) < 0 or max(ids) >= vocabulary:
            raise RefusedError(f"The turn has ids outside the model's vocabulary of {vocabulary}.")
        if turn.max_tokens < 1:
            raise RefusedError(f"max_tokens must be at least 1, and is {turn.max_tokens}.")
        if not 0 <= turn.seed < 2**63:
            raise RefusedError(f"A seed is from 0 to 2**63 - 1, and this one is {turn.seed}.")


def parse_engine_arguments(words: Sequence[str]) -> AsyncEngineArgs:
    # An abbreviation would get past the list of refused options.
    parser = AsyncEngineArgs.add_cli_args(FlexibleArgumentParser(prog="vllm", usage="", allow_abbrev=False))
    return AsyncEngineArgs.from_cli_args(parser.parse_args(list(words)))


@contextmanager
def start_engine(options: Options) -> Iterator[Engine]:
    set_ulimit()
    llm = AsyncLLM.from_engine_args(parse_engine_arguments(engine_arguments(options)))
    try:
        yield Engine(llm, options.model.absolute())
    finally:
        llm.shutdown()
