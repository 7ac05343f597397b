import asyncio
import json
from functools import partial

import pytest
from pydantic import BaseModel, Field

from faraday.errors import FaradayError
from faraday.gateway.client import BadAnswer, TooLong, strict_schema
from faraday.gateway.failures import ProviderDown
from tests.support.api_client import scripted_client
from tests.support.model_server import Fail, Hang, Refuse, Say


class Note(BaseModel):
    default: str = "none"


class Grade(BaseModel):
    score: float = Field(ge=0, le=1, description="How faithful the plot is.")
    weights: list[int]
    note: Note = Field(Note(), description="Anything else.")


GOOD = json.dumps({"score": 0.5, "weights": [1, 2], "note": {"default": "é"}})
PNG = b"\x89PNG\r\n\x1a\n and so on"


def two_weights(grade):
    if len(grade.weights) != 2:
        raise ValueError("Give 2 weights.")


def rejection(message, status=400, **fields):
    return Fail(status, body={"error": {"message": message, **fields}})


def ask(client):
    return client.ask("Grade it.", ["The plot:", PNG], Grade, two_weights)


@pytest.fixture(params=["responses", "chat", "messages"])
def scripted(request):
    return partial(scripted_client, protocol=request.param)


@pytest.mark.parametrize("protocol", ["responses", "chat"])
async def test_it_asks_with_images_and_a_schema_and_is_metered(protocol, monkeypatch):
    scripted = partial(scripted_client, protocol=protocol)
    monkeypatch.setenv("ROLE_KEY", "sk-of-the-role")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-unrelated")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: Bearer sk-unrelated")
    script = [Say(GOOD, usage=(90, 0, 7))]
    async with scripted(script, key="sk-of-the-role", key_env="ROLE_KEY", effort="low") as (client, requests):
        assert await ask(client) == Grade(score=0.5, weights=[1, 2], note=Note(default="é"))
    (request,) = requests
    assert (
        request.path
        == {"chat": "/v1/chat/completions", "responses": "/v1/responses"}[client.account.endpoint.protocol]
    )
    assert (request.model, request.images, request.schema) == ("a-model", [PNG], strict_schema(Grade))
    assert request.text.startswith("Grade it.") and "How faithful the plot is." in request.text
    assert (request.body.get("reasoning_effort") or request.body["reasoning"]["effort"]) == "low"
    assert "sk-unrelated" not in str(dict(request.headers))
    assert client.account.spent.output_tokens == 7


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        ('{"score": 7, "weights": [1, 2]}', "score: Input should be less than or equal to 1"),
        ('{"score": "0.5", "weights": [1, true]}', "score: Input should be a valid number; weights.1"),
        ('{"weights": [1, 2]}', "score: Field required"),
        ('{"score": 1, "weights": [1]}', "Give 2 weights."),
        (f"```json\n{GOOD}\n```", "Invalid JSON"),
        ("", "Invalid JSON"),
    ],
)
async def test_a_malformed_answer_is_sent_back_with_the_reason(scripted, bad, reason):
    async with scripted([Say(bad), Say(GOOD)]) as (client, requests):
        assert (await ask(client)).score == 0.5
    assert reason in requests[1].last
    assert bad in requests[1].text and requests[1].images == [PNG]


@pytest.mark.parametrize(
    ("answer", "raised", "message", "asked"),
    [
        (Say("{}"), BadAnswer, "3 malformed answers.*score", 3),
        (Say(GOOD, truncated=True), BadAnswer, "ran out of tokens", 1),
        (Refuse("I won't."), BadAnswer, "refused: I won't", 1),
        (rejection("Flagged.", code="invalid_prompt"), BadAnswer, "refused: Flagged", 1),
        (rejection("No.", code="context_length_exceeded"), TooLong, "too long", 1),
        (rejection("This model's maximum context length is 4096 tokens.", code=400), TooLong, "4096", 1),
        (rejection("The engine prompt length 9 exceeds the max_model_len 8."), TooLong, "too long", 1),
        (rejection("It takes no images."), FaradayError, "takes no images.\n.*judge.model", 1),
    ],
)
async def test_each_way_of_getting_no_answer_has_its_error(scripted, answer, raised, message, asked):
    async with scripted(lambda request: answer) as (client, requests):
        with pytest.raises(raised, match=message) as caught:
            await ask(client)
    assert (caught.type, len(requests)) == (raised, asked)


async def test_a_spent_budget_ends_the_tries(scripted):
    async with scripted([Say("{}", usage=(9, 0, 100))], output_tokens=100) as (client, requests):
        with pytest.raises(BadAnswer, match="budget is spent"):
            await ask(client)
    assert len(requests) == 1


async def test_a_success_that_is_no_completion_is_the_providers_fault(scripted):
    async with scripted([Fail(200, body={"status": "ok"})]) as (client, _):
        with pytest.raises(ProviderDown):
            await ask(client)


async def test_the_accounts_fault_interrupts_the_wait():
    async with scripted_client([Hang()]) as (client, requests):
        asking = asyncio.create_task(ask(client))
        async with asyncio.timeout(30):
            while not requests:
                await asyncio.sleep(0.01)
        client.account.fail(ProviderDown("for good"))
        with pytest.raises(ProviderDown, match="for good"):
            await asking


async def test_a_model_that_does_not_reason_is_not_asked_for_its_reasoning_again():
    script = [rejection("Encrypted content is not supported.", param="include"), Say("{}"), Say(GOOD)]
    async with scripted_client(script) as (client, requests):
        await ask(client)
    assert ["include" in request.body for request in requests] == [True, False, False]


async def test_reasoning_goes_back_without_its_status():
    thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
    first = Fail(200, body={"status": "completed", "output": [thought | {"status": "completed"}]})
    async with scripted_client([first, Say(GOOD)]) as (client, requests):
        await ask(client)
    assert thought in requests[1].body["input"]


def test_a_strict_schema_requires_every_field_and_has_no_defaults():
    schema = strict_schema(Grade)
    for node in (schema, schema["properties"]["note"], schema["$defs"]["Note"]):
        assert (node["required"], node["additionalProperties"]) == (list(node["properties"]), False)
        assert not any("default" in field for field in node["properties"].values())
    assert list(schema["$defs"]["Note"]["properties"]) == ["default"]


def test_a_model_that_strict_mode_cannot_express_is_refused():
    class Reasons(BaseModel):
        reasons: list[dict[str, str]]

    with pytest.raises(TypeError, match="Reasons"):
        strict_schema(Reasons)
