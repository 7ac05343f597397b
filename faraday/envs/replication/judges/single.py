"""The cheap judge: the evidence packed into one request. It runs none of the rollout's code."""

import asyncio
from collections.abc import Sequence

from faraday.config.settings import Settings
from faraday.envs.replication.judges.answer import Answer, Instructions
from faraday.envs.replication.judges.judge_input import JudgeInput, read_history
from faraday.envs.replication.paper import paper_text
from faraday.judge.base import Judge, Sitting
from faraday.judge.quoting import one_line, quote, shorten
from faraday.sandbox.guest.ranking import is_code
from faraday.store.rollout import Submission
from faraday.store.verdict import Verdict

_DATA_CHARS = 4000  # of a results file or log: enough to see what it holds
_MAX_FILES = 60


class SingleCallJudge(Judge):
    """Scores a rollout with one request to `judge.model`."""

    uses_rubric = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._instructions = Instructions(settings.judge, "single")

    async def judge(self, submission: Submission, sitting: Sitting) -> Verdict:
        judge_input = await asyncio.to_thread(JudgeInput.of, submission)
        history = await read_history(sitting.sandboxes, submission)
        paper, turns = (
            quote(await asyncio.to_thread(paper_text, submission.task.paper)),
            len(judge_input.turns),
        )
        parts: list[str | bytes] = ["The gold plot:", judge_input.gold]
        parts += ["The researcher's plot:", judge_input.plot] if judge_input.plot else []
        parts.append(pack(judge_input, history, paper, self.settings.judge.evidence_chars))
        instructions = self._instructions.fill(submission.rubric, turns)
        answer = await sitting.ask(instructions, parts, Answer, lambda answer: answer.check(turns))
        return answer.verdict("single")


def pack(judge_input: JudgeInput, history: str, paper: str, chars: int) -> str:
    """About `chars` of evidence. A flood in one part takes no room from another's fair share."""
    paths = [path for path in judge_input.files if path != "writeup.md"]
    files = [
        f"### {one_line(path)}\n\n"
        + (judge_input.files[path] if is_code(path) else shorten(judge_input.files[path], _DATA_CHARS))
        for path in paths[:_MAX_FILES]
    ]
    files += [f"[We cut {len(paths) - _MAX_FILES} more files.]"] if len(paths) > _MAX_FILES else []
    sections = {
        "": [judge_input.overview],
        "## What its files hold": files,
        "## Its git history": [history],
        "## Its trace": judge_input.turns,
        "## Its network log": [judge_input.network],
        "## The paper": [paper],
    }
    packed = []
    rooms = _shares([sum(map(len, texts)) for texts in sections.values()], chars)
    for (title, texts), room in zip(sections.items(), rooms, strict=True):
        packed += [title, *map(shorten, texts, _shares([len(text) for text in texts], room))]
    return "\n\n".join(packed).strip()


def _shares(wants: Sequence[int], total: int) -> list[int]:
    """Divide `total` equally, and give what the smaller wants leave over to the rest."""
    shares = [0] * len(wants)
    for served, i in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[i] = min(wants[i], total // (len(wants) - served))
        total -= shares[i]
    return shares
