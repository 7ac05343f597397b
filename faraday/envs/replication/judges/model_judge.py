"""The model judges: an agent or a single request, in one pass or in two."""

import asyncio
from dataclasses import replace
from functools import cached_property

from faraday.coder.programs import find_program
from faraday.config.endpoints import endpoint_for
from faraday.config.settings import Settings
from faraday.envs.replication.judges.agent.examine import examine
from faraday.envs.replication.judges.answer import AccountAnswer, Answer, T, WorkAnswer
from faraday.envs.replication.judges.instructions import Instructions, Question, shipped_prompt
from faraday.envs.replication.judges.judge_input import JudgeInput, read_history
from faraday.envs.replication.judges.packing import pack
from faraday.judge.base import Judge, Sitting
from faraday.judge.quoting import quote
from faraday.store.rollout import Submission
from faraday.store.verdict import Verdict

MODEL_JUDGES = ("rubric", "baseline", "single")


class ModelJudge(Judge):
    """`judge=rubric` and `judge=baseline`, which are Codex, and `judge=single`, which is one request.

    Each hands over to the other kind: an agent that a rollout breaks, and a request that a rollout overflows.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        judge = settings.judge
        self.uses_rubric, self._is_agent = judge.name != "baseline", judge.name != "single"
        self._instructions = Instructions(judge)
        # A prompt of the user's own suits one kind only, and the other would mark to another standard.
        self._hands_over = judge.prompt is None

    @cached_property
    def uses_codex(self) -> bool:
        overflows = self._hands_over and self.settings.judge.overflow == "agent"
        return self._is_agent or (overflows and endpoint_for(self.settings, "judge").protocol == "responses")

    @property
    def fallback(self) -> Judge | None:
        if not (self._is_agent and self._hands_over):
            return None
        return ModelJudge(self.settings.with_judge(name="single", overflow="cut"))

    def prepare(self) -> None:
        if self.uses_codex:
            find_program("codex", self.settings.api, install=True)

    async def judge(self, submission: Submission, sitting: Sitting) -> Verdict:
        with sitting.clock.paused():  # the judge's minutes are for judging, and not for a slow host
            history = await read_history(sitting.sandboxes, submission)
        if self.settings.judge.passes == 1:
            answer, name = await self._ask(submission, history, sitting, Answer)
            return answer.verdict(name)
        work, _ = await self._ask(submission, history, sitting, WorkAnswer, shipped_prompt("first_pass"))
        task = f"{shipped_prompt('second_pass')}\n\n{quote(work.findings)}"
        account, name = await self._ask(submission, history, sitting, AccountAnswer, task)
        return Answer.of_passes(work, account).verdict(name)

    async def _ask(
        self, submission: Submission, history: str, sitting: Sitting, schema: type[T], task: str = ""
    ) -> tuple[T, str]:
        """One pass's answer, and the name of the judge that gave it."""
        judge, sees_account = self.settings.judge, schema is not WorkAnswer
        with sitting.clock.paused():
            evidence = await asyncio.to_thread(JudgeInput.of, submission, history, sees_account)
        question = Question(evidence, task, schema)
        if not self._is_agent:
            packed = await asyncio.to_thread(pack, evidence, judge.evidence_chars)
            # After a failed try it's cut to fit, in case it was the agent that failed.
            if packed.fits or not (self.uses_codex and sitting.may_execute):
                return await self._ask_once(question, packed.text, submission, sitting), judge.name
        # The copy in which code runs again holds the write-up.
        own = replace(sitting, may_execute=sitting.may_execute and self._is_agent and sees_account)
        prompt = self._instructions.for_agent(question, submission.rubric, own.may_execute)
        answer = await examine(prompt, question, submission, own, self.settings.api)
        return answer, judge.name if self._is_agent else "rubric"

    async def _ask_once(
        self, question: Question[T], packed: str, submission: Submission, sitting: Sitting
    ) -> T:
        evidence = question.evidence
        parts: list[str | bytes] = ["The gold plot:", evidence.gold]
        parts += ["The researcher's plot:", evidence.plot] if evidence.plot else []
        parts += filter(None, [packed, question.task])
        instructions = self._instructions.for_one_request(question, submission.rubric)
        return await sitting.ask(instructions, parts, question.schema, question.check)
