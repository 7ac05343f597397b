"""Messages to token ids through a model's own chat template, such that their text stays text."""

import copy
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer

from faraday.errors import FaradayError
from faraday.rollout.tool_calls import JSON_CALLS, SAMPLE_CALL, THINK, XmlCalls, parse_reply, write_reply
from faraday.rollout.tools import tool_schemas
from faraday.store.episode import Message, Reply, ToolSchema

# The template is rendered around numbered holes, so it never sees what a paper or a tool wrote.
_HOLE = re.compile("\ue000(\\d+)\ue001")
_REPLY = "\ue002"
_MOST_FRAMES = _MOST_VARIANTS = 256


def _hole(index: int) -> str:
    return f"\ue000{index}\ue001"


class Renderer:
    def __init__(self, model: Path, tools: Sequence[ToolSchema] | None = None) -> None:
        """`tools` are those that the prompt shows. By default they are a sandbox's own."""
        from transformers import AutoTokenizer  # it imports torch, which a driver seldom needs

        self._tokenizer = AutoTokenizer.from_pretrained(model)
        if not self._tokenizer.chat_template:
            raise FaradayError(f"{model} has no chat template. Use an instruction-tuned model.")
        self._controls: dict[str, int] = self._tokenizer.get_added_vocab()
        longest_first = sorted(self._controls, key=len, reverse=True)
        self._control_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")
        # split_special_tokens isn't enough: Qwen's <tool_call> and <think> are added tokens but not special.
        definition = json.loads(self._tokenizer.backend_tokenizer.to_str())
        definition |= {"added_tokens": [], "truncation": None, "padding": None}
        self._plain = Tokenizer.from_str(json.dumps(definition))

        self._variants: dict[str, Self] = {}
        self._use_tools(tool_schemas() if tools is None else tools)
        after_reply = self._after_reply([Message(role="user", content="")])
        if not (end_of_turn := self._control_pattern.match(after_reply)):
            raise FaradayError(f"The chat template of {model} doesn't end a turn with a control token.")
        self._end_of_turn = self._controls[end_of_turn[0]]
        self._thinking = after_reply.rstrip().endswith(THINK)
        ends = {self._end_of_turn, self._tokenizer.eos_token_id, *self._ends_of_text(model)}
        self.stop_ids = frozenset(ends - {None})

    def with_tools(self, tools: Sequence[ToolSchema]) -> Self:
        """The renderer for an episode with these tools. It shares this one's tokenizer."""
        if (key := json.dumps(tools)) not in self._variants:
            if len(self._variants) >= _MOST_VARIANTS:  # every task may have tools of its own
                del self._variants[next(iter(self._variants))]
            self._variants[key] = copy.copy(self)
            self._variants[key]._use_tools(tools)
        return self._variants[key]

    def opening(self, prompt: Sequence[Message]) -> list[int]:
        return self._encode(self._render([], prompt), [self._split(message)[1] for message in prompt])

    def continuation(self, last_id: int, observations: Sequence[Message]) -> list[int]:
        """What follows a reply that ended in `last_id`. Earlier turns never meet the template again."""
        ids = self._encode(
            self._after_reply(observations), [self._split(message)[1] for message in observations]
        )
        return ids[1:] if last_id == self._end_of_turn else ids

    def decode_reply(self, ids: Sequence[int]) -> Reply:
        is_cut = not ids or ids[-1] not in self.stop_ids
        words = ids if is_cut else ids[:-1]
        text = self._tokenizer.backend_tokenizer.decode(list(words), skip_special_tokens=False)
        syntax = self._syntax if self._tools else None
        return parse_reply(text, thinking=self._thinking, syntax=syntax, is_cut=is_cut)

    def encode_reply(self, reply: Reply) -> list[int]:
        """The ids with which this model would write a reply that someone else made."""
        if self._xml:  # These templates trim both, and the model reasons only where its prompt has it do so.
            reasoning = reply.reasoning.strip() if self._thinking else ""
            reply = reply.model_copy(update={"reasoning": reasoning, "content": reply.content.strip()})
        pieces = list(write_reply(reply, thinking=self._thinking, syntax=self._syntax))
        frame = "".join(text if is_tag else _hole(i) for i, (text, is_tag) in enumerate(pieces))
        return [*self._encode(frame, [text for text, _ in pieces]), self._end_of_turn]

    def _use_tools(self, tools: Sequence[ToolSchema]) -> None:
        self._tools: list[Any] = list(tools)
        self._frames: dict[str, str] = {}  # the template's output, which depends on no message's text
        self._xml = XmlCalls.shown_in(self._sample_call(), tools)
        self._syntax = self._xml or JSON_CALLS

    def _sample_call(self) -> str:
        """What the template writes after the prose of a reply that makes SAMPLE_CALL."""
        call = {"type": "function", "function": SAMPLE_CALL.model_dump()}
        exchange: list[dict[str, Any]] = [
            {"role": "user", "content": "."},
            {"role": "assistant", "content": _REPLY, "tool_calls": [call]},
        ]
        try:
            text = self._tokenizer.apply_chat_template(exchange, tools=self._tools or None, tokenize=False)
        except Exception:  # A template is a program, and one that has no use for calls may raise anything.
            return ""
        return str(text).partition(_REPLY)[2]

    def _ends_of_text(self, model: Path) -> set[int]:
        """Qwen's tokenizers name only the end of a turn, and not every checkpoint lists the others."""
        file = Path(model) / "generation_config.json"
        listed = json.loads(file.read_bytes()).get("eos_token_id") if file.exists() else None
        listed = listed if isinstance(listed, list) else [listed]
        return {i for token, i in self._controls.items() if i in listed or token == "<|endoftext|>"}

    def _split(self, message: Message) -> tuple[str, str, str]:
        """Margins that the template may trim, around the text that it never sees.

        A tool's result has none: the indentation of its first line is what a patch must match.
        """
        text = message.content.strip()
        if self._xml and text and message.role != "tool":
            return message.content.partition(text)
        return "", message.content, ""

    def _after_reply(self, observations: Sequence[Message]) -> str:
        exchange = [{"role": "user", "content": "."}, {"role": "assistant", "content": _REPLY}]
        return self._render(exchange, observations).partition(_REPLY)[2]

    def _render(self, earlier: list[dict[str, str]], messages: Sequence[Message]) -> str:
        holes = []
        for i, message in enumerate(messages):
            before, _, after = self._split(message)
            holes.append({"role": message.role, "content": before + _hole(i) + after})
        if (frame := self._frames.get(key := repr(earlier + holes))) is None:
            options = {"tools": self._tools or None, "add_generation_prompt": True, "tokenize": False}
            frame = str(self._tokenizer.apply_chat_template(earlier + holes, **options))  # type: ignore[arg-type]
            if len(_HOLE.findall(frame)) != len(messages):
                roles = ", ".join(message.role for message in messages)
                raise FaradayError(f"The model's chat template drops or repeats a message among: {roles}.")
            if len(self._frames) < _MOST_FRAMES:
                self._frames[key] = frame
        return frame

    def _encode(self, frame: str, texts: Sequence[str]) -> list[int]:
        """Control tokens come from the frame alone."""
        ids = []
        for i, piece in enumerate(self._control_pattern.split(frame)):
            if i % 2:
                ids.append(self._controls[piece])
            else:
                filled = _HOLE.sub(lambda hole: texts[int(hole[1])], piece)
                ids += self._plain.encode(filled, add_special_tokens=False).ids
        return ids
