"""Which model plays a role, where it's served, and what it costs."""

import os
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Literal, NamedTuple

from faraday.config.settings import ClientSettings, RoleSettings, Settings
from faraday.errors import FaradayError

Provider = Literal["openai", "anthropic"]
Role = Literal["coder", "judge", "auditor", "rubric", "researcher", "experiment", "builder", "rewriter"]

_HOSTED = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
DEFAULT_MODELS = {"openai": "gpt-5.5", "anthropic": "claude-opus-4-8"}
RAISE_THE_CAP = "Raise run.max_usd, or give run.max_usd=unlimited, and the same command resumes."


class Price(NamedTuple):
    """A model's price, in dollars for a million tokens."""

    input: float
    cached: float
    output: float
    cache_write: float | None = None  # Anthropic's; without it, the same as input

    def usd(self, fresh: float, cached: float, output: float, cache_write: float) -> float:
        """The cost of so many tokens of each kind."""
        writing = self.input if self.cache_write is None else self.cache_write
        return (
            fresh * self.input + cached * self.cached + cache_write * writing + output * self.output
        ) / 1e6


_LIST_PRICES = {
    "gpt-5.5": Price(5, 0.5, 30),
    "gpt-5.4-mini": Price(0.75, 0.075, 4.5),
    "claude-opus-4-8": Price(5, 0.5, 25, 6.25),
}


@dataclass(frozen=True)
class Endpoint:
    """A role's model and its API.

    It names the key's variable and never holds the key, so it's safe to print.
    """

    role: Role
    provider: Provider
    url: str  # what /responses, /chat/completions or /messages is appended to
    model: str
    key_env: str | None = None
    effort: str | None = None
    protocol: Literal["responses", "chat"] = "responses"
    price: Price | None = None
    output_tokens: int | None = None
    max_usd: float | None = None

    def key(self) -> str | None:
        if self.key_env is None:
            return None
        if not (key := os.environ.get(self.key_env, "").strip()):
            raise FaradayError(
                f"The {self.role}'s model, {self.model}, needs a key. Run: export {self.key_env}=YOUR_KEY"
            )
        if not (key.isascii() and key.isprintable()):
            raise FaradayError(f"{self.key_env} holds characters that no key has. Copy the key again.")
        return key


def check_price(endpoint: Endpoint, max_usd: float | None, max_unpriced_tokens: int | None) -> None:
    """Refuse a model that could spend past a limit unseen. One that is sent no key has nobody to bill."""
    if endpoint.price is not None:
        return
    role = endpoint.role
    fix = f"Set {role}.price=[INPUT,CACHED,OUTPUT], in dollars for a million tokens"
    fix += " (for several models, a list with one such for each)" * (role == "experiment")
    if endpoint.max_usd is not None:
        raise FaradayError(f"{role}.max_usd needs a price, and that of {endpoint.model} is unknown. {fix}.")
    if max_usd is not None and max_unpriced_tokens is None and endpoint.key_env is not None:
        raise FaradayError(
            f"run.max_usd={max_usd:g} needs the price of {endpoint.model}. {fix}, or {role}.price=[0,0,0] "
            "if it's free. Or bound it in tokens, with run.max_unpriced_tokens=N."
        )


def endpoint_for(settings: Settings, role: Role, provider: Provider = "openai") -> Endpoint:
    wanted: RoleSettings = getattr(settings, role)
    if role == "rubric":
        wanted = _as_the_judge(settings)
    return _endpoint(wanted, role, provider)


def experiment_endpoints(settings: Settings) -> tuple[Endpoint, ...]:
    """One for each of `experiment.models`."""
    wanted = settings.experiment
    shared = wanted.model_dump(include={"endpoint", "key_env", "output_tokens"})
    prices = cycle(wanted.price or [None])
    found = (
        _endpoint(RoleSettings(model=model, price=price, **shared), "experiment", "openai")
        for model, price in zip(wanted.models, prices, strict=False)
    )
    return tuple(replace(each, max_usd=wanted.max_usd if each.price else None) for each in found)


def _endpoint(wanted: RoleSettings, role: Role, provider: Provider) -> Endpoint:
    url, key_env = wanted.endpoint, wanted.key_env
    if url is None:  # A provider's key goes to no other endpoint, unless key_env says so.
        url = os.environ.get(f"{provider.upper()}_BASE_URL", "").strip().rstrip("/") or _HOSTED[provider]
        key_env = key_env or f"{provider.upper()}_API_KEY"
    model = wanted.model or DEFAULT_MODELS[provider]
    return Endpoint(
        role,
        provider,
        f"{url.removesuffix('/v1')}/v1" if provider == "anthropic" else url,
        model,
        key_env,
        wanted.effort,
        wanted.protocol if isinstance(wanted, ClientSettings) else "responses",
        Price(*wanted.price) if wanted.price else _LIST_PRICES.get(model),
        wanted.output_tokens,
        wanted.max_usd,
    )


def _as_the_judge(settings: Settings) -> RoleSettings:
    """The rubric writer's settings, with the judge's model and endpoint unless it has its own."""
    shared = set() if settings.rubric.endpoint else {"endpoint", "key_env", "protocol"}
    shared |= set() if settings.rubric.model else {"model", "effort", "price"}
    own = settings.rubric.model_dump(exclude_defaults=True)
    return settings.rubric.model_copy(update=settings.judge.model_dump(include=shared) | own)
