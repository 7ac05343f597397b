"""What the sampler and a server say to each other, as JSON."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

FORMAT = 1


class Message(BaseModel):
    # JSON has no NaN, and pydantic would otherwise write it as null.
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class Status(Message):
    format: int
    model: str
    fingerprint: str
    context_tokens: int
    lora_rank: int
    owner: str | None
    """The sampler that last loaded weights. The server samples for no other."""
    turns: int
    frozen_slot: bool = False


class Load(Message):
    owner: str
    adapter: Path | None
    """None is the base model."""
    version: int
    frozen: bool = False
    """Whether they go in the second slot, where training's later loads leave them alone."""


class Turn(Message):
    owner: str
    prompt: list[int]
    max_tokens: int
    stop_ids: list[int]
    temperature: float
    seed: int
    frozen: int | None = None
    """The version that the frozen weights must be, if the turn is theirs."""


class Sampled(Message):
    ids: list[int]
    logprobs: list[float]
    first_version: int
    last_version: int


class RefusedError(Exception):
    """The server is well, and the request is at fault. It would fail again, and on any replica."""


class UnavailableError(Exception):
    """The server is dead, hung, failing, or not the one that it was."""
