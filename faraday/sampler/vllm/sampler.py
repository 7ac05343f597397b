"""The sampler over several vLLM replicas."""

import asyncio
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from faraday.errors import FaradayError
from faraday.sampler.protocol import Completion, SamplerError
from faraday.sampler.vllm.client import Replica
from faraday.sampler.vllm.connection import ReplicaConnection, SharedState, Weights
from faraday.sampler.vllm.fingerprint import fingerprint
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
        self._shared = SharedState()
        self._connections = [
            ReplicaConnection(replica, f"vLLM replica {number}", self._shared, self._check_status)
            for number, replica in enumerate(replicas)
        ]
        self._maintainers: list[asyncio.Task[None]] = []
        self._routes: dict[str, ReplicaConnection] = {}
        self._turns: dict[asyncio.Task[Completion], str] = {}
        self._attempts: dict[str, tuple[ReplicaConnection, float]] = {}  # by episode, with its start
        self._loading = asyncio.Lock()

    async def start(self) -> None:
        """Returns when every replica serves the base model."""
        self._maintainers = self._maintainers or [
            asyncio.create_task(connection.maintain()) for connection in self._connections
        ]
        try:
            await self._shared.until(lambda: all(connection.up for connection in self._connections))
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        """Unanswered requests raise SamplerError. The servers are left to their owners."""
        self._shared.fail(SamplerError("The sampler is closed."))
        for maintainer in self._maintainers:
            maintainer.cancel()
        await asyncio.gather(*self._maintainers, *self._turns, return_exceptions=True)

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
            owner=self._shared.owner,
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
            self._shared.changed()

    async def turn_seconds(self, episode: str, *, check: bool) -> float | None:
        def is_held_up() -> bool:
            connection, _ = self._attempts.get(episode, (None, 0))
            return episode in self._turns.values() and not (
                connection and connection.ready and not connection.is_loading
            )

        if check and episode in self._attempts:
            self._attempts[episode][0].require_health_check()
        await self._shared.until(lambda: not is_held_up())
        connection, began = self._attempts.get(episode, (None, 0))
        return connection.clock.elapsed - began if connection else None

    async def release(self, episode: str) -> None:
        """Forget an episode, and cancel its turn.

        It never fails: vLLM frees the cache when it needs the room.
        """
        self._routes.pop(episode, None)
        for task, its_episode in self._turns.items():
            if its_episode == episode:
                task.cancel()

    async def load(self, adapter: Path | None, version: int) -> None:
        """Returns when every replica that is up has verified the adapter. If one can't, all go back.

        A replica that is down loads it before it serves, so the folder must stay until the next load.
        """
        async with self._loading:
            before, weights = self._shared.wanted, Weights(adapter and adapter.absolute(), version)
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
        weights = self._shared.frozen
        if weights is None or weights.version != version:
            raise SamplerError(f"Version {version} is not the frozen one.")
        if weights.refusal is not None:
            raise SamplerError(weights.refusal)

    async def _want(self, weights: Weights) -> None:
        def is_settled() -> bool:
            holding = [connection.holds(weights) for connection in self._connections if connection.up]
            return weights.refusal is not None or (any(holding) and all(holding))

        if weights.frozen:
            self._shared.frozen = weights
        else:
            self._shared.wanted = weights
        self._shared.changed()
        await self._shared.until(is_settled)

    async def _sample(self, episode: str, turn: Turn) -> Completion:
        for _ in range(_ATTEMPTS):
            await self._shared.until(lambda: self._route(episode))
            connection = self._routes[episode]
            self._attempts[episode] = connection, (began := connection.clock.elapsed)
            self._shared.changed()
            try:
                sampled = await connection.sample(turn)
            except RefusedError as error:
                raise ValueError(str(error)) from error
            except UnavailableError as error:
                failure = error
            else:
                seconds = connection.clock.elapsed - began
                return Completion(stopped=sampled.ids[-1] in turn.stop_ids, seconds=seconds, **dict(sampled))
            finally:
                self._attempts.pop(episode, None)
        raise SamplerError(f"A turn failed {_ATTEMPTS} times. The last time: {failure}")

    def _route(self, episode: str) -> bool:
        """Keep the episode where its cache is, unless that replica is down. Says whether it can go now."""
        assigned = self._routes.get(episode)
        if assigned is None or not assigned.up:
            episodes = Counter(self._routes.values())
            ready = (connection for connection in self._connections if connection.ready)
            if (assigned := min(ready, key=lambda connection: episodes[connection], default=None)) is None:
                return False
            self._routes[episode] = assigned
        return assigned.ready

    def _check_status(self, url: str, status: Status) -> None:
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
