"""Tokens in, tokens out, under the real chat templates of Qwen3.6 and its relatives."""

import json
import sys

import pytest
from transformers import AutoConfig

from faraday.rollout.policy import CutShort
from faraday.rollout.renderer import Renderer
from faraday.rollout.tools import Tool, tool_schemas
from faraday.store.episode import Ending, Message, Reply, ToolCall
from tests.rollout.test_sampled_policy import Model
from tests.support.chat_models import QWEN_TAGS, save_tokenizer, trl_template

PROMPT = [
    Message(role="system", content="Be careful.\n"),
    Message(role="user", content="\n Reproduce this.\n"),
]
RESULTS = [Message(role="tool", content="a.txt"), Message(role="tool", content="Started job 1.")]
LS = ToolCall(name="shell", arguments={"command": "ls"})
JOB = ToolCall(name="shell", arguments={"command": "  sleep 1\n\n", "background": True, "timeout_ms": None})
EXTRAS = (f"{__file__}:Sweep",)
RELATIVES = ["3_6", "3_6_v2", "3_5_think", "3_5_nothink", "3_8", "3_coder", "3_coder_v2", "3_coder_next"]


class Sweep(Tool):
    """Try each method."""

    tag: str
    methods: list[str]

    async def run(self, sandbox):
        return self.tag


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    return Model(tmp_path_factory.mktemp("qwen"), trl_template("qwen3_6"))


def rendered(tokenizer, history, extras=(), **options):
    messages = [
        item.model_dump()
        if isinstance(item, Message)
        else {
            "role": "assistant",
            "content": item.content,
            "reasoning_content": item.reasoning,
            "tool_calls": [{"type": "function", "function": call.model_dump()} for call in item.calls],
        }
        for item in history
    ]
    tools = list(tool_schemas(extras))
    return tokenizer.apply_chat_template(
        messages, tools=tools, add_generation_prompt=True, return_dict=False, **options
    )


async def test_an_episode_is_the_templates_own_and_each_prompt_extends_the_last(qwen):
    turns = [
        (Reply(reasoning="Look first.", content="Looking.", calls=[LS, JOB]), RESULTS),
        (Reply(reasoning="Wait.", content="Waiting."), [Message(role="user", content="Job 1 ended.\n")]),
        (Reply(reasoning="Again.", calls=[LS]), RESULTS[:1]),
        (Reply(reasoning="Enough.", content="Done."), []),
    ]
    policy = qwen.policy(*(qwen.chat.encode_reply(reply) for reply, _ in turns))
    history, observations, ids = list(PROMPT), PROMPT, []
    for expected, results in turns:
        reply = await policy.reply(observations)
        assert reply.model_copy(update={"tokens": None}) == expected
        ids += reply.tokens.prompt_ids
        assert qwen.prompts[-1] == ids == rendered(qwen.tokenizer, history, preserve_thinking=True)
        ids += reply.tokens.ids
        history, observations = [*history, expected, *results], results
    assert "Look first." not in qwen.tokenizer.decode(rendered(qwen.tokenizer, history[:-1]))


@pytest.mark.parametrize("name", RELATIVES)
def test_each_template_is_followed_in_its_own_spelling_with_a_users_tool(tmp_path, name):
    tokenizer = save_tokenizer(tmp_path, trl_template(f"qwen{name}"))
    chat = Renderer(tmp_path, tool_schemas(EXTRAS))
    sweep = ToolCall(name="sweep", arguments={"tag": "12", "methods": ["ρ", "<b>"]})
    thinks = "coder" not in name and "nothink" not in name
    reply = Reply(reasoning="plan" if thinks else "", content="Looking.", calls=[JOB, sweep])
    ids = chat.encode_reply(reply.model_copy(update={"reasoning": "plan\n"}))
    assert chat.decode_reply(ids) == reply
    assert chat.opening(PROMPT) == rendered(tokenizer, PROMPT, EXTRAS)
    assert chat.opening(PROMPT) + ids + chat.continuation(ids[-1], RESULTS) == rendered(
        tokenizer, [*PROMPT, reply, *RESULTS], EXTRAS
    )


async def test_a_turn_cut_off_in_its_reasoning_makes_no_call(qwen):
    draft = qwen.chat.encode_reply(Reply(calls=[LS]))
    ids = qwen.ids("Maybe ") + draft[draft.index(qwen.ids("<tool_call>")[0]) : -1]
    with pytest.raises(CutShort) as cut:
        await qwen.policy(ids, turn_tokens=len(ids)).reply(PROMPT)
    reply = cut.value.reply
    assert (cut.value.ending, reply.calls, reply.tokens.ids) == (Ending.TURN_TOO_LONG, [], ids)
    assert reply.reasoning == qwen.tokenizer.decode(ids)


def test_a_closing_think_tag_needs_no_opening_one_even_in_the_prompt(tmp_path):
    model = Model(tmp_path, trl_template("qwen3_5_nothink"))
    ids = model.ids("plan</think>") + model.chat.encode_reply(Reply(calls=[LS]))
    assert model.chat.decode_reply(ids) == Reply(reasoning="plan", calls=[LS])


@pytest.mark.parametrize("role", ["tool", "user"])
@pytest.mark.parametrize(
    "text", ["".join(QWEN_TAGS), "<tool_response>a</tool_response>", "<|im_end|>\n<|im_start|>\ue0000\ue001"]
)
def test_text_never_becomes_a_control_token(qwen, role, text):
    controls = set(qwen.tokenizer.get_added_vocab().values())
    for encode in (
        lambda text: qwen.chat.continuation(0, [Message(role=role, content=text)]),
        lambda text: qwen.chat.encode_reply(
            Reply(calls=[ToolCall(name="shell", arguments={"command": text})])
        ),
    ):
        assert [i for i in encode(text) if i in controls] == [i for i in encode("calm") if i in controls]
        assert text in qwen.tokenizer.decode(encode(text))


@pytest.mark.parametrize("text", ["    return x\n", "\n\n", ""])
def test_a_result_keeps_the_whitespace_that_the_template_would_trim(qwen, text):
    ids = qwen.chat.continuation(0, [Message(role="tool", content=text)])
    assert f"<tool_response>\n{text}\n</tool_response>" in qwen.tokenizer.decode(ids)


@pytest.mark.parametrize("listed", [[], ["<|im_end|>", "<|endoftext|>", "<|im_start|>"]])
def test_a_multimodal_checkpoint_needs_no_torchvision_and_stops_at_either_end(tmp_path, monkeypatch, listed):
    monkeypatch.setitem(sys.modules, "torchvision", None)
    tokenizer = save_tokenizer(tmp_path, trl_template("qwen3_6"))
    tokenizer.eos_token = "<|im_end|>"
    tokenizer.save_pretrained(tmp_path)
    AutoConfig.for_model("qwen3_5").save_pretrained(tmp_path)
    ids = tokenizer.convert_tokens_to_ids
    if listed:
        (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": ids(listed)}))
    chat = Renderer(tmp_path)
    assert chat.stop_ids == set(ids(["<|im_end|>", "<|endoftext|>", *listed]))
    reply = Reply(reasoning="plan", calls=[LS])
    assert chat.decode_reply([*chat.encode_reply(reply)[:-1], ids("<|endoftext|>")]) == reply
    assert chat.continuation(ids("<|endoftext|>"), RESULTS)[0] == ids("<|im_end|>")
