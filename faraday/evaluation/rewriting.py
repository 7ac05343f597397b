"""The prompt-rewriting control: how much of what training gains could a better prompt have given?"""

import asyncio
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from faraday import console
from faraday.analysis.audit import worst_gaps
from faraday.analysis.candidates import TaskScores, pool
from faraday.analysis.intervals import TIE, Estimate, difference
from faraday.config.settings import Settings
from faraday.envs.replication.prompts import prompt_template
from faraday.evaluation.rewriter import Generation, Rewriter, evidence
from faraday.session.results import score_text
from faraday.session.schedule import Schedule
from faraday.store.evaluation import Evaluation, EvaluationFolder, Missing
from faraday.store.files import write_atomically
from faraday.store.run_folder import RunFolder
from faraday.store.task import Task
from faraday.store.versioned import read_fields

_log = logging.getLogger(__name__)

# It takes the tasks, a name, where to store the rollouts, and the prompt.
Play = Callable[[Sequence[Task], str, RunFolder, str], Evaluation]

_BEST_SCORERS = 2  # who join the first prompt and the last in the final


@dataclass(frozen=True)
class Finalist:
    number: int
    prompt: str  # a value for rollout.prompt
    score: float
    gain: Estimate | None  # over the first prompt
    missing: Missing | None
    worst_gain: float  # if every missing verdict went against it


@dataclass(frozen=True)
class Rewriting:
    """The rewriting loop. Generation n, from 1, plays prompt n, and its rollouts lead to prompt n + 1."""

    settings: Settings
    schedule: Schedule[Any]
    rewriter: Rewriter
    play: Play

    def run(self) -> list[Finalist]:
        """The finalists, best first. What `run.dir` holds already is neither played nor asked again."""
        write_atomically(self._file(1), prompt_template(self._prompt(1)))
        earlier: list[tuple[Evaluation, str]] = []
        for number in range(1, self.settings.rewriter.generations + 1):
            tasks, store = self.schedule.batch(number - 1), self._store("generations", number)
            evaluation = self._round(tasks, number, store)
            _log.info(f"  generation {number}: {score_text(evaluation)}")
            generation = Generation(prompt_template(self._prompt(number)), tasks, store, evaluation)
            earlier.append((evaluation, self._rewrite(number, generation, earlier)))
        return self._final([evaluation for evaluation, _ in earlier])

    def _round(
        self, tasks: Sequence[Task], number: int, store: RunFolder, *, reopen: bool = False
    ) -> Evaluation:
        """Play a round, or read its results.

        One with results is closed, since later ones were built on it.
        """
        folder = EvaluationFolder(store.path)
        if not folder.results.exists() or (reopen and not folder.read().is_complete):
            evaluation = self.play(tasks, f"prompt {number}", store, self._prompt(number))
            write_atomically(folder.results, evaluation.model_dump_json(indent=1))
        return folder.read()

    def _rewrite(self, number: int, generation: Generation, earlier: list[tuple[Evaluation, str]]) -> str:
        """Save the next prompt, and return the rewriter's account of its changes."""
        notes, rewriter = generation.store.path / "rewrite.json", self.settings.rewriter
        if not notes.exists():
            shown = evidence(generation, earlier, rewriter.evidence_chars)
            write_atomically(generation.store.path / "evidence.md", shown)
            with console.phase(f"Asking {rewriter.model} for prompt {number + 1}"):
                rewrite = asyncio.run(self.rewriter.rewrite(shown, f"generations/{number:03}/rewrite/"))
            write_atomically(self._file(number + 1), rewrite.prompt.strip() + "\n")
            account = {"format": 1, "model": rewriter.model, **rewrite.model_dump(exclude={"prompt"})}
            write_atomically(notes, json.dumps(account, indent=1, ensure_ascii=False))
        return str(read_fields(notes, "changes")["changes"])

    def _final(self, generations: list[Evaluation]) -> list[Finalist]:
        """Play the best prompts on the same tasks. A generation's score is mostly its tasks', and luck."""
        last = len(generations) + 1
        means = {n: fmean(_scores(e).means.values()) for n, e in enumerate(generations, 1) if n > 1}
        numbers = sorted({1, last, *sorted(means, key=lambda n: -means[n])[:_BEST_SCORERS]})
        tasks, final = self.schedule.batch(last - 1), f"final_after_{last - 1:03}"
        _log.info(f"The final: prompts {', '.join(map(str, numbers))} on the same {len(tasks)} tasks")
        played = {n: pool([self._round(tasks, n, self._store(final, n), reopen=True)])[0] for n in numbers}
        finalists = [
            Finalist(
                n,
                self._prompt(n),
                fmean(each.scores.means.values()),
                difference(each.scores, played[1].scores) if n > 1 else None,
                each.missing,
                fmean(worst_gaps(each, played[1]).values()) if n > 1 else 0,
            )
            for n, each in played.items()
        ]
        # One must beat the first whatever the missing verdicts would have been. A tie goes to the earlier.
        return sorted(finalists, key=lambda finalist: -finalist.worst_gain * (abs(finalist.worst_gain) > TIE))

    def _store(self, part: str, number: int) -> RunFolder:
        return RunFolder(self.settings.run.folder / part / f"{number:03}")

    def _file(self, number: int) -> Path:
        return self.settings.run.folder / "prompts" / f"{number:03}.md"

    def _prompt(self, number: int) -> str:
        """Prompt `number` as a `rollout.prompt`.

        The first keeps its name, since `short` is more than a text.
        """
        return self.settings.rollout.prompt if number == 1 else str(self._file(number))


def _scores(evaluation: Evaluation) -> TaskScores:
    return pool([evaluation])[0].scores
