"""Where the data folders are: inside the package when installed, beside it in a clone."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
ROOT = _PACKAGE / "_data" if (_PACKAGE / "_data").is_dir() else _PACKAGE.parent

RECIPES = ROOT / "recipes"
JUDGE_PROMPTS = ROOT / "judges" / "prompts"
PRACTICE_TASKS = ROOT / "replica_tasks" / "practice"
FALSE_CLAIM_TASKS = ROOT / "replica_tasks" / "false_claims"
TASK_SETS = (PRACTICE_TASKS, FALSE_CLAIM_TASKS)
CAMPAIGN_TASKS = ROOT / "replica_tasks" / "campaigns"
EXPERIMENTS = ROOT / "replica_tasks" / "experiments"
