"""The sampler over several vLLM replicas."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from faraday.errors import FaradayError
from faraday.sampler.protocol import Completion, SamplerError
from faraday.sampler.vllm.client import Replica
from faraday.sampler.vllm.fingerprint import fingerprint
from faraday.sampler.vllm.link import Fleet, Link, Weights
from faraday.sampler.vllm.messages import RefusedError, Status, Turn, UnavailableError

_ATTEMPTS = 3


class VllmSampler:
    """Samples from the base model (version 0) until an adapter is loaded.

    A server is refused unless it has this model, room for `context_tokens` and a slot of `lora_rank`, or
    two with `frozen_slot`.
    """

    def __init__(
        self,
        replicas: Sequence[Replica],
        *,
        temperature: float,
        model: Path,
        context_tokens: int = 1,
        lora_rank: int = 1,
        frozen_slot: bool = False,
    ) -> None:
        # Below this range vLLM samples at another temperature than it was asked for.
        if not 0.01 <= temperature <= 2:
            raise FaradayError(f"sampler.temperature is {temperature}, and vLLM takes 0.01 to 2.")
        if not replicas:
            raise ValueError("A sampler needs at least one replica.")
        self._temperature, self._model, self._fingerprint = temperature, model, fingerprint(model)
        self._context_tokens, self._lora_rank, self._frozen_slot = context_tokens, lora_rank, frozen_slot
        self._fleet = Fleet()
        self._links = [
            Link(replica, f"vLLM replica {number}", self._fleet, self._vet)
            for number, replica in enumerate(replicas)
        ]
        self._keepers: list[asyncio.Task[None]] = []
        self._homes: dict[str, Link] = {}
        self._turns: dict[asyncio.Task[Completion], str] = {}
        self._attempts: dict[str, tuple[Link, float]] = {}  # by episode: where, and when on that link's clock
        self._loading = asyncio.Lock()

    async def start(self) -> None:
        """Returns when every replica serves the base model."""
        self._keepers = self._keepers or [asyncio.create_task(link.keep()) for link in self._links]
        try:
            await self._fleet.until(lambda: all(link.up for link in self._links))
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Unanswered requests raise SamplerError. The servers are left to their owners."""
        self._fleet.fail(SamplerError("The sampler is closed."))
        for keeper in self._keepers:
            keeper.cancel()
        await asyncio.gather(*self._keepers, *self._turns, return_exceptions=True)

    async def sample(
        self,
        episode: str,
        prompt: Sequence[int],
        *,
        max_tokens: int,
        stop_ids: Collection[int],
        seed: int,
        frozen: int | None = None,
    ) -> Completion:
        if frozen is not None:
            self._check_frozen(frozen)
        turn = Turn(
            owner=self._fleet.owner,
            prompt=list(prompt),
            max_tokens=max_tokens,
            stop_ids=sorted(stop_ids),
            temperature=self._temperature,
            seed=seed,
            frozen=frozen,
        )
        task = asyncio.create_task(self._sample(episode, turn))
        self._turns[task] = episode
        try:
            await asyncio.wait([task])
            if task.cancelled():
                raise SamplerError(f"The episode {episode} was released during its turn.")
            return task.result()
        finally:
            task.cancel()
            del self._turns[task]
            self._fleet.changed()

    async def turn_seconds(self, episode: str, *, check: bool) -> float | None:
        def is_held_up() -> bool:
            link, _ = self._attempts.get(episode, (None, 0))
            return episode in self._turns.values() and not (link and link.ready and not link.is_loading)

        if check and episode in self._attempts:
            self._attempts[episode][0].doubt()
        await self._fleet.until(lambda: not is_held_up())
        link, began = self._attempts.get(episode, (None, 0))
        return link.clock.elapsed - began if link else None

    async def release(self, episode: str) -> None:
        """Never fails. vLLM frees the episode's cache when it needs the room."""
        self._homes.pop(episode, None)
        for task, its_episode in self._turns.items():
            if its_episode == episode:
                task.cancel()

    async def load(self, adapter: Path, version: int) -> None:
        """Returns when every replica that is up has verified the adapter. If one can't, all go back.

        A replica that is down loads it before it serves, so the folder must stay until the next load.
        """
        async with self._loading:
            before, weights = self._fleet.wanted, Weights(adapter.absolute(), version)
            try:
                await self._want(weights)
            finally:
                weights.in_force = weights.refusal is None
            if weights.refusal is not None:
                await self._want(before)
                raise FaradayError(weights.refusal)

    async def freeze(self, adapter: Path | None, version: int) -> None:
        """Serve these weights to turns that ask for `frozen=version`, whatever is loaded meanwhile.

        None is the base model. They replace the last frozen ones, whose turns fail. They never come into
        force, so a replica that refuses them, now or after a restart, fails their turns and no others.
        """
        await self._want(Weights(adapter and adapter.absolute(), version, frozen=True))
        self._check_frozen(version)

    def _check_frozen(self, version: int) -> None:
        weights = self._fleet.frozen
        if weights is None or weights.version != version:
            raise SamplerError(f"Version {version} is not the frozen one.")
        if weights.refusal is not None:
            raise SamplerError(weights.refusal)

    async def _want(self, weights: Weights) -> None:
        def is_settled() -> bool:
            holding = [link.holds(weights) for link in self._links if link.up]
            return weights.refusal is not None or (any(holding) and all(holding))

        if weights.frozen:
            self._fleet.frozen = weights
        else:
            self._fleet.wanted = weights
        self._fleet.changed()
        await self._fleet.until(is_settled)

    async def _sample(self, episode: str, turn: Turn) -> Completion:
        for _ in range(_ATTEMPTS):
            await self._fleet.until(lambda: self._route(episode))
            link = self._homes[episode]
            self._attempts[episode] = link, (began := link.clock.elapsed)
            self._fleet.changed()
            try:
                sampled = await link.sample(turn)
            except RefusedError as error:
                raise ValueError(str(error)) from error
            except UnavailableError as error:
                failure = error
            else:
                seconds = link.clock.elapsed - began
                return Completion(stopped=sampled.ids[-1] in turn.stop_ids, seconds=seconds, **dict(sampled))
            finally:
                self._attempts.pop(episode, None)
        raise SamplerError(f"A turn failed {_ATTEMPTS} times. The last time: {failure}")

    def _route(self, episode: str) -> bool:
        """Keep the episode where its cache is, unless that replica is down. Says whether it can go now."""
        home = self._homes.get(episode)
        if home is None or not home.up:
            episodes = Counter(self._homes.values())
            ready = (link for link in self._links if link.ready)
            if (home := min(ready, key=lambda link: episodes[link], default=None)) is None:
                return False
            self._homes[episode] = home
        return home.ready

    def _vet(self, url: str, status: Status) -> None:
        if status.fingerprint != self._fingerprint:
            raise FaradayError(
                f"{url} serves {status.model}, whose files differ from those of {self._model}. "
                "Start it on the run's model."
            )
        if status.context_tokens < self._context_tokens or status.lora_rank < self._lora_rank:
            raise FaradayError(
                f"{url} has a context of {status.context_tokens} and a LoRA rank of {status.lora_rank}. "
                f"Start it with --context-tokens {self._context_tokens} --lora-rank {self._lora_rank}."
            )
        if self._frozen_slot and not status.frozen_slot:
            raise FaradayError(
                f"{url} has room for one adapter, and eval.every needs two. Start it with --frozen-slot."
            )
