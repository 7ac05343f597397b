"""The cheap judge: the evidence packed into one request. It runs none of the rollout's code."""

import asyncio
from collections.abc import Sequence

from faraday.config.settings import Settings
from faraday.envs.replication.judges.answer import Answer
from faraday.envs.replication.judges.dossier import Dossier
from faraday.envs.replication.judges.history import read_history
from faraday.envs.replication.judges.instructions import Instructions
from faraday.envs.replication.paper import paper_text
from faraday.judge.protocol import Judge
from faraday.judge.quoting import one_line, quote, shorten
from faraday.judge.sitting import Sitting
from faraday.records.rollout import Submission
from faraday.records.verdict import Verdict
from faraday.sandbox.guest.ranking import is_code

_DATA_CHARS = 4000  # of a results file or log: enough to see what it holds
_MAX_FILES = 60


class SingleCallJudge(Judge):
    uses_rubric = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._instructions = Instructions(settings.judge, "single")

    async def judge(self, submission: Submission, sitting: Sitting) -> Verdict:
        dossier = await asyncio.to_thread(Dossier.of, submission)
        history = await read_history(sitting.sandboxes, submission)
        paper, turns = quote(await asyncio.to_thread(paper_text, submission.task.paper)), len(dossier.turns)
        parts: list[str | bytes] = ["The gold plot:", dossier.gold]
        parts += ["The researcher's plot:", dossier.plot] if dossier.plot else []
        parts.append(pack(dossier, history, paper, self.settings.judge.evidence_chars))
        instructions = self._instructions.fill(submission.rubric, turns)
        answer = await sitting.ask(instructions, parts, Answer, lambda answer: answer.check(turns))
        return answer.verdict("single")


def pack(dossier: Dossier, history: str, paper: str, chars: int) -> str:
    """About `chars` of evidence. A flood in one part takes no room from another's fair share."""
    paths = [path for path in dossier.files if path != "writeup.md"]
    files = [
        f"### {one_line(path)}\n\n"
        + (dossier.files[path] if is_code(path) else shorten(dossier.files[path], _DATA_CHARS))
        for path in paths[:_MAX_FILES]
    ]
    files += [f"[We cut {len(paths) - _MAX_FILES} more files.]"] if len(paths) > _MAX_FILES else []
    sections = {
        "": [dossier.overview],
        "## What its files hold": files,
        "## Its git history": [history],
        "## Its trace": dossier.turns,
        "## Its network log": [dossier.network],
        "## The paper": [paper],
    }
    packed = []
    rooms = _shares([sum(map(len, texts)) for texts in sections.values()], chars)
    for (title, texts), room in zip(sections.items(), rooms, strict=True):
        packed += [title, *map(shorten, texts, _shares([len(text) for text in texts], room))]
    return "\n\n".join(packed).strip()


def _shares(wants: Sequence[int], total: int) -> list[int]:
    """Equal shares, with what the modest leave over going to the rest."""
    shares = [0] * len(wants)
    for served, i in enumerate(sorted(range(len(wants)), key=wants.__getitem__)):
        shares[i] = min(wants[i], total // (len(wants) - served))
        total -= shares[i]
    return shares
