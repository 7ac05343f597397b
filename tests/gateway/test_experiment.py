"""The models that experiments may call, at the gateway."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from faraday.clock import Clock
from faraday.config.endpoints import experiment_endpoints
from faraday.errors import FaradayError
from faraday.gateway.cost_tracker import CostTracker
from faraday.gateway.experiment import ExperimentModels
from faraday.gateway.failures import CapReached
from faraday.gateway.replies import REPLIES
from faraday.gateway.request_filter import filter_request
from faraday.session.preflight import role_problems
from faraday.session.results import protocol
from tests.support.gateway_harness import failing, open_gateway, streaming
from tests.support.model_server import Say

HELLO = [{"role": "user", "content": "Hello."}]


@pytest.fixture
def experiment(laptop):
    @asynccontextmanager
    async def experiment(script, *words, **options):
        async with open_gateway(script, **options) as harness:
            named = "experiment.models=[a,b]", "experiment.price=[[1,1,1],[100,100,0]]"
            endpoints = experiment_endpoints(
                laptop(*named, f"experiment.endpoint={harness.server.url}", *words)
            )
            harness.faults = []
            harness.models = ExperimentModels(endpoints, "rollouts/0", Clock(600), harness.faults.append)
            with harness.models.door(harness.gateway) as door:

                async def send(path="/v1/chat/completions", method="POST", **body):
                    headers = {"Authorization": f"Bearer {door.env['OPENAI_API_KEY']}"}
                    url = f"http://gateway{path}"
                    async with harness.http.request(method, url, json=body, headers=headers) as reply:
                        return reply.status, await reply.text()

                harness.send = send
                yield harness

    return experiment


async def test_the_models_share_one_budget_at_their_own_prices(experiment):
    async with experiment(lambda request: Say("Hi."), "experiment.max_usd=0.1") as harness:
        assert (await harness.send(model="a", messages=HELLO))[0] == 200
        assert (await harness.send("/v1/embeddings", model="b", input=["x"]))[0] == 200
        status, text = await harness.send(model="a", messages=HELLO)
        assert status == 400 and "budget is spent ($0.10)" in text
        assert json.loads((await harness.send("/v1/status", "GET"))[1])["usd_left"] == 0
        spent = harness.ledger.by_role()
        assert list(spent) == ["experiment"] and spent["experiment"].usd == pytest.approx(0.00105 + 0.1)
        assert harness.models.spent["b"].output_tokens == 0 and not harness.faults


async def test_the_runs_cap_covers_experiments(experiment):
    async with experiment(lambda request: Say("Hi."), max_usd=0.15) as harness:
        statuses = [(await harness.send("/v1/embeddings", model="b", input="x"))[0] for _ in range(3)]
        assert statuses == [200, 200, 400] and isinstance(harness.faults[0], CapReached)


async def test_what_is_not_permitted_never_reaches_the_provider(experiment):
    async with experiment([]) as harness:
        for path, body, words in [
            ("/v1/chat/completions", {"model": "gpt-5.5"}, "must be one of a, b"),
            ("/v1/chat/completions", {}, "must be one of a, b"),
            ("/v1/chat/completions", {"model": "a", "n": 17}, "from 1 to 16"),
            ("/v1/chat/completions", {"model": "a", "web_search_options": {"a": 1}}, "doesn't allow"),
            ("/coder", {}, "only to /chat/completions"),
        ]:
            status, text = await harness.send(path, messages=HELLO, **body)
            assert status in (400, 404) and words in text
        assert not harness.requests and not harness.faults


@pytest.mark.parametrize("refusal", [403, 501])
async def test_a_first_request_that_the_model_does_not_support_is_the_senders_error(experiment, refusal):
    def script(request):
        return Say("") if request.path.endswith("embeddings") else failing(refusal, "This model can't chat.")

    async with experiment(script) as harness, asyncio.timeout(10):
        status, text = await harness.send(model="b", messages=HELLO, logprobs=True)
        assert status == 400 and "can't chat" in text and not harness.faults


@pytest.mark.parametrize(("status", "fix"), [(401, "experiment.key_env"), (404, "experiment.models")])
async def test_a_model_that_answers_nothing_stops_the_run(experiment, status, fix):
    async with experiment(lambda request: failing(status, "No.")) as harness:
        await harness.send(model="a", messages=HELLO)
        [fault] = harness.faults
        assert isinstance(fault, FaradayError) and fix in str(fault)


async def test_streamed_samples_are_logged_apart(experiment):
    pieces = [(0, "a", None), (1, "x", None), (0, "b", "stop"), (1, "y", "stop")]
    choices = [{"index": i, "delta": {"content": text}, "finish_reason": end} for i, text, end in pieces]
    events = [json.dumps({"choices": [choice]}) for choice in choices]
    async with experiment([streaming(*events, "[DONE]")]) as harness:
        assert "[DONE]" in (await harness.send(model="a", messages=HELLO, n=2, stream=True))[1]
        harness.models.append_log(log := harness.gateway.socket.with_name("log"))
        assert [json.loads(line)["text"] for line in log.read_text().splitlines()] == ["Hello.", "ab", "xy"]


def test_settings_are_checked_before_a_run_and_hashed_only_if_there_are_models(laptop):
    settings = laptop("experiment.models=[unknown]")
    key, price = role_problems(settings, ["coder", "judge"])
    assert "export OPENAI_API_KEY" in key and "Set experiment.price=" in price
    with pytest.raises(FaradayError, match="or one for each"):
        laptop("experiment.models=[a,b,c]", "experiment.price=[[1,1,1],[2,2,2]]")
    assert protocol(settings)["experiment.models"] == ["unknown"]
    assert not any(key.startswith("experiment") for key in protocol(laptop()))


@pytest.mark.parametrize(
    ("route", "body", "samples"),
    [("/chat/completions", {"messages": HELLO, "n": 16}, 16), ("/embeddings", {"input": "x"}, 0)],
)
def test_estimates_count_each_sample_once(laptop, route, body, samples):
    [endpoint] = experiment_endpoints(laptop("experiment.models=[a]"))
    request = filter_request(route, json.dumps(body).encode(), {}, endpoint)
    abandoned = REPLIES[route](print, print).spending(request, 2, None)
    (costs := CostTracker(None, None)).learn(endpoint, request, abandoned)
    assert costs._estimate(endpoint, request).output_tokens == abandoned.output_tokens == 100 * samples
