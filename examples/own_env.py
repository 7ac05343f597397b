"""A task with a checkable answer and no sandbox. Train on it, with no GPU or key:

faraday train env=examples/own_env.py:Larger profile=laptop
"""

import random
import re
from dataclasses import dataclass

from faraday.parts import Env, Sitting, Submission, Task


class Pair(Task):
    a: int
    b: int


@dataclass
class Larger(Env[Pair]):
    limit: int = 100  # a setting: env.limit=1000

    def tasks(self) -> list[Pair]:
        pairs = random.Random(0).sample(
            [(a, b) for a in range(self.limit) for b in range(self.limit) if a != b], 432
        )
        return [
            Pair(id=f"{a}-{b}", split="test" if n < 32 else "train", a=a, b=b)
            for n, (a, b) in enumerate(pairs)
        ]

    def prompt(self, task: Pair) -> str:
        return f"Which is larger, {task.a} or {task.b}? Reply with that number alone."

    async def score(self, submission: Submission[Pair], sitting: Sitting) -> dict[str, float]:
        task, numbers = submission.task, re.findall(r"\d+", submission.answer)
        correct = numbers[:1] == [str(max(task.a, task.b))]
        return {"correct": correct, "brief": submission.answer.strip(".").isdigit()}
