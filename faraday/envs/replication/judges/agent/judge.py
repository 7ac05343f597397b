"""An agent examines the evidence in one sandbox, and runs the rollout's code in another."""

import asyncio
from contextlib import AsyncExitStack
from importlib.resources import files
from pathlib import Path

from pydantic import ValidationError

from faraday.coder.agents import AgentFailed, CodexSession, try_agent
from faraday.coder.inside.steps import CRASHED
from faraday.coder.programs import find_program
from faraday.config.settings import Settings
from faraday.envs.replication.judges.agent.rerun_server import RerunServer
from faraday.envs.replication.judges.answer import Answer, Instructions, shipped_prompt
from faraday.envs.replication.judges.judge_input import JudgeInput, read_history
from faraday.envs.replication.paper import paper_text
from faraday.gateway.client import BadAnswer, strict_schema
from faraday.gateway.door import Door
from faraday.judge.base import Judge, Sitting, trusted
from faraday.sandbox import Sandbox
from faraday.sandbox.closing import finish
from faraday.store.rollout import Submission, write_files
from faraday.store.verdict import Verdict

_EVIDENCE = "/evidence"
_TRIES = 3


class BaselineJudge(Judge):
    """Codex as a judge, with one fixed prompt for all tasks."""

    name = "baseline"

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._instructions = Instructions(settings.judge, "agent", ("minutes", "execution", "overview"))

    def prepare(self) -> None:
        find_program("codex", self.settings.api, install=True)

    async def judge(self, submission: Submission, sitting: Sitting) -> Verdict:
        codex = CodexSession(self.settings.api)
        async with AsyncExitStack() as stack:
            with sitting.clock.paused():  # the judge's minutes are for judging, and not for a slow host
                judge_input = await asyncio.to_thread(JudgeInput.of, submission)
                history = await read_history(sitting.sandboxes, submission)
                evidence = await stack.enter_async_context(sitting.sandboxes.folder())
                await finish(
                    asyncio.to_thread(_lay_out, evidence, judge_input, history, submission.task.paper)
                )
                rerun_server = await stack.enter_async_context(RerunServer(submission, sitting))
                door = stack.enter_context(
                    sitting.gateway.admit(rerun_server.answer, account=sitting.account)
                )
                door |= codex.door() | Door({_EVIDENCE: evidence})
                sandbox = await stack.enter_async_context(trusted(sitting.sandboxes.fresh(door)))
            prompt = self._instructions.fill(
                submission.rubric,
                len(judge_input.turns),
                minutes=f"{self.settings.judge.minutes:g}",
                execution=shipped_prompt("execution_on" if sitting.may_execute else "execution_off"),
                overview=judge_input.overview,
            )
            try:
                answer = await _examine(codex, sandbox, prompt, judge_input, sitting)
            except AgentFailed as failure:
                if CRASHED in str(failure):  # the rollout is blamed only if Codex works without its evidence
                    await try_agent(
                        "codex", codex.door(), sitting.sandboxes, sitting.gateway, sitting.account
                    )
                raise
            rerun_server.check()
            sitting.clock.restart()  # nor may clearing up cost a verdict that has come in time
        return answer.verdict(self.name)


class RubricJudge(BaselineJudge):
    """Codex as a judge, with a rubric for each task."""

    name = "rubric"
    uses_rubric = True


async def _examine(
    codex: CodexSession, sandbox: Sandbox, prompt: str, judge_input: JudgeInput, sitting: Sitting
) -> Answer:
    images = [f"{_EVIDENCE}/gold.png", *([f"{_EVIDENCE}/plot.png"] if judge_input.plot else [])]
    for attempt in range(_TRIES):
        final_message = await codex.ask(
            sandbox,
            prompt,
            schema=strict_schema(Answer),
            images=images,
            clock=sitting.clock,
            resume=attempt > 0,
        )
        try:
            answer = Answer.model_validate_json(final_message)
            answer.check(len(judge_input.turns))
            return answer
        except ValidationError as error:
            fault = "; ".join(
                f"{'.'.join(map(str, e['loc'])) or 'JSON'}: {e['msg']}" for e in error.errors()[:8]
            )
        except ValueError as error:
            fault = str(error)
        prompt, images = f"That verdict can't be used ({fault}). Send all of it again, as JSON alone.", []
    raise BadAnswer(f"{_TRIES} malformed verdicts, the last with {fault}")


def _lay_out(folder: Path, judge_input: JudgeInput, history: str, pdf: Path) -> None:
    texts = {"paper.txt": paper_text(pdf), "history.md": history, "network.md": judge_input.network}
    texts |= {f"trace/turn_{k:03d}.md": turn for k, turn in enumerate(judge_input.turns, 1)}
    texts |= {f"files/{path}.txt": text for path, text in judge_input.files.items()}
    contents = {name: f"{text}\n".encode(errors="replace") for name, text in texts.items()}
    contents |= {"gold.png": judge_input.gold, "paper.pdf": pdf.read_bytes()}
    contents |= {"plot.png": judge_input.plot} if judge_input.plot else {}
    contents["rerun.py"] = (files("faraday.envs.replication.judges.agent") / "rerun.py").read_bytes()
    write_files(folder, contents)
