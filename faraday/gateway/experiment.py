"""The language models that a rollout's experiments may call: one sandbox's access, and what to tell of it."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from faraday.clock import Clock
from faraday.config.endpoints import Endpoint
from faraday.gateway.account import Account
from faraday.gateway.door import Door
from faraday.gateway.request_filter import MAX_SAMPLES
from faraday.gateway.server import Gateway
from faraday.store.ledger import Spending


class ExperimentModels:
    """An account for each permitted model, all on one budget. `on_fault` hears of a provider's failure."""

    def __init__(
        self, endpoints: Sequence[Endpoint], purpose: str, clock: Clock, on_fault: Callable[[Exception], None]
    ) -> None:
        self._accounts = {endpoint.model: Account(endpoint, purpose, clock) for endpoint in endpoints}
        for account in self._accounts.values():
            account.on_budget, account.on_fault = list(self._accounts.values()), on_fault

    @contextmanager
    def door(self, gateway: Gateway) -> Iterator[Door]:
        if not self._accounts:
            yield Door()
            return
        with gateway.admit_experiment(self._accounts) as door:
            yield door

    @property
    def spent(self) -> dict[str, Spending]:
        """By model, for those that were called."""
        return {model: account.spent for model, account in self._accounts.items() if account.spent.requests}

    def resume(self, spent: Mapping[str, Spending]) -> None:
        for model, account in self._accounts.items():
            account.spent = spent.get(model, account.spent)

    def append_log(self, file: Path) -> None:
        """Add what was asked and answered to a JSON Lines file."""
        steps = [(step, model) for model, account in self._accounts.items() for step in account.steps]
        if steps:
            with file.open("a", encoding="utf-8") as log:
                for step, model in sorted(steps, key=lambda pair: pair[0].seconds):
                    log.write(json.dumps({"model": model, **step.model_dump()}, ensure_ascii=False) + "\n")


def experiment_note(endpoints: Sequence[Endpoint]) -> str:
    """What to tell an agent of these models."""
    if not endpoints:
        return ""
    usd = next(filter(None, (endpoint.max_usd for endpoint in endpoints)), None)
    tokens = endpoints[0].output_tokens
    limits = [*([f"${usd:g}"] if usd else []), *([f"{tokens:,} output tokens"] if tokens else [])]
    return (
        f"Experiments can call these models: {', '.join(f'`{each.model}`' for each in endpoints)}. They are "
        "behind an OpenAI-compatible API at `$OPENAI_BASE_URL`, with the key `$OPENAI_API_KEY`, so "
        "`openai.OpenAI()` needs no arguments, and plain HTTP works too. It has `/chat/completions` (with "
        f"`logprobs`, and `n` up to {MAX_SAMPLES}), `/responses` and `/embeddings`, as far as each model "
        "supports them."
    ) + (
        f" Calls are refused once they total {' or '.join(limits)}. `GET $OPENAI_BASE_URL/status` with the "
        "same key says what is left."
    ) * bool(limits)
