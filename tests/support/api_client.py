"""A model client, behind a real gateway, in front of a scripted model."""

from contextlib import asynccontextmanager

from faraday.config.endpoints import Endpoint
from faraday.gateway.client import open_client
from faraday.gateway.server import Gateway
from faraday.sandbox import scratch_folder
from tests.support.model_server import ModelServer


@asynccontextmanager
async def scripted_client(script, *, key=None, **endpoint):
    with ModelServer(script, key=key) as server, scratch_folder() as folder:
        gateway = Gateway(folder / "gateway.sock")
        provider = "anthropic" if endpoint.get("protocol") == "messages" else "openai"
        account = gateway.account(Endpoint("judge", provider, server.url, "a-model", **endpoint), "test")
        async with gateway.serving(), open_client(gateway, account) as client:
            yield client, server.requests
