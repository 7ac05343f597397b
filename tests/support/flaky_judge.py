"""A user's judge with fixed marks, which fails on the tasks that faults.json names."""

_JUDGE = """
import json, runpy
from pathlib import Path
from faraday.parts import Judge, Scores, Verdict
import marks

class Flaky(Judge):
    uses_model = False

    async def judge(self, submission, sitting):
        here, task = Path(__file__).parent, submission.task.id
        if (file := here / "faults.json").exists() and (fault := json.loads(file.read_text()).get(task)):
            raise OSError("the judge is down") if fault == "outage" else ValueError("unreadable work")
        now = runpy.run_path(here / "marks.py")  # an import would stay cached in the tests' own process
        scores = Scores(**dict.fromkeys(Scores.model_fields, now["BY_TASK"].get(task, now["USUAL"])))
        weights = [1.0] * len(submission.episode.turns)
        return Verdict(judge="flaky", scores=scores, turn_weights=weights, reasons={})
"""


def write_judge(folder, usual, by_task=None):
    """For `judge=mine.py:Flaky`. Only the module beside it, marks.py, differs from call to call."""
    (folder / "mine.py").write_text(_JUDGE)
    (folder / "marks.py").write_text(f"USUAL = {usual}\nBY_TASK = {by_task or {}}\n")
