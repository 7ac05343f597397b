"""A reply as text: optional reasoning, prose, and tool calls between tags, as Qwen's models write them."""

import re
from collections.abc import Iterator

from faraday.records.episode import MalformedCall, Reply, ToolCall
from faraday.rollout.call_syntax import CALL, END_CALL, CallSyntax
from faraday.rollout.json_calls import JSON_CALLS

THINK, END_THINK = "<think>", "</think>"

# How the inside of a call starts, in either syntax.
_BODY = re.compile(r'<function=[^<>\n]+>|\{\s*"name"\s*:\s*"[^"\n]*"\s*,\s*"(?:arguments|parameters)"\s*:')
_CALL_OR_BODY = re.compile(f"{CALL}|{_BODY.pattern}")
_BODY_END = re.compile(f"{END_CALL}|(?={CALL})")


def parse_reply(
    text: str, *, thinking: bool = False, syntax: CallSyntax | None = JSON_CALLS, is_cut: bool = False
) -> Reply:
    """`thinking` says that the prompt already opened a reasoning block. Calls inside one aren't made.

    A reply without calls ends the episode, so what only looks like a call comes back as a malformed one.
    One that a token limit cut short might still have made the call that its reasoning drafts. With no
    `syntax` the episode has no tools, and nothing is a call.
    """
    reasoning = ""
    if thinking or text.lstrip().startswith(THINK) or END_THINK in text.partition(CALL)[0]:
        reasoning, _, text = text.partition(END_THINK)
    if syntax is None:
        return Reply(reasoning=_thought(reasoning), content=text.strip())
    prose: list[str] = []
    calls: list[ToolCall | MalformedCall] = []
    position = 0
    while found := _CALL_OR_BODY.search(text, position):
        prose.append(text[position : found.start()])
        if found[0] == CALL:
            call, position = syntax.read(text, found.end())
        else:
            end = _BODY_END.search(text, found.end())
            stop, position = end.span() if end else (len(text), len(text))
            error = f"The call was not run, since it must start with {CALL}. {syntax.form}"
            call = MalformedCall(text=text[found.start() : stop].strip(), error=error)
        calls.append(call)
    content = "".join([*prose, text[position:]]).strip()
    if not calls and not is_cut and (found := _BODY.search(reasoning)):
        error = f"A call inside the reasoning is not run. Write it after {END_THINK}, or reply without one."
        body = reasoning[found.start() :].partition(END_CALL)[0]
        calls.append(MalformedCall(text=body.strip(), error=error))
    elif not calls and END_CALL in content:
        error = f"There is a {END_CALL} with no call before it. {syntax.form}"
        calls.append(MalformedCall(text=content.partition(END_CALL)[0].strip(), error=error))
    return Reply(reasoning=_thought(reasoning), content=content, calls=calls)


def _thought(block: str) -> str:
    return block.strip().removeprefix(THINK).strip()


def write_reply(
    reply: Reply, *, thinking: bool = False, syntax: CallSyntax = JSON_CALLS
) -> Iterator[tuple[str, bool]]:
    """The text that `parse_reply` reads back as this reply, in pieces, each marked as a tag or not."""
    if thinking or reply.reasoning:
        if not thinking:
            yield THINK + "\n", True
        yield reply.reasoning, False
        yield f"\n{END_THINK}\n\n", True
    yield reply.content, False
    gap = syntax.gap if reply.content else ""
    for i, call in enumerate(reply.calls):
        yield ("\n" if i else gap) + CALL + "\n", True
        yield syntax.write(call) if isinstance(call, ToolCall) else call.text, False
        yield "\n" + END_CALL, True
