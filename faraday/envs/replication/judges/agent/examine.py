"""An agent examines the evidence in one sandbox, and runs the rollout's code in another."""

import asyncio
from contextlib import AsyncExitStack
from importlib.resources import files
from pathlib import Path

from faraday.coder.agents import AgentFailed, CodexSession, try_agent
from faraday.coder.inside.steps import CRASHED
from faraday.config.settings import ApiSettings
from faraday.envs.replication.judges.agent.rerun_server import RerunServer
from faraday.envs.replication.judges.answer import T
from faraday.envs.replication.judges.instructions import Question
from faraday.envs.replication.judges.judge_input import JudgeInput
from faraday.gateway.client import BadAnswer, strict_schema, what_is_wrong
from faraday.gateway.door import Door
from faraday.judge.base import Sitting, trusted
from faraday.sandbox import Sandbox
from faraday.sandbox.closing import finish
from faraday.store.rollout import Submission, write_files

_EVIDENCE = "/evidence"
_TRIES = 3


async def examine(
    prompt: str, question: Question[T], submission: Submission, sitting: Sitting, api: ApiSettings
) -> T:
    """Codex's answer to a question about a rollout."""
    codex = CodexSession(api)
    async with AsyncExitStack() as stack:
        with sitting.clock.paused():  # the judge's minutes are for judging, and not for a slow host
            evidence = await stack.enter_async_context(sitting.sandboxes.folder())
            await finish(asyncio.to_thread(_lay_out, evidence, question.evidence, submission.task.paper))
            rerun_server = await stack.enter_async_context(RerunServer(submission, sitting))
            door = stack.enter_context(sitting.gateway.admit(rerun_server.answer, account=sitting.account))
            door |= codex.door() | Door({_EVIDENCE: evidence})
            sandbox = await stack.enter_async_context(trusted(sitting.sandboxes.fresh(door)))
        try:
            answer = await _ask(codex, sandbox, prompt, question, sitting)
        except AgentFailed as failure:
            if CRASHED in str(failure):  # the rollout is blamed only if Codex works without its evidence
                await try_agent("codex", codex.door(), sitting.sandboxes, sitting.gateway, sitting.account)
            raise
        rerun_server.check()
        sitting.clock.restart()  # nor may clearing up cost an answer that has come in time
    return answer


async def _ask(
    codex: CodexSession, sandbox: Sandbox, prompt: str, question: Question[T], sitting: Sitting
) -> T:
    images = [f"{_EVIDENCE}/gold.png", *([f"{_EVIDENCE}/plot.png"] if question.evidence.plot else [])]
    for attempt in range(_TRIES):
        final_message = await codex.ask(
            sandbox,
            prompt,
            schema=strict_schema(question.schema),
            images=images,
            clock=sitting.clock,
            resume=attempt > 0,
        )
        try:
            answer = question.schema.model_validate_json(final_message)
            question.check(answer)
            return answer
        except ValueError as error:
            fault = what_is_wrong(error)
        prompt, images = f"That verdict can't be used ({fault}). Send all of it again, as JSON alone.", []
    raise BadAnswer(f"{_TRIES} malformed verdicts, the last with {fault}")


def _lay_out(folder: Path, judge_input: JudgeInput, pdf: Path) -> None:
    texts = {
        "paper.txt": judge_input.paper,
        "history.md": judge_input.history,
        "network.md": judge_input.network,
    }
    texts |= {f"trace/turn_{turn.number:03d}.md": turn.text for turn in judge_input.trace}
    texts |= {f"files/{path}.txt": text for path, text in judge_input.files.items()}
    contents = {name: f"{text}\n".encode(errors="replace") for name, text in texts.items()}
    contents |= {"gold.png": judge_input.gold, "paper.pdf": pdf.read_bytes()}
    contents |= {"plot.png": judge_input.plot} if judge_input.plot else {}
    contents["rerun.py"] = (files("faraday.envs.replication.judges.agent") / "rerun.py").read_bytes()
    write_files(folder, contents)
