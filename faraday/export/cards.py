"""The README of a dataset or a merged model, as the Hugging Face Hub reads it."""

import re
import shlex
from pathlib import Path
from typing import Any

import yaml

from faraday.config.plugins import SECTIONS
from faraday.config.resolve import read_settings
from faraday.config.settings import Settings
from faraday.config.user_code import is_part
from faraday.envs.replication.env import is_practice
from faraday.session.lineage import RECORD, TrainingData, held_out_warnings
from faraday.store.run_folder import RunFolder


def write_card(folder: Path, facts: dict[str, Any], *paragraphs: str) -> None:
    """Write README.md, with `facts` as its YAML header. Empty paragraphs are left out."""
    header = yaml.safe_dump(facts, sort_keys=False, allow_unicode=True)
    text = "\n\n".join([f"---\n{header}---", *filter(None, paragraphs)])
    (folder / "README.md").write_text(text + "\n", encoding="utf-8", errors="replace")


def code(value: object) -> str:
    """Markdown that shows a user's text as it is, also in a table."""
    return "`" + re.sub(r"[`|\s]+", " ", str(value)).strip() + "`"


def public_name(name: str) -> str:
    """A name without the folders of whoever trained the model, since a card gets published."""
    is_path = name.startswith(("/", ".", "~")) or name.count("/") > 1 or Path(name).exists()
    return Path(name).name if is_path else name


def table(rows: dict[str, object]) -> str:
    return "\n".join(["| | |", "|---|---|", *(f"| {name} | {value} |" for name, value in rows.items())])


def describe_model(
    folder: Path,
    name: str,
    run: RunFolder | None,
    step: int,
    rank: int,
    data: TrainingData,
    rounding: float,
) -> None:
    """Write a merged model's card. `rounding` is the error of merging, as a share of the update."""
    facts: dict[str, Any] = {"library_name": "transformers", "tags": ["faraday", "grpo"]}
    rows: dict[str, object] = {"Steps of GRPO": step, "LoRA rank": rank}
    scores, env = "Its run was not at hand, so no settings or scores are given.", None
    if run:
        settings = read_settings(run.config)
        base = public_name(settings.model.name)
        facts |= {"base_model": base} if "/" in base else {}
        warm_start = ", after a supervised warm start" * bool(settings.warm_start.steps)
        rows = {"Base model": code(base) + warm_start, **rows, **_training_rows(settings)}
        scores = _held_out_text(run, settings, step)
        env = None if settings.is_replication else public_name(settings.env.name)
    elif any(cluster.id and cluster.id.startswith("#") for cluster in data.papers):
        env = "FILE.py:NAME"  # only a user's tasks are recorded by their content
    rows["Rounding error from merging"] = f"{rounding:.1%} of the update"
    if env:
        about = (
            "This model was trained with Faraday, by reinforcement learning in a user's own environment. "
            "It expects that environment's prompt, and its tools if it has any."
        )
        learned = f"{len({task for cluster in data.papers for task in cluster.tasks}):,} tasks"
        learned, recipe = (
            f"Its training split had {'at least ' * bool(data.gaps)}{learned}",
            f"grpo env={shlex.quote(env)}",
        )
    else:
        about = (
            "This model was trained with Faraday to reproduce a paper's figure by directing a coding agent. "
            "It expects Faraday's prompt and tools, and runs commands, so give it a sandbox."
        )
        learned, recipe = (
            f"It learned from {'at least ' * bool(data.gaps)}{len(data.papers):,} papers",
            "stage_iv",
        )
    write_card(
        folder,
        facts,
        f"# {code(name)}",
        about,
        table(rows),
        scores,
        f"{learned}. `{RECORD}` lists them, and `faraday evaluate` won't call them held out. "
        "The base model's licence applies.",
        f"    faraday evaluate recipe={recipe} agent=base model.name=THIS_FOLDER",
    )


def _training_rows(settings: Settings) -> dict[str, str]:
    parts = {"Environment": settings.env.name}
    if settings.is_replication:
        parts = {"Tasks": settings.task_source, "Coder": settings.coder.name, "Judge": settings.judge.name}
    own = {name: getattr(settings, name).name for name in SECTIONS if name != "env"}
    for role, part in (own | {"loop": settings.train.loop}).items():
        if part and is_part(part):
            parts[f"Its own {role}"] = part
    return {label: code(public_name(part)) for label, part in parts.items()} | {
        "Rollouts a step": f"{settings.train.tasks_per_step} tasks × {settings.train.group_size}",
        "Learning rate": f"{settings.optim.lr:g}",
        "Temperature": f"{settings.sampler.temperature:g}",
    }


def _held_out_text(run: RunFolder, settings: Settings, step: int) -> str:
    """The held-out score of this step, with all that must be said beside it."""
    sentences = ["This step has no held-out score in its run. `faraday evaluate` gives one."]
    if step in (held_out := run.held_out()):
        if (warnings := held_out[step].doubts) is None:
            warnings = held_out_warnings(run, settings) if settings.is_replication else []
        start = f"went from {held_out[0].with_error} to" if 0 in held_out else "is"
        scorer = "the training judge" if settings.is_replication else "the environment's own score"
        sentences = [
            f"Its held-out score, on a scale of 0 to 1, {start} {held_out[step].with_error}.",
            f"That is by {scorer} and before merging, ± the standard error over tasks.",
            f"There were {len(held_out[step].by_task)} tasks.",
            *(
                f"At step {scored} there was {held_out[scored].missing}."
                for scored in sorted({0, step} & held_out.keys())
                if held_out[scored].missing
            ),
            *(warning.partition(":")[0] + "." for warning in warnings),
        ]
    if settings.is_replication and is_practice(settings):
        sentences.append(
            "It trained with the practice coder and judge, so it has learned habits and no science."
        )
    return " ".join(sentences)
