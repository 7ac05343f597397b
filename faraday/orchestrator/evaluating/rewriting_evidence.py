"""What the rewriter reads. It has a fixed size, and all that a model or a paper wrote is quoted."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from faraday.envs.replication.judges.dossier import describe_call
from faraday.envs.replication.task import FigureTask
from faraday.judge.quoting import one_line, quote, shorten
from faraday.orchestrator.evaluating.best import score_text
from faraday.records.episode import Turn
from faraday.records.evaluation import Evaluation, Outcome
from faraday.records.rollout import RolloutFolder
from faraday.records.run_folder import RunFolder
from faraday.records.verdict import mean_scores
from faraday.records.workspace import read_workspace

_CAPTION_CHARS = 600
_CHANGES_CHARS = 1200
_LEAST_TURN_CHARS = 240


@dataclass(frozen=True)
class Generation:
    prompt: str
    tasks: Sequence[FigureTask]
    store: RunFolder
    evaluation: Evaluation


def evidence(now: Generation, earlier: Sequence[tuple[Evaluation, str]], chars: int) -> str:
    """The prompt, and `chars` more at most. Each earlier generation comes with the changes made after it."""
    entries = [
        f"### Generation {number}\n\n{_summary(evaluation)}\n\n"
        f"Then changed:\n{quote(one_line(changes, _CHANGES_CHARS))}"
        for number, (evaluation, changes) in enumerate(earlier, 1)
    ]
    history = shorten("\n\n".join(entries), chars // 4) or "There are none."
    head = (
        f"## Earlier generations\n\n{history}\n\n"
        f"## The rollouts of generation {len(earlier) + 1}, under the present prompt\n\n"
        f"{_summary(now.evaluation)}"
    )
    room = (chars - len(head)) // len(now.tasks)
    body = "\n\n".join([head, *(_task(now, number, task, room) for number, task in enumerate(now.tasks, 1))])
    return f"## The present prompt\n\n{quote(now.prompt)}\n\n{_cut(body, chars)}"


def _summary(evaluation: Evaluation) -> str:
    """The collector stops a round in which no rollout has a verdict."""
    rollouts = evaluation.rollouts
    samples = [sample for outcome in rollouts for sample in outcome.samples]
    dimensions = ", ".join(f"{name} {mean:.2f}" for name, mean in mean_scores(samples).items())
    endings = Counter(outcome.ending for outcome in rollouts if outcome.ending)
    return (
        f"Score: {score_text(evaluation)}\nDimensions: {dimensions}\n"
        f"Endings: {', '.join(f'{count} {ending}' for ending, count in endings.most_common())}"
    )


def _task(now: Generation, number: int, task: FigureTask, room: int) -> str:
    outcomes = [o for o in now.evaluation.rollouts if o.task == task.id]
    ranked = sorted((o for o in outcomes if o.samples), key=lambda o: -(o.score or 0))
    scores = [f"{o.score:.2f}" for o in ranked] + ["no verdict"] * (len(outcomes) - len(ranked))
    head = (
        f"### Task {number}\n\n{quote(one_line(task.caption, _CAPTION_CHARS))}\n\nScores: {', '.join(scores)}"
    )
    shown = {"only": ranked[0]} if ranked else {}
    if len(ranked) > 1:
        shown = {"best": ranked[0], "worst": ranked[-1]}
    parts = [head]
    for which, outcome in shown.items():
        folder = now.store.rollout(task.split, now.evaluation.agent.step or 0, task.id, outcome.index)
        title = f"#### Task {number}, {which} rollout"
        parts.append(f"{title}\n\n{_rollout(task, outcome, folder, (room - len(head)) // len(shown) - 400)}")
    return "\n\n".join(parts)


def _rollout(task: FigureTask, outcome: Outcome, folder: RolloutFolder, room: int) -> str:
    submission, score = folder.read_submission(task), outcome.score or 0
    assert submission, "it has verdicts"
    episode = submission.episode
    typical = min(folder.read_verdicts(), key=lambda verdict: abs(verdict.score - score))
    marks = {name: f" ({mark:.2f})" for name, mark in dict(typical.scores).items()}
    each = max(1, room * 2 // 5 // max(1, len(typical.reasons)))
    reasons = quote(
        "\n".join(
            f"{name}{marks.get(name, '')}: {one_line(why, each)}" for name, why in typical.reasons.items()
        )
    )
    files = {entry.path: entry.content for entry in read_workspace(submission.workspace)}
    writeup = _cut(quote(files.get("writeup.md", b"")[:100_000].decode(errors="replace")), room // 6)
    return (
        f"Score {score:.2f}; {episode.ending} after {len(episode.turns)} turns "
        f"and {episode.seconds / 60:.1f} minutes.\n\n"
        f"One examiner's reasons:\n{reasons}\n\nIts write-up:\n{writeup or 'There is none.'}\n\n"
        f"Its turns:\n{_turns(episode.turns, room - len(reasons) - len(writeup))}"
    )


def _turns(turns: Sequence[Turn], room: int) -> str:
    """What the agent did is what a prompt can change, so it gets twice the room of what it saw."""
    third = max(_LEAST_TURN_CHARS, room // max(1, len(turns)) - 40) // 3
    lines = []
    for number, turn in enumerate(turns, 1):
        did = "; ".join(map(describe_call, turn.reply.calls)) or f"said: {turn.reply.content}"
        lines.append(f"{number}. ({turn.seconds / 60:.1f} min) {one_line(did, 2 * third)}")
        if saw := " ".join(result.content for result in turn.results):
            lines.append(f"   saw: {one_line(saw, third)}")
    return _cut(quote("\n".join(lines)), room)


def _cut(quoted: str, chars: int) -> str:
    """Within `chars`, the note of the cut included."""
    return quoted if len(quoted) <= chars else shorten(quoted, max(2, chars - 50))
