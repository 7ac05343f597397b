"""A task with a checkable answer and no sandbox. Train on it, with no GPU or key:

faraday train env=examples/own_env.py:Sums profile=laptop
"""

import itertools
import random
import re
from dataclasses import dataclass

from faraday.parts import Env, Sitting, Submission, Task


class Sum(Task):
    a: int
    b: int


@dataclass
class Sums(Env[Sum]):
    limit: int = 20  # a setting, such as env.limit=100

    def tasks(self) -> list[Sum]:
        pairs = list(itertools.combinations(range(self.limit), 2))
        test = set(random.Random(0).sample(pairs, len(pairs) // 6))
        return [Sum(id=f"{a}-{b}", split="test" if (a, b) in test else "train", a=a, b=b) for a, b in pairs]

    def prompt(self, task: Sum) -> str:
        return f"What is {task.a} + {task.b}?"

    async def score(self, submission: Submission[Sum], sitting: Sitting) -> float:
        numbers = re.findall(r"\d+", submission.answer)
        return numbers[-1:] == [str(submission.task.a + submission.task.b)]
