import json

import pytest

from faraday.config.endpoints import Endpoint
from faraday.gateway import server
from faraday.gateway.request_filter import Forbidden, filter_request
from tests.support.gateway_harness import ROUTES, open_gateway
from tests.support.model_server import Fail, Say

ENDPOINT = Endpoint("coder", "openai", "http://127.0.0.1/v1", "m", effort="low")
LINK = "https://papers.invalid/figure.png"


CLI = {"User-Agent": "codex_exec/0.169.0"}


def vetted(route, body, headers=CLI):
    return json.loads(filter_request(route, json.dumps(body).encode(), headers, ENDPOINT).payload)


def holding(block):
    return [{"role": "user", "content": [block]}]


@pytest.mark.parametrize("route", ROUTES)
async def test_the_token_decides_a_clis_model_effort_and_key(route, monkeypatch):
    monkeypatch.setenv("A_KEY", "the-real-key")
    async with open_gateway([Say("Hello.")], key="the-real-key") as harness:
        caller = harness.caller(route, effort="low", key_env="A_KEY")
        costly = {"effort": "max", "mode": "pro"}
        headers = {"OpenAI-Project": "p", "Cookie": "c", "anthropic-beta": "a-1,oauth-2", "session-id": "s"}
        answer = await caller.ask(
            headers=headers | CLI, model="big", reasoning=costly, reasoning_effort="max", fallbacks=["big"]
        )
    (request,) = harness.requests
    effort = {
        "responses": {"reasoning": {"effort": "low"}},
        "chat/completions": {"reasoning_effort": "low"},
        "messages": {"output_config": {"effort": "low"}},
    }[route]
    assert {k: v for k, v in request.body.items() if k not in ("input", "messages")} == {
        "model": "m"
    } | effort
    assert [request.headers.get(name) for name in headers] == [None, None, "a-1", "s"]
    assert caller.door.env["FARADAY_TOKEN"] not in str(request.headers)
    assert "Hello." in answer.text and "the-real-key" not in f"{answer} {caller.door}"


@pytest.mark.parametrize(
    ("route", "fields", "said"),
    [
        *((route, {"model": "other"}, "only model here is 'm', and 'other'") for route in ROUTES),
        ("responses", {"reasoning": {"effort": "high"}}, "fixed at 'low'"),
        ("responses", {"reasoning": {"mode": "pro"}}, "`mode`"),
        ("responses", {"max_tokens": 5}, "`max_tokens`"),
        ("chat/completions", {"reasoning_effort": "high"}, "fixed at 'low'"),
        ("chat/completions", {"min_p": 0.1, "prediction": {}}, "`min_p`, `prediction`"),
        ("messages", {"output_config": {"effort": "max"}}, "fixed at 'low'"),
        ("messages", {"cache_control": {"type": "ephemeral", "ttl": "1h"}}, "`ttl`"),
    ],
)
async def test_what_would_not_be_honoured_is_refused_with_the_reason(route, fields, said):
    async with open_gateway([]) as harness:
        caller = harness.caller(route, effort="low")
        answer = await caller.ask(**fields)
    assert answer.status == 400 and said in json.loads(answer.text)["error"]["message"]
    assert (harness.requests, caller.account.fault) == ([], None)


async def test_log_probabilities_are_asked_for_and_come_back():
    asked = {"model": "m", "logprobs": True, "top_logprobs": 2, "logit_bias": {"7": -1}}
    choice = {"message": {"content": "A"}, "logprobs": {"content": [{"token": "A", "logprob": -0.25}]}}
    async with open_gateway([Fail(200, body={"choices": [choice]})]) as harness:
        answer = await harness.caller("chat/completions").ask(**asked, prediction=None)
    assert harness.requests[0].body.items() >= asked.items() and json.loads(answer.text)["choices"] == [
        choice
    ]


