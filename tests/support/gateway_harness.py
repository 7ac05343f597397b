"""A gateway in front of a scripted model, and callers that talk to it as a sandbox does."""

import asyncio
from contextlib import ExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass

import aiohttp

from faraday.clock import Clock
from faraday.config.endpoints import Endpoint
from faraday.config.settings import ApiSettings
from faraday.gateway.server import Gateway
from faraday.sandbox import scratch_folder
from faraday.store.ledger import Ledger
from tests.support.model_server import Fail, ModelServer

ROUTES = ["responses", "chat/completions", "messages"]


@dataclass
class Answer:
    status: int
    text: str
    headers: object
    cut: bool


class Caller:
    def __init__(self, harness, account, route):
        self._harness, self.account, self._route = harness, account, route
        self._admitted = harness.admissions.enter_context(ExitStack())
        self.door = self._admitted.enter_context(harness.gateway.admit(account=account))
        self.leave = self._admitted.close

    def send(self, method, path, headers=(), **options):
        headers = {"Authorization": f"Bearer {self.door.env['FARADAY_TOKEN']}", **dict(headers)}
        return self._harness.http.request(method, f"http://gateway{path}", headers=headers, **options)

    def open(self, said="Go.", headers=(), **fields):
        history = [{"role": "user", "content": said}] if isinstance(said, str) else said
        body = {"input" if self._route == "responses" else "messages": history, **fields}
        return self.send("POST", f"/v1/{self._route}", headers, json=body)

    async def ask(self, said="Go.", headers=(), **fields):
        async with self.open(said, headers, **fields) as response:
            text, cut = b"", False
            try:
                async for chunk in response.content.iter_any():
                    text += chunk
            except aiohttp.ClientPayloadError:
                cut = True
            return Answer(response.status, text.decode(), response.headers, cut)

    def start(self, said="Go.", **fields):
        self._harness.tasks.append(asyncio.create_task(self.ask(said, **fields)))
        return self._harness.tasks[-1]

    @property
    def steps(self):
        return [(step.kind, step.text) for step in self.account.steps]

    async def clock_runs(self):
        before = self.account.clock.elapsed
        await asyncio.sleep(0.002)
        return self.account.clock.elapsed > before


class GatewayHarness:
    def __init__(self, gateway, ledger, server, http, admissions):
        self.gateway, self.ledger, self.server = gateway, ledger, server
        self.http, self.admissions, self.tasks = http, admissions, []

    @property
    def requests(self):
        return self.server.requests

    def caller(self, route="responses", **fields):
        provider = "anthropic" if route.startswith("messages") else "openai"
        usual = {"role": "coder", "provider": provider, "model": "m", "url": self.server and self.server.url}
        return Caller(self, self.gateway.account(Endpoint(**usual | fields), "rollouts/0", Clock(600)), route)


@asynccontextmanager
async def open_gateway(script=None, *, key=None, max_usd=None, **api):
    """With no script there is no model server, and each caller needs a `url`."""
    with (
        scratch_folder() as scratch,
        nullcontext() if script is None else ModelServer(script, key=key) as server,
        ExitStack() as admissions,
    ):
        ledger = Ledger(scratch / "ledger")
        gateway = Gateway(scratch / "sock", ledger, ApiSettings(**api), max_usd)
        connector = aiohttp.UnixConnector(str(gateway.socket), limit=0)
        async with asyncio.timeout(60), gateway.serving(), aiohttp.ClientSession(connector=connector) as http:
            harness = GatewayHarness(gateway, ledger, server, http, admissions)
            try:
                yield harness
            finally:
                for task in harness.tasks:
                    task.cancel()
                await asyncio.gather(*harness.tasks, return_exceptions=True)


def failing(status, message, headers=None, **fields):
    return Fail(status, headers or {}, {"error": {"message": message, **fields}})


def streaming(*events):
    """A 200 whose body is exactly these server-sent events."""
    body = "".join(f"data: {event}\r\n\r\n" for event in events)
    return Fail(200, {"Content-Type": "text/event-stream"}, body.encode())


async def until(condition):
    while not condition():
        await asyncio.sleep(0.002)