@pytest.mark.parametrize(
    ("route", "body"),
    [
        *(
            ("/responses", {"tools": [{"type": kind}]})
            for kind in ("web_search", "mcp", "tool_search", "new")
        ),
        ("/responses", {"tools": [{"type": "namespace", "tools": [{"type": "file_search"}]}]}),
        ("/responses", {"input": [{"type": "additional_tools", "tools": [{"type": "web_search"}]}]}),
        ("/responses", {"input": [{"type": "configuration_update", "tools": {"add": [{"type": "mcp"}]}}]}),
        ("/responses", {"input": holding({"type": "input_image", "image_url": LINK})}),
        ("/responses", {"input": holding({"type": "input_file", "file_url": LINK})}),
        ("/responses", {"input": holding({"type": "input_file", "file_id": "file-1"})}),
        ("/responses", {"input": [{"type": "function_call_output", "output": [{"image_url": LINK}]}]}),
        ("/responses", {"input": [{"id": "msg_of_another"}]}),
        ("/responses", {"background": True}),
        ("/responses", {"service_tier": "priority"}),
        ("/responses", {"previous_response_id": "r"}),
        ("/responses", {"conversation": {"id": "c"}}),
        ("/responses", {"stream": "yes"}),
        ("/responses", {"tools": [3]}),
        ("/responses", {"temperature": float("nan")}),
        ("/responses", []),
        ("/responses", {"input": [0] * 1_000_002}),
        ("/chat/completions", {"n": 2}),
        ("/chat/completions", {"web_search_options": {}}),
        ("/chat/completions", {"messages": holding({"type": "image_url", "image_url": {"url": LINK}})}),
        ("/messages", {"tools": [{"type": "web_fetch_20250910", "name": "web_fetch"}]}),
        ("/messages", {"mcp_servers": [{"url": LINK}]}),
        ("/messages", {"speed": "fast"}),
        ("/messages", {"context_management": {"edits": [{"type": "compact_20260112"}]}}),
        ("/messages", {"messages": holding({"type": "document", "source": {"type": "url", "url": LINK}})}),
    ],
)
def test_what_fetches_or_escapes_the_meter_is_refused(route, body):
    with pytest.raises(Forbidden):
        vetted(route, body)


def test_what_the_clis_send_goes_through_unchanged():
    function = {"type": "function", "name": "f", "parameters": {"properties": {"file_id": {}, "tools": {}}}}
    codex = {
        "tools": [
            {"type": "custom", "name": "apply_patch"},
            {"type": "tool_search", "execution": "client"},
            {"type": "namespace", "tools": [function]},
        ],
        "input": [
            *holding({"type": "input_image", "image_url": "data:image/png;base64,AAAA"}),
            {"type": "tool_search_output", "tools": [function]},
        ],
        "prompt_cache_key": "k",
    }
    assert vetted("/responses", codex).items() >= codex.items()
    claude = {
        "tools": [{"name": "Bash", "input_schema": {}}],
        "messages": holding({"type": "tool_use", "id": "t", "name": "Get", "input": {"page_url": LINK}}),
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]},
    }
    assert vetted("/messages", claude).items() >= claude.items()


def test_the_headers_that_name_the_form_of_codexs_request_go_with_it():
    sent = {"x-openai-internal-codex-responses-lite": "true", "x-codex-beta-features": "remote_compaction_v2"}
    assert filter_request("/responses", b"{}", sent, ENDPOINT).headers.items() >= sent.items()


def test_the_history_cant_raise_the_effort_or_the_price_of_caching():
    update = {"type": "configuration_update", "reasoning": {"effort": "max"}}
    assert vetted("/responses", {"input": [update]})["input"][0]["reasoning"] == {"effort": "low"}
    system = [{"type": "text", "text": "", "cache_control": {"type": "ephemeral", "ttl": "1h"}}]
    assert vetted("/messages", {"system": system})["system"][0]["cache_control"] == {"type": "ephemeral"}


async def test_a_refusal_costs_nothing_and_is_no_fault(monkeypatch):
    monkeypatch.setattr(server, "_MAX_REQUEST_BYTES", 2 << 20)
    async with open_gateway([Say("Read.")]) as harness:
        caller = harness.caller()
        hosted = await caller.ask(tools=[{"type": "web_search"}])
        assert hosted.status == 400 and "web_search" in hosted.text
        async with caller.send("POST", "/v1/responses", data=b"[" * 100_000) as response:
            assert response.status == 400
        assert (await caller.ask("x" * (2 << 20))).status == 413
        assert (harness.requests, caller.account.fault, caller.account.open_bytes) == ([], None, 0)
        assert (await caller.ask("x" * (1 << 20))).status == 200


async def test_an_account_has_its_providers_routes_and_no_others():
    async with open_gateway([]) as harness:
        codex, claude = harness.caller(effort="low"), harness.caller("messages/count_tokens")
        assert codex.door.env.items() >= {"FARADAY_MODEL": "m", "FARADAY_EFFORT": "low"}.items()
        ((port, socket),) = codex.door.ports.items()
        assert codex.door.env["FARADAY_API"] == f"http://127.0.0.1:{port}/v1" and socket in codex.door.mounts
        for wanted in ("POST /v1/messages", "GET /v1/responses", "POST /v1/files", "POST /coder"):
            async with codex.send(*wanted.split()) as response:
                assert response.status == 404
        counted = await claude.ask(
            headers={"Authorization": "", "x-api-key": claude.door.env["FARADAY_TOKEN"]}
        )
        assert "input_tokens" in counted.text and (claude.account.spent.requests, claude.steps) == (0, [])
